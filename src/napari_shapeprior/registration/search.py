"""A start that does not depend on where the images were placed: try every shift, at many rotations."""

import math
from collections.abc import Iterable
from itertools import product

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..kernels.sampling import sample_posed, warp
from ..model.grid import Grid, poses_of
from ..model.layout import scale_of
from .features import Feature, Picture
from .linear import spanned_axes

_SIDE = {2: 32, 3: 18}  # voxels along the fixed image's longest side
_MOST_RATIO = {2: 10, 3: 4}  # of the two images' sizes, before the smaller gets fewer voxels
_MUCH_LARGER = 2.0  # times the voxels
_BATCH = 40_000  # voxels that are correlated in one call
_SPINS, _SPUN_VOXELS = 6000, 600
_AXES = -3, -2, -1
_GOLDEN = (1 + 5**0.5) / 2
_ICOSAHEDRON = np.array([np.roll([0, a, b * _GOLDEN], k) for a, b, k in product((-1, 1), (-1, 1), range(3))])


def rotations(grid: Grid) -> Array:
    """Every 15° in a plane. In a volume, enough that each rotation up to 50° is within a fit's reach of one."""
    axes = spanned_axes(grid)
    if len(axes) == 2:
        return turns_about(np.cross(*axes), 15)
    return np.r_[np.eye(3)[None], tilts(33)]


def tilts(degrees: float) -> Array:
    """Twelve rotations by one angle, about evenly spread axes."""
    return Rotation.from_rotvec(_ICOSAHEDRON * np.radians(degrees) / np.hypot(1, _GOLDEN)).as_matrix()


def rotations_between(grid: Grid) -> Array:
    """Others, for textures that fit only within a few degrees. A volume is most often turned about one of its axes."""
    axes = spanned_axes(grid)
    if len(axes) == 2:
        return turns_about(np.cross(*axes), 7.5)[1::2]
    return np.concatenate([turns_about(axis, 10)[1:] for axis in axes])


def orientations(grid: Grid) -> Array:
    """For a volume: the 24 ways to swap its axes, and 60 rotations of which one is within 45° of any other."""
    axes = spanned_axes(grid)
    return axes.T @ np.concatenate([Rotation.create_group(group).as_matrix() for group in "OI"]) @ axes


def turns_about(axis: Array, degrees: float) -> Array:
    """A whole turn in steps, from the identity."""
    return Rotation.from_rotvec(np.outer(np.radians(np.arange(0, 360, degrees)), axis)).as_matrix()


def resizings(grid: Grid, scales: Iterable[float]) -> Array:
    axes = spanned_axes(grid)
    return np.array([np.eye(3) + (scale - 1) * axes.T @ axes for scale in scales])


def reaches(grid: Grid, strides: Array) -> Array:
    """How many voxels (n, 3) it takes to cover `grid` about its centre, with each of the `strides` (n, 3, 3)."""
    return 2 * np.abs(np.linalg.inv(strides) @ (grid.corners - grid.centre).T).max(2)


class Shifts:
    """Correlates `pattern` (channels, z, y, x) on `grid`, at every shift, with images that measure `reach` voxels."""

    def __init__(self, pattern: Array, grid: Grid, reach: Array) -> None:
        # Shifts wrap around, so there must be room for about half of either to stick out.
        sizes = np.where(grid.spanned, np.maximum(reach, grid.shape) + 0.4 * np.minimum(reach, grid.shape), 1)
        self.shape = tuple(fft.next_fast_len(int(size), True) for size in sizes)
        self._middle, self._spectrum = (np.array(grid.shape) - 1) / 2, fft.rfftn(pattern, self.shape, _AXES).conj()

    def correlations(self, image: Array, summed: bool = False) -> Array:
        """For each channel of an image or of a stack of them, or `summed` over the channels."""
        products = fft.rfftn(image, self.shape, _AXES)
        products *= self._spectrum
        return fft.irfftn(products.sum(-4) if summed else products, self.shape, _AXES, overwrite_x=True)

    def along_axes(self, middle: Array) -> list[Array]:
        """The shift that each index of the correlations stands for, in an image with this `middle`."""
        sides = zip(map(np.arange, self.shape), middle - self._middle, strict=True)
        return [index - np.rint((index - centred) / len(index)) * len(index) for index, centred in sides]

    def best(self, scores: Array, middle: Array) -> tuple[Array, Array]:
        """The highest of `scores` (..., z, y, x), and the pattern's shift there in an image with this `middle`."""
        flat = scores.reshape(*scores.shape[:-3], -1)
        peaks = zip(self.along_axes(middle), np.unravel_index(flat.argmax(-1), self.shape), strict=True)
        return flat.max(-1), np.stack([along[index] for along, index in peaks], -1)


