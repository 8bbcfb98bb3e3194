"""Clicks and scribbles, as voxels of the image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.intensity import mask_on
from ..model.volume import Volume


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
