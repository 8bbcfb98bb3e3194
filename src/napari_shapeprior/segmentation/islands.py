"""Changing the side of a whole region, such as a stray piece or a hole."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from ..kernels.rims import holes_in
from .contour import Contour
from .distance import quick_distance
from .marks import Marks

_MIDDLE, _LEAST_DEPTH = 0.6, 1.5  # of a mark that means a whole island: as a share of its depth, and in voxels


def flip_islands(contour: Contour, marks: Marks, sign: int, others: Callable[[], Array]) -> None:
    """In place, remove each stray piece (`sign` −1) or fill each hole (1) that has such a click in its middle.

    A scribble shows the extent of a mistake, which may be only part of a piece. What `others` fill is no hole.
    """
    index = np.rint(marks.positions).astype(int)
    on_grid = ((index.T >= 0) & (contour.grid.shape > index.T)).all(1)
    ours, opposed = (np.flatnonzero(on_grid & (marks.signs == one)) for one in (sign, -sign))
    if not ((depths := sign * contour.phi[*index[:, ours]]) >= _LEAST_DEPTH).any():
        return
    wrong = (contour.phi < 0) == (sign < 0)
    parts, is_island = holes_in(~wrong) if sign > 0 else strays_in(wrong)
    if sign > 0 and is_island[parts[*index[:, ours]]].any():
        parts, is_island = holes_in(~wrong | others())
    is_island[parts[*index[:, opposed]]] = False
    numbers = parts[*index[:, ours]]
    if not is_island[numbers].any():
        return
    regions, flipped = ndimage.find_objects(parts), np.zeros_like(wrong)
    for number in np.unique(numbers[is_island[numbers]]):
        island = parts[region := regions[number - 1]] == number
        deepest = int(np.where(numbers == number, depths, -np.inf).argmax())
        middle = max(_MIDDLE * np.abs(contour.phi[region][island]).max(), _LEAST_DEPTH)
        if depths[deepest] >= middle and marks.is_click(ours[deepest]):
            flipped[region] |= island
    flip(contour, flipped, sign)


def flip(contour: Contour, mask: Array, sign: int) -> None:
    """In place, put all of `mask` inside (`sign` 1) or outside (−1)."""
    wrong = (contour.phi < 0) == (sign < 0)
    if (flipped := mask & wrong).any():
        distance = np.maximum(np.abs(quick_distance((contour.phi < 0) ^ flipped, contour.grid)), 0.5)
        change = distance - np.abs(contour.phi)
        stale = flipped | np.where(wrong, change < -1, change > 1)
        contour.phi[stale] = contour.psi[stale] = np.where(wrong & ~flipped, sign, -sign)[stale] * distance[stale]
        contour.speed[stale] = 0


def strays_in(mask: Array) -> tuple[Array, Array]:
    """Its numbered pieces, and for each number whether that is a piece other than the largest."""
    parts, count = ndimage.label(mask)
    stray = np.arange(count + 1) > 0
    stray[np.bincount(parts[mask]).argmax() if count > 1 else count] = False
    return parts, stray