def _thumbnails(fixed: Picture, moving: Picture, scale: float) -> list[Picture]:
    ndim, sides = int(fixed.grid.spanned.sum()), ((fixed, 1), (moving, scale))
    extents = [(side.grid.spacing * side.grid.shape)[side.grid.spanned].max() / size for side, size in sides]
    spacing = max(min(extents), max(extents) / _MOST_RATIO[ndim]) / _SIDE[ndim]
    return [side.resized(side.grid.coarsened(spacing * size, least=2)) for side, size in sides]


def _features(picture: Picture) -> Array:
    return np.nan_to_num([picture.feature(Feature.DETAIL), picture.feature(Feature.EDGES)])


def _merit(detail: Array, edges: Array) -> Array:
    """Inverted contrast counts too, but less."""
    return edges + np.maximum(detail, -0.5 * detail)


def best_spins(fixed: Picture, moving: Picture, matrix: Array, count: int) -> list[Array]:
    """The `count` best rotations of `matrix`, about the middle of a fixed volume's detail.

    With no shift to find, they can be tried closely enough for the texture within a round outline to tell.
    """
    fixed, moving = _thumbnails(fixed, moving, scale_of(matrix, fixed.grid))
    still = _features(fixed).reshape(2, -1)
    chosen = np.argsort(-(still**2).sum(0), kind="stable")[: 2 * _SPUN_VOXELS : 2]
    points = fixed.grid.to_physical(np.transpose(np.unravel_index(chosen, fixed.grid.shape)))
    turns, centre = Rotation.random(_SPINS, rng=np.random.default_rng(0)).as_matrix(), points.mean(0)
    spins = poses_of(turns, centre - turns @ centre)
    seen = sample_posed(_features(moving), moving.grid.inverse @ matrix @ spins, points)
    merits = _merit(*np.einsum("fsn,fn->fs", np.nan_to_num(seen), still[:, chosen]))
    return list(matrix @ spins[np.argsort(-merits, kind="stable")[:count]])


def best_shifts(fixed: Picture, moving: Picture, linear_parts: Array) -> tuple[Array, Array]:
    """For each of `linear_parts`, its best correlation and the fixed-to-moving matrix with that shift.

    The images are compared at the scale of the first.
    """
    fixed, moving = _thumbnails(fixed, moving, scale_of(linear_parts[0], fixed.grid))
    if moving.grid.size < _MUCH_LARGER * fixed.grid.size:
        return _best_shifts(fixed, moving, linear_parts)
    # An image needs room to turn in, so the smaller one does.
    scores, matrices = _best_shifts(moving, fixed, np.linalg.inv(linear_parts))
    return scores, np.linalg.inv(matrices)


def _best_shifts(still: Picture, turning: Picture, linear_parts: Array) -> tuple[Array, Array]:
    grid, features = still.grid, _features(turning)
    ndim, strides = int(grid.spanned.sum()), linear_parts @ grid.affine[:3, :3]
    reach = np.minimum(reaches(turning.grid, strides).max(0), (_MOST_RATIO[ndim] + 1) * np.maximum(grid.shape, 8))
    shifts = Shifts(_features(still), grid, reach)

    # The turning image is laid on canvases with the still one's voxels.
    middle = (np.array(shifts.shape) - 1) / 2
    canvases = poses_of(strides, turning.grid.centre - strides @ middle)

    def best_of(some: Array) -> tuple[Array, Array]:
        turned = np.array([warp(features, one, shifts.shape, fill=0) for one in turning.grid.inverse @ some])
        return shifts.best(_merit(*shifts.correlations(turned).swapaxes(0, 1)), middle)

    count = min(len(canvases), -(-len(canvases) * math.prod(shifts.shape) // _BATCH))
    scores, moves = map(np.concatenate, zip(*run_each(best_of, np.array_split(canvases, count)), strict=True))
    canvases[:, :3, 3] += np.einsum("nij,nj->ni", strides, moves)
    # A correlation grows with the voxels that the turning image covers.
    sizes = np.linalg.det(linear_parts)
    return scores * np.abs(sizes / sizes[0]) ** 0.5, canvases @ grid.inverse
