"""The deformation grid, as vectors in the displayed plane."""

from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.grid import is_empty, map_points
from ..model.transform import Deformation, Transform

_LINES = 20
_PIECES = 4  # for each side of a cell


def displayed_plane(viewer: Any, layer: Any, ndim: int) -> tuple[int, int] | None:
    """The axis across the plane that `layer` shows, and the index along it; None for a 2D image."""
    if ndim == 2:
        return None
    offset = viewer.dims.ndim - ndim
    axis = next(axis - offset for axis in viewer.dims.order if axis >= offset)
    return axis, round(float(layer.world_to_data(viewer.dims.point)[axis - ndim]))


def _fitted_part(transform: Transform) -> Array:
    """The first and the last fixed index at which the field was fitted. Beyond them, its edge merely repeats."""
    grid, first = transform.fixed, transform.steps[0]
    region = grid.region_around(first.grid.corners) if isinstance(first, Deformation) else None
    region = tuple(slice(0, size) for size in grid.shape) if region is None or is_empty(region) else region
    return np.transpose([(side.start, side.stop - 1) for side in region])


def grid_lines(transform: Transform, plane: tuple[int, int] | None) -> Array:
    """Segments (n, 2, ndim), in fixed indices, from a regular lattice to where it is sent in the moving image.

    The linear part of the transform is left out, so that the lattice stays on the image and shows the deformation.
    """
    grid = transform.fixed
    axes = [axis for axis in range(grid.ndim) if plane is None or axis != plane[0]]
    low, high = _fitted_part(transform)
    lengths = (grid.spacing * (high - low + 1))[axes]
    counts = np.maximum(np.rint(_LINES * lengths / lengths.max()), 1).astype(int) * _PIECES + 1
    lattice = np.zeros((*counts, grid.ndim))
    sides = (np.linspace(low[axis], high[axis], count) for axis, count in zip(axes, counts, strict=True))
    lattice[..., axes] = np.stack(np.meshgrid(*sides, indexing="ij"), -1)
    if plane is not None:
        lattice[..., plane[0]] = np.clip(plane[1], 0, grid.shape[plane[0]] - 1)
    matches = transform.inverse().apply_points(grid.to_physical(lattice))
    lattice[..., axes] = grid.to_index(map_points(np.linalg.inv(transform.linear_part), matches))[..., axes]
    # Lines that left the image would change the sliders' range, and napari would redraw every layer.
    lattice = lattice.clip(0, np.subtract(grid.shape, 1))
    lines = lattice[::_PIECES], lattice[:, ::_PIECES].swapaxes(0, 1)
    return np.concatenate(
        [np.stack([line[:, :-1], np.diff(line, axis=1)], 2).reshape(-1, 2, grid.ndim) for line in lines]
    )


def prepare_grid_lines(transform: Transform) -> None:
    """Call this in the worker, so that what `grid_lines` needs is not compiled in the window's thread."""
    grid_lines(transform, None if transform.fixed.ndim == 2 else (0, 0))
