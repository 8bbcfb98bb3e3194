"""Correcting a result with clicks and scribbles."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..kernels.rims import depth_in
from ..kernels.sampling import sample
from ..model.errors import InputError
from ..model.grid import bounding_region
from ..model.volume import Volume
from .canvas import Canvas
from .contour import Contour
from .islands import flip_islands
from .marks import Marks, marked_voxels
from .neighbours import Neighbours, holds_any
from .pushing import push_for_click, push_for_scribble
from .result import Outline, Segmentation, region_of

_MOST_PUSHES = 40  # for one scribble; whatever is left is still set voxel by voxel
_SLIVER = 4.0, 0.2  # half its width, at most: in voxels, and as a share of the structure's depth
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

    outlines, pending = dict(found.outlines), list(found.outlines)
    for _ in range(_PASSES):
        robbed: set[int] = set()
        for label in pending:
            own = (ids == label) | (ids == 0)
            outlines |= (changed := _obey(label, outlines, outlines[label].canvas.points(index[own]), wanted[own]))
            robbed |= changed.keys() - {label}
        pending = sorted(robbed)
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


def _nearest(found: Segmentation, index: Array) -> Array:
    distances = []
    for outline in found.outlines.values():
        contour = outline.contour
        positions = contour.grid.to_index(outline.canvas.points(index))
        beyond = np.linalg.norm(
            (positions - positions.clip(0, np.array(contour.grid.shape) - 1)) * contour.grid.voxel, axis=1
        )
        distances.append((sample(contour.phi[None], positions.T)[0] + beyond) * contour.grid.finest)
    return np.array(list(found.outlines), found.dtype)[np.argmin(distances, 0)]


def _covering(contour: Contour, points: Array) -> Contour:
    """On a grid that also has room around `points`."""
    grid = contour.grid
    index = grid.to_index(points)
    lacking = np.maximum(8 - index, index + 9 - grid.shape).max(0, initial=0)
    if not ((lacking > 4) & grid.spanned).any():
        return contour
    widths = np.ceil(lacking).astype(int) * grid.spanned
    pad = widths[:, None]
    phi, psi = (
        np.pad(values, pad, "linear_ramp", end_values=values.max() + widths.max())
        for values in (contour.phi, contour.psi)
    )
    speed, edges = np.pad(contour.speed, pad), np.pad(contour.edges, pad, constant_values=1)
    return replace(contour, phi=phi, psi=psi, speed=speed, edges=edges, grid=grid.padded(widths))


def _obey(label: int, outlines: dict[int, Outline], points: Array, inside: Array) -> dict[int, Outline]:
    """Those that change so that the one with this `label` obeys its marks."""
    outline, included = outlines[label], points[inside]
    others = {other: one.contour for other, one in outlines.items() if other != label} if inside.any() else {}
    obeys = (Marks.on(outline.contour.grid, points, inside).misses(outline.contour) < 0).all()
    if obeys and not any(holds_any(other, included) for other in others.values()):
        return {}
    contour = _covering(outline.contour, included)
    neighbours, marks = Neighbours(contour, others, included), Marks.on(contour.grid, points, inside)
    contour = replace(contour, phi=neighbours.shown.copy(), psi=contour.psi.copy(), speed=contour.speed.copy())
    for sign in -1, 1:
        flip_islands(contour, marks, sign, neighbours.bodies)
    before = contour.phi < 0
    if scribbles := _push_past(contour, marks, outline.canvas):
        for sign in scribbles:
            _clear_slivers(contour, before, sign)
        _push_past(contour, marks, outline.canvas)
    contour, changed = neighbours.settled(contour)
    return {other: replace(outlines[other], contour=one) for other, one in (changed | {label: contour}).items()}


def _push_past(contour: Contour, marks: Marks, canvas: Canvas) -> set[int]:
    """Push past the worst disobeyed mark until all are obeyed. Return the signs of any scribbles that it took."""
    scribbles = set()
    for _ in range(_MOST_PUSHES):
        if ((misses := marks.misses(contour)) < 0).all():
            break
        worst = int(misses.argmax())
        position, depth, sign = marks.positions[:, worst], float(misses[worst]), int(marks.signs[worst])
        if marks.is_click(worst):
            push_for_click(contour, position, depth, sign, canvas, marks.positions[:, marks.signs != sign])
        else:
            push_for_scribble(contour, position, depth, sign)
            scribbles.add(sign)
    return scribbles


def _clear_slivers(contour: Contour, before: Array, sign: int) -> None:
    """Give up the thin remains between a scribble's strokes, in place. What was thin `before` it stays."""
    voxel, now = contour.grid.voxel, contour.phi < 0
    radius = min(_SLIVER[0], _SLIVER[1] * -float(contour.phi.min()))
    if radius < 1 or not (changed := now != before).any():
        return
    region = bounding_region(changed, np.ceil((3 * radius + 2) / voxel))
    old, new = ((inside[region] == (sign < 0)) for inside in (before, now))
    was_stout, is_stout = (depth_in(depth_in(side, voxel) <= radius, voxel) <= radius + 1 for side in (old, new))
    contour.phi[region][new & was_stout & ~is_stout] = -sign / 2
