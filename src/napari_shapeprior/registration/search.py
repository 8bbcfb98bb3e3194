"""A start that does not depend on where the images were placed: try every shift, at many rotations."""

from itertools import product

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..kernels.sampling import warp
from ..model.grid import Grid, homogeneous
from .features import Feature, Picture
from .linear import spanned_axes

_SIDE = {2: 32, 3: 18}  # voxels along the fixed image's longest side
_MOST_RATIO = {2: 10, 3: 4}  # of the two images' sizes, before the smaller gets fewer voxels
_GOLDEN = (1 + 5**0.5) / 2
_ICOSAHEDRON = np.array([np.roll([0, a, b * _GOLDEN], k) for a, b, k in product((-1, 1), (-1, 1), range(3))])


def rotations(grid: Grid) -> Array:
    """Every 15° in a plane. In a volume, enough that each rotation up to 50° is within a fit's reach of one."""
    axes = spanned_axes(grid)
    if len(axes) == 2:
        vectors = np.outer(np.radians(np.arange(0, 360, 15)), np.cross(*axes))
    else:
        vectors = np.r_[np.zeros((1, 3)), _ICOSAHEDRON * np.radians(33) / np.hypot(1, _GOLDEN)]
    return Rotation.from_rotvec(vectors).as_matrix()


def resizings(grid: Grid) -> Array:
    """Changes of size that an affine fit would not reach by itself."""
    axes = spanned_axes(grid)
    return np.array([np.eye(3) + (scale - 1) * axes.T @ axes for scale in (0.72, 0.83, 1.2, 1.39)])


def best_placements(fixed: Picture, moving: Picture, linear_parts: Array, count: int) -> list[Array]:
    """Up to `count` fixed-to-moving matrices that correlate well: each is one of `linear_parts`, shifted."""
    extents = [(side.grid.spacing * side.grid.shape)[side.grid.spanned].max() for side in (fixed, moving)]
    ndim = int(fixed.grid.spanned.sum())
    spacing = max(min(extents), max(extents) / _MOST_RATIO[ndim]) / _SIDE[ndim]
    fixed, moving = (side.resized(side.grid.coarsened(spacing, least=2)) for side in (fixed, moving))
    still, turning = (
        np.nan_to_num([side.feature(Feature.DETAIL), side.feature(Feature.EDGES)]) for side in (fixed, moving)
    )
    grid = fixed.grid

    # The moving image is laid on a canvas with the fixed image's voxels, wide enough for half of either to stick out.
    to_voxels = np.linalg.inv(linear_parts @ grid.affine[:3, :3])
    reach = 2 * np.abs(to_voxels @ (moving.grid.corners - moving.grid.centre).T).max((0, 2))
    reach = np.minimum(reach, (_MOST_RATIO[ndim] + 1) * np.maximum(grid.shape, 8))
    sizes = np.maximum(reach, grid.shape) + 0.4 * np.minimum(reach, grid.shape)
    shape = tuple(
        fft.next_fast_len(int(size), True) if spans else 1 for size, spans in zip(sizes, grid.spanned, strict=True)
    )
    middle, axes = (np.array(shape) - 1) / 2, (-3, -2, -1)
    spectrum = fft.rfftn(still, shape, axes).conj()

    def best_shift(linear: Array) -> tuple[float, Array]:
        steps = linear @ grid.affine[:3, :3]
        canvas = homogeneous(steps, moving.grid.centre - steps @ middle)
        turned = warp(turning, np.linalg.solve(moving.grid.affine, canvas), shape, fill=0)
        detail, edges = fft.irfftn(fft.rfftn(turned, axes=axes) * spectrum, shape, axes)
        # Inverted contrast counts too, but less.
        scores = edges + np.maximum(detail, -0.5 * detail)
        peak = np.array(np.unravel_index(scores.argmax(), shape))
        centred = middle - (np.array(grid.shape) - 1) / 2
        shift = peak - np.rint((peak - centred) / shape) * shape
        return scores.max() * abs(np.linalg.det(linear)) ** 0.5, canvas @ homogeneous(
            np.ones(3), shift
        ) @ np.linalg.inv(grid.affine)

    found = sorted(run_each(best_shift, linear_parts), key=lambda pair: -pair[0])
    return [matrix for score, matrix in found[:count] if score >= 0.75 * found[0][0]]
