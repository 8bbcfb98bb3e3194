"""The pose: an affine map from an image's physical space to the dictionary's frame."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample
from ..model.grid import Grid, map_points
from ..model.layout import scale_of
from ..registration.linear import follow, generators

_SAMPLES = 600
_SIDE_WEIGHT = 0.5  # of one side of the box, beside the whole contour's
_SLACK = 0.055  # how far a side may be from the box's for nothing, as a share of the box


@dataclass(frozen=True)
class Band:
    """Samples of a level set near its contour: physical `points` (n, 3), unit `normals` and physical `distances`."""

    points: Array
    normals: Array
    distances: Array

    @classmethod
    def joined(cls, bands: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*((one.points, one.normals, one.distances) for one in bands), strict=True)))

    @property
    def surface(self) -> Array:
        """The nearest point of the contour to each sample."""
        return self.points - self.normals * self.distances[:, None]


def slopes_at(phi: Array, voxels: Array, grid: Grid) -> Array:
    """Central differences (3, n) at flat indices."""
    flat, shifts = phi.reshape(-1), (np.array([phi[0].size, phi.shape[2], 1]) * grid.spanned)[:, None]
    return flat.take(voxels + shifts, mode="clip") - flat.take(voxels - shifts, mode="clip")


def sample_band(phi: Array, grid: Grid) -> Band:
    """`phi` is in the finest voxel. The band is empty if there is no contour."""
    flat = phi.reshape(-1)
    near = np.flatnonzero(np.abs(flat) < max(1.0, grid.voxel.max() / 2))
    if len(near) > _SAMPLES:
        near = near[np.linspace(0, len(near) - 1, _SAMPLES).astype(int)]
    normals = slopes_at(phi, near, grid).T @ grid.inverse[:3, :3]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    return Band(grid.to_physical(np.transpose(np.unravel_index(near, grid.shape))), normals, flat[near] * grid.finest)


def halfway(pose: Array, other: Array) -> Array:
    """The pose that puts each point of the frame midway between where these two do."""
    return np.linalg.inv((np.linalg.inv(pose) + np.linalg.inv(other)) / 2)


def unevenness(poses: Array, grid: Grid) -> Array:
    """The logarithm of the most that each of the `poses` enlarges a length within `grid`, over the least."""
    factors = np.linalg.svd(poses[:, :3, :3] @ grid.direction[:, grid.spanned], compute_uv=False)
    return np.log(factors[:, 0] / factors[:, -1])


def misfits(band: Band, shapes: Array, frame: Grid, pose: Array, grid: Grid) -> Array:
    """``φ − ψₗ`` at the band, in the image's lengths, for each of `shapes` (m, z, y, x)."""
    index = map_points(frame.inverse @ pose, band.points)
    return band.distances - sample(shapes, as_float32(index.T)) / scale_of(pose, grid)


def fit_pose(
    band: Band, misfit: Array, pose: Array, anchor: Array, tie: float, grid: Grid, box: Grid | None = None
) -> Array:
    """One Gauss-Newton step on ``mean misfit² + tie · mean drift²``, with the drift measured from `anchor`.

    If there is a `box`, each side of the shape is also drawn to within a few percent of the box's side.
    """
    motions = generators(grid, rigid=False)
    points = np.c_[band.points, np.ones(len(band.points))]
    slopes = (band.normals[:, :, None] * points[:, None]).reshape(-1, 12) @ motions[:, :3].reshape(-1, 12).T
    spread = points.T @ points
    drift = (np.linalg.solve(anchor, pose) - np.eye(4))[:3]
    moved = motions[:, :3] @ spread
    curvature = slopes.T @ slopes + tie * np.einsum("aij,bij->ab", moved, motions[:, :3])
    force = slopes.T @ misfit - tie * np.einsum("aij,ij->a", moved, drift)
    if box is not None:
        across = (box.to_index(band.surface + band.normals * misfit[:, None]) + 0.5) / box.shape - 0.5
        for axis, sign in product(np.flatnonzero(grid.spanned), (-1, 1)):
            end = (sign * across[:, axis]).argmax()
            beyond = sign * across[end, axis] - 0.5
            if abs(beyond) > _SLACK:
                slope = sign * (motions[:, :3] @ points[end]) @ box.direction[:, axis]
                excess = (beyond - np.sign(beyond) * _SLACK) * box.spacing[axis] * box.shape[axis]
                curvature += _SIDE_WEIGHT * len(points) * np.outer(slope, slope)
                force += _SIDE_WEIGHT * len(points) * slope * excess
    amounts = np.linalg.solve(curvature + 1e-4 * curvature.trace() / len(motions) * np.eye(len(motions)), force)
    fitted = pose @ follow(np.tensordot(amounts, motions, 1))
    # A contour that is flat, or nearly gone, cannot hold the pose.
    stretches = np.linalg.svd(np.linalg.solve(anchor, fitted)[:3, :3], compute_uv=False)
    return fitted if stretches.min() > 1 / 3 and stretches.max() < 3 else pose
