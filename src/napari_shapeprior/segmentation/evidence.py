"""What the classifier sees of each voxel near a fused shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.contrast import blur, edge_strength
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.levelset import CLEARANCE, redistance
from ..kernels.sampling import move_positions, sample, sampling_step
from ..model.grid import Grid, bounding_region, homogeneous
from ..model.layout import carried, scale_of
from .appearance import Appearance
from .canvas import Canvas
from .dictionary import Dictionary
from .fusion import Draft
from .pose import slopes_at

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
        """`band`, in the frame's lengths, is how far from ψ the true boundary may lie. It sets the features' scale.

        Saved classifiers expect exactly these features, so a change to them needs a new version of the prior file.
        """
        scale = scale_of(pose, draft.grid)
        reach = max(band / scale, 2 * canvas.grid.finest)
        values, grid = _surroundings(canvas, draft, reach)
        width = reach / grid.finest
        unit = max(1.0, width / _UNITS_IN_BAND)
        psi, vote = carried(np.array([draft.psi, draft.vote]), draft.grid, grid)
        psi /= np.float32(grid.finest)
        rival, taken = _neighbours(others, grid)
        near = np.flatnonzero((np.abs(psi) < width) & ~np.isnan(values[0]))
        appearance = Appearance(values, grid, psi, dictionary.thickness / scale / grid.finest)

        def blurred(array: Array, sigma: float) -> Array:
            return np.nan_to_num(blur(array, sigma * unit / grid.voxel))

        tones = _standardised(values, psi < 0, vote + taken > 0.5)
        grey = tones[: len(values)].mean(0)
        fine, medium, broad = (blurred(grey, sigma) for sigma in (0.5, 1.5, 4))
        edges = np.sqrt(edge_strength(fine[None], grid.voxel / unit))
        ratio = appearance.speed(psi, width + 3 * unit)
        broad_ratio = smooth(ratio, 1.5 * unit / grid.voxel)
        of_image = *blurred(tones, 0.5), medium, broad, edges, smooth(edges, 2 * unit / grid.voxel), ratio, broad_ratio
        of_shapes = vote, psi / width, np.tanh(psi / (width / 4)), np.tanh(rival / np.float32(reach)), taken
        rows = [array.reshape(-1).take(near) for array in (*of_image, *of_shapes)]

        # The profile across the boundary, which does not depend on how the image is turned.
        index = as_float32(np.unravel_index(near, grid.shape))
        normals = as_float32(slopes_at(smooth(psi, unit / grid.voxel), near, grid) / grid.voxel[:, None])
        normals /= np.linalg.norm(normals, axis=0) + np.float32(1e-6)
        step, several = normals * as_float32(unit / grid.voxel)[:, None], np.array([medium, edges, broad_ratio])
        for profile, distance in (fine[None], 1), (fine[None], 2.5), (several, 3), (medium[None], 6):
            for sign in -1, 1:
                rows += list(sample(profile, index + np.float32(sign * distance) * step))

        # Where on the structure the voxel is, for what differs from one stretch of boundary to the next.
        to_frame = pose @ grid.affine
        turn = homogeneous(to_frame[:3, :3] / np.linalg.norm(to_frame[:3, :3], axis=0))
        rows += list(move_positions(as_float32(to_frame), index)[grid.spanned] / np.float32(dictionary.size))
        rows += list(move_positions(as_float32(turn), normals)[grid.spanned])
        return cls(grid, redistance(psi, grid.voxel, 2), near, np.array(rows, np.float32), appearance)


def _surroundings(canvas: Canvas, draft: Draft, reach: float) -> tuple[Array, Grid]:
    """The image within `reach` of a draft, no finer than the features need."""
    core = draft.grid.cropped(bounding_region(draft.psi <= max(draft.psi.min(), 0)))
    region = canvas.clipped(core, np.ceil(1.2 * reach / canvas.grid.spacing))
    inner = region.coarsened(reach / _UNITS_IN_BAND / 2).within(_MOST_VOXELS)
    padding = CLEARANCE * inner.spanned
    values = np.pad(canvas.picture(region, inner).values, np.c_[[0, *padding]], constant_values=np.nan)
    return values, inner.padded(padding)


def _neighbours(others: Sequence[Draft], grid: Grid) -> tuple[Array, Array]:
    """The least ψ of the other structures, and the sum of their votes."""
    least, votes = np.full(grid.shape, np.inf, np.float32), np.zeros(grid.shape, np.float32)
    for other in others:
        if grid.meets(other.grid):
            np.minimum(least, carried(other.psi, other.grid, grid, np.inf), out=least)
            votes += carried(other.vote, other.grid, grid, 0)
    return least, votes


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
