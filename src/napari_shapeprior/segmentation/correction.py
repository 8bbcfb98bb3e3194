"""Correcting a result with clicks and scribbles."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.volume import Volume
from .marks import distances_from, marked_voxels
from .obeying import obey
from .result import Outline, Segmentation, region_of

_PASSES = 3  # a structure that has given way to another may have lost a mark of its own


def correct(found: Segmentation, *, include: Any = None, exclude: Any = None) -> Segmentation:
    """Resume from a result, changing its boundary near the given marks.

    Marks are hard constraints, and those of earlier corrections still hold unless a new one is on the same voxel.

    Parameters
    ----------
    include
        Physical points or a mask that must be inside: in the nearest structure, or as a dict, in the one with each id.
    exclude
        The same for what must be outside: of all structures, or as a dict, of the one with each id.
    """
    grid, rows = found.labels.grid, []
    for inside, name, marks in (False, "exclude", exclude), (True, "include", include):
        for label, index in marked_voxels(marks, name, grid).items():
            if label is not None and label not in found.outlines:
                raise InputError(f"There is no structure with the id {label}. Use one of {list(found.outlines)}.")
            ids = _nearest(found, index) if inside and label is None else np.full(len(index), label or 0, found.dtype)
            rows.append((index, ids, np.full(len(index), inside)))
    if not rows:
        return found
    index, ids, wanted = map(np.concatenate, zip(*([found.marks] if found.marks else []) + rows, strict=True))
    # The latest mark on a voxel wins.
    latest = len(index) - 1 - np.unique(np.ravel_multi_index(tuple(index[::-1].T), grid.shape), return_index=True)[1]
    index, ids, wanted = index[latest], ids[latest], wanted[latest]

    outlines, pending = dict(found.outlines), _disobedient(found.outlines, index, ids, wanted)
    for _ in range(_PASSES):
        robbed: set[int] = set()
        for label in sorted(pending & outlines.keys()):
            own = (ids == label) | (ids == 0)
            outlines |= (changed := obey(label, outlines, outlines[label].canvas.points(index[own]), wanted[own]))
            robbed |= changed.keys() - {label}
        pending = _disobedient({label: outlines[label] for label in robbed}, index, ids, wanted)
    result = replace(found, outlines=outlines, marks=(index, ids, wanted))
    labels = _relabelled(result, [one for label, one in outlines.items() if one is not found.outlines[label]])
    there = labels.data[tuple(index.T)]
    labels.data[tuple(index.T)] = np.where(wanted, ids, np.where((ids == 0) | (there == ids), 0, there))
    return replace(result, labels=labels)


def _relabelled(result: Segmentation, changed: list[Outline]) -> Volume:
    """A copy of its labels, made anew only around the outlines that have `changed`."""
    old, grid = result.labels, result.labels.grid
    # Zeros that are never written take no memory, and most of a large image is empty.
    data, used = np.zeros(grid.shape, result.dtype), region_of(result.outlines.values(), grid)
    data[used] = old.data[used]
    if changed:
        region = region_of(changed, grid)
        data[region] = result.labels_on(grid.cropped(region)).data
    return replace(old, data=data)


def _beyond(outlines: dict[int, Outline], index: Array) -> Iterator[Array]:
    """The physical distance of the voxels from each outline, negative inside."""
    points = {canvas: canvas.points(index) for canvas in {one.canvas for one in outlines.values()}}
    return (distances_from(one.contour, points[one.canvas]) * one.contour.grid.finest for one in outlines.values())


def _disobedient(outlines: dict[int, Outline], index: Array, ids: Array, wanted: Array) -> set[int]:
    """The labels that have a mark on the wrong side, or in another's outline."""
    labels = set()
    for label, distances in zip(outlines, _beyond(outlines, index), strict=True):
        inside, own = distances < 0, (ids == label) | (ids == 0)
        labels.update(np.unique(ids[inside & wanted & ~own]).tolist())
        if (inside != wanted)[own].any():
            labels.add(label)
    return labels


def _nearest(found: Segmentation, index: Array) -> Array:
    return np.array(list(found.outlines), found.dtype)[np.argmin(list(_beyond(found.outlines, index)), 0)]
