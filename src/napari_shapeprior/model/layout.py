"""The solvers' view of an image: always three axes, with a plane's single voxel along the first."""

from functools import lru_cache

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import warp
from .errors import InputError
from .grid import Grid, matrix_in_3d


def _order(grid: Grid) -> Array:
    return np.argsort(np.array(grid.shape_3d) > 1, kind="stable")


def solver_grid(grid: Grid, name: str) -> Grid:
    if (np.array(grid.shape) >= 4).sum() < 2:
        raise InputError(f"The {name} has shape {grid.shape}. It needs at least 4 voxels along two of its axes.")
    order, affine = _order(grid), matrix_in_3d(grid.affine)
    if grid.ndim == 2:
        affine[0, 0] = grid.finest
    return Grid(tuple(np.take(grid.shape_3d, order)), affine[:, [*order, 3]], grid.unit)


def flattened(grid: Grid) -> Grid:
    """A solver's grid with a plane, however it lies in space, turned to lie across the last two physical axes."""
    if grid.spanned.all():
        return grid
    steps = grid.affine[:3, 1:3]
    kept = np.delete(np.arange(3), np.abs(np.cross(*steps.T)).argmax())
    left, _, right = np.linalg.svd(steps[kept] @ np.linalg.pinv(steps))
    turn = left @ right[:2]
    affine = np.diag([grid.finest, 1, 1, 1])
    affine[1:3, 1:] = turn @ grid.affine[:3, 1:]
    return Grid(grid.shape, affine, grid.unit)


def scale_of(matrix: Array, grid: Grid) -> float:
    """The mean factor by which a matrix on a solver's space stretches the lengths within `grid`."""
    steps = matrix[:3, :3] @ grid.direction[:, grid.spanned]
    return float(np.linalg.det(steps.T @ steps) ** (0.5 / steps.shape[1]))


def to_solver(array: Array, grid: Grid) -> Array:
    """Lay out an array that ends in `grid.shape_3d` for `solver_grid`. Only axes of one voxel move."""
    return array.reshape(*array.shape[:-3], *np.take(grid.shape_3d, _order(grid)))


def carried(values: Array, source: Grid, target: Grid, fill: float | None = None) -> Array:
    """`values` (..., z, y, x) on one solver's grid, interpolated on another. `fill` is as for `warp`."""
    moved = warp(values.reshape(-1, *source.shape), target.index_map(source), target.shape, fill=fill)
    return moved.reshape(*values.shape[:-3], *target.shape)


@lru_cache(16)
def user_grid(grid: Grid, ndim: int) -> Grid:
    """A solver's grid in the physical space of an image with `ndim` axes."""
    return Grid(grid.shape[-ndim:], grid.affine[-ndim - 1 :, -ndim - 1 :], grid.unit)
