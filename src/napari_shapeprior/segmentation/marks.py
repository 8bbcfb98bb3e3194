"""Clicks and scribbles, as voxels of the image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.intensity import mask_on
from ..model.volume import Volume
from .contour import Contour

_MOST_IN_A_CLICK, _NEARBY = 4, 7  # marks, as the mouse may slip; within so many voxels


def marked_voxels(marks: Any, name: str, grid: Grid) -> dict[int | None, Array]:
    """Indices (n, ndim) by id; None where the user named none.

    `marks` is physical points, a mask (a Volume, or an array of the image's shape), or a dict of those by id.
    """
    if marks is None:
        return {}
    if isinstance(marks, Mapping):
        return {label: index for label, part in marks.items() for index in marked_voxels(part, name, grid).values()}
    if isinstance(marks, Volume) or np.shape(marks) == grid.shape:
        return {None: np.argwhere(mask_on(marks, f"{name} mask", grid))} if np.any(marks) else {}
    points = np.atleast_2d(np.asarray(marks, float))
    if not points.size:
        return {}
    if points.shape[1:] != (grid.ndim,):
        raise InputError(f"{name} has shape {points.shape}. Give points with {grid.ndim} coordinates, or a mask.")
    index = np.floor(grid.to_index(points) + 0.5)
    if not ((index >= 0) & (index < grid.shape)).all():
        raise InputError(f"A point to {name} lies outside the image. Give physical coordinates, in array order.")
    return {None: index.astype(int)}


@dataclass(frozen=True, eq=False)
class Marks:
    """Indices (3, n) on `grid`, and for each 1 to include it or −1 to exclude it."""

    positions: Array
    signs: Array
    grid: Grid

    @classmethod
    def on(cls, grid: Grid, points: Array, inside: Array) -> Self:
        return cls(as_float32(grid.to_index(points).T), np.where(inside, 1, -1), grid)

    @property
    def points(self) -> Array:
        return self.grid.to_physical(self.positions.T)

    def misses(self, contour: Contour) -> Array:
        """How far each lies on the wrong side."""
        return self.signs * _distances(contour, self.positions)

    def is_click(self, number: int) -> bool:
        """Or else part of a scribble."""
        offsets = self.positions.T[self.signs == self.signs[number]] - self.positions[:, number]
        return int((np.linalg.norm(offsets * self.grid.voxel, axis=1) < _NEARBY).sum()) <= _MOST_IN_A_CLICK


def _distances(contour: Contour, positions: Array) -> Array:
    """Beyond the grid is outside."""
    index, grid = positions.T, contour.grid
    past = (index - index.clip(-0.5, np.subtract(grid.shape, 0.5))) * grid.spanned
    phi, beyond = sample(contour.phi[None], positions)[0], np.linalg.norm(past * grid.voxel, axis=1)
    return np.where(beyond > 0, np.maximum(phi, 0) + beyond, phi)


def distances_from(contour: Contour, points: Array) -> Array:
    """φ at physical `points`, which may lie beyond its grid."""
    return _distances(contour, as_float32(contour.grid.to_index(points).T))


def nearest_voxels(points: Array, grid: Grid) -> Array:
    """A mask of those of the physical `points` that lie on `grid`."""
    index, mask = np.rint(grid.to_index(points)).astype(int), np.zeros(grid.shape, bool)
    mask[*index[((index >= 0) & (index < grid.shape)).all(1)].T] = True
    return mask
