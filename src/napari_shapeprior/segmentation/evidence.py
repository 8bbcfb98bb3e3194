"""What the classifier sees of each voxel near a fused shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.contrast import blur, edge_strength
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.levelset import redistance
from ..kernels.sampling import move_positions, sample, sampling_step, warp
from ..model.grid import Grid, bounding_region
from .appearance import Appearance
from .canvas import Canvas
from .dictionary import Dictionary
from .fusion import Draft
from .pose import scale_of

_MOST_VOXELS = 1_000_000
_UNITS_IN_BAND = 6


@dataclass(frozen=True, eq=False)
class Evidence:
    """`features` (f, n) of the voxels `near` (flat indices) to the surface of `psi`, in the finest voxel of `grid`."""

    grid: Grid
    psi: Array = field(repr=False)
    near: Array = field(repr=False)
    features: Array = field(repr=False)
    appearance: Appearance = field(repr=False)

    @classmethod
    def gather(
        cls, canvas: Canvas, draft: Draft, others: Sequence[Draft], dictionary: Dictionary, pose: Array, band: float
    ) -> Self:
        """`band`, in the frame's lengths, is how far from ψ the true boundary may lie. It sets the features' scale."""
        scale = scale_of(pose, draft.grid)
        width = max(band / scale, 2 * canvas.grid.finest)
        core = draft.grid.cropped(bounding_region(draft.psi <= max(draft.psi.min(), 0)))
        spanned = canvas.grid.spanned
        region = canvas.clipped(core, np.ceil(1.2 * width / canvas.grid.spacing))
        inner = region.coarsened(width / _UNITS_IN_BAND / 2).within(_MOST_VOXELS)
        grid = inner.padded(3 * spanned)  # the contour must keep clear of the grid's faces
        unit = max(1.0, width / _UNITS_IN_BAND / grid.finest)
        values = canvas.picture(region).resized(inner).values
        values = np.pad(values, np.c_[[0, *3 * spanned]], constant_values=np.nan)

        def carried(source: Draft, array: Array, fill: float | None = None) -> Array:
            return warp(array[None], grid.index_map(source.grid), grid.shape, fill=fill)[0]

        psi = carried(draft, draft.psi) / np.float32(grid.finest)
        width /= grid.finest
        near = np.flatnonzero((np.abs(psi) < width) & ~np.isnan(values[0]))
        appearance = Appearance(values, grid, psi, dictionary.thickness / scale / grid.finest)

        index = as_float32(np.unravel_index(near, grid.shape))
        gentle = smooth(psi, unit / grid.voxel).reshape(-1)
        shifts = (np.array(psi.strides) // psi.itemsize * spanned)[:, None]
        normals = (gentle.take(near + shifts, mode="clip") - gentle.take(near - shifts, mode="clip")) / as_float32(
            grid.voxel
        )[:, None]
        normals /= np.sqrt((normals * normals).sum(0)) + np.float32(1e-6)
        step = normals * as_float32(unit / grid.voxel)[:, None]

        rival, taken = np.full(grid.shape, np.inf, np.float32), np.zeros(grid.shape, np.float32)
        for other in others:
            if all(side.stop > side.start for side in grid.region_around(other.grid.corners)):
                np.minimum(rival, carried(other, other.psi, np.inf), out=rival)
                taken += carried(other, other.vote, 0)
        vote = carried(draft, draft.vote)
        tones = _standardised(values, psi < 0, vote + taken > 0.5)
        grey = tones[: len(values)].mean(0)
        fine, medium, broad = (np.nan_to_num(blur(grey, sigma * unit / grid.voxel)) for sigma in (0.5, 1.5, 4))
        edges = np.sqrt(edge_strength(fine[None], grid.voxel / unit))
        ratio = appearance.speed(psi, width + 3 * unit)
        broad_ratio = smooth(ratio, 1.5 * unit / grid.voxel)
        maps = [
            *np.nan_to_num(blur(tones, 0.5 * unit / grid.voxel)),
            medium,
            broad,
            edges,
            smooth(edges, 2 * unit / grid.voxel),
        ]
        maps += [
            ratio,
            broad_ratio,
            vote,
            psi / width,
            np.tanh(psi / (width / 4)),
        ]
        maps += [np.tanh(rival / np.float32(width * grid.finest)), taken]
        rows = [array.reshape(-1).take(near) for array in maps]
        # The profile across the boundary, which does not depend on how the image is turned.
        for profile, distances in (
            (fine[None], (1, 2.5)),
            (np.array([medium, edges, broad_ratio]), (3,)),
            (medium[None], (6,)),
        ):
            for distance in distances:
                for sign in -1, 1:
                    rows += list(sample(profile, index + np.float32(sign * distance) * step))
        # Where on the structure the voxel is, for what differs from one stretch of boundary to the next.
        to_frame = pose @ grid.affine
        rows += list(move_positions(as_float32(to_frame), index)[spanned] / np.float32(dictionary.size))
        turn = np.eye(4, dtype=np.float32)
        turn[:3, :3] = to_frame[:3, :3] / np.linalg.norm(to_frame[:3, :3], axis=0)
        rows += list(move_positions(turn, as_float32(normals))[spanned])
        return cls(grid, redistance(psi, grid.voxel, 2), near, np.array(rows, np.float32), appearance)


def _standardised(values: Array, inside: Array, whole: Array) -> Array:
    """Each channel three times: relative to the structure's intensities, to all structures', and to the region's."""
    flat = values.reshape(len(values), -1)
    stride = sampling_step(flat.shape[1], 6000)
    some = flat[:, ::stride]
    known = ~np.isnan(some[0])
    region = some[:, known]
    own, shared = (
        some[:, within] if (within := known & mask.reshape(-1)[::stride]).any() else region for mask in (inside, whole)
    )
    spread, centre = region.std() + 1e-6, np.median(own, 1, keepdims=True)
    knee = np.median(np.abs(own - centre)) + 0.2 * spread
    low, high = np.percentile(shared, (10, 90), axis=1, keepdims=True).astype(np.float32)
    tones = [
        np.arcsinh((flat - centre) / np.float32(knee)),
        ((flat - low) / (high - low + 0.1 * spread)).clip(-1, 2),
        (flat - region.mean(1, keepdims=True)) / spread,
    ]
    return np.concatenate(tones).reshape(-1, *values.shape[1:])
