"""An array that is computed only where napari looks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import serially
from ..model.grid import Grid

_MOST_PIXELS, _MOST_VOXELS = 600**2, 160**3  # to compute for one frame, in the 2D and the 3D view


class OnDemand:
    """An array on `grid` that computes only what napari shows, so that streaming a volume costs one slice."""

    def __init__(self, grid: Grid, dtype: Any, render: Callable[[Grid], Any], channels: tuple[int, ...] = ()) -> None:
        self._grid, self._render = grid, render
        self.shape, self.dtype = grid.shape + channels, np.dtype(dtype)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def levels(self) -> list["OnDemand"]:
        """From this one down to one that is quick to compute whole. napari picks the one that suits the view."""
        levels, grid = [self], self._grid
        while grid.size > _MOST_VOXELS or np.prod(sorted(grid.shape)[-2:]) > _MOST_PIXELS:
            grid = grid.cropped(tuple(slice(None, None, 1 + (2 * size > max(grid.shape))) for size in grid.shape))
            levels.append(OnDemand(grid, self.dtype, self._render, self.shape[grid.ndim :]))
        return levels

    def become(self, other: "OnDemand") -> None:
        """Show what `other`, which has the same shape, shows from now on."""
        self._grid, self._render = other._grid, other._render

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(k, int | np.integer) or (isinstance(k, slice) and (k.step or 1) > 0) for k in key):
            return np.asarray(self)[key]
        key += (slice(None),) * (self.ndim - len(key))
        spatial, rest = key[: self._grid.ndim], key[self._grid.ndim :]
        region = tuple(k if isinstance(k, slice) else slice(k, k + 1 or None) for k in spatial)
        shape = tuple(len(range(size)[side]) for size, side in zip(self.shape, region, strict=False))
        if all(shape):
            with serially():
                values = np.asarray(self._render(self._grid.cropped(region)), self.dtype)
        else:
            values = np.empty(shape + self.shape[len(shape) :], self.dtype)
        return values[(*(slice(None) if isinstance(k, slice) else 0 for k in spatial), *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)
