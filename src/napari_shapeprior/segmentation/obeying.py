"""Changing one outline so that it obeys its marks."""

from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..kernels.levelset import CLEARANCE
from ..kernels.rims import depth_in
from ..model.grid import Grid, bounding_region
from .basins import LEAST_DEPTH, Basin, basin_at
from .canvas import Canvas
from .contour import Contour
from .distance import quick_distance
from .islands import flip, flip_islands
from .marks import Marks
from .neighbours import Neighbours
from .pushing import push_for_click, push_for_scribble
from .result import Outline

_MOST_PUSHES = 40  # for one scribble; whatever is left is still set voxel by voxel
_MOST_BASINS = 10
_ROOM, _MOST_ROOM = 4.0, 24.0  # voxels around what is to be included; a mark also gets its depth, up to so many
_SLIVER = 4.0, 0.2  # half its width, at most: in voxels, and as a share of the structure's depth


def obey(label: int, outlines: dict[int, Outline], points: Array, inside: Array) -> dict[int, Outline]:
    """Those `outlines` that change when the one with this `label` must have its physical `points` `inside` or not."""
    contour, canvas = outlines[label].contour, outlines[label].canvas
    others = {other: one.contour for other, one in outlines.items() if other != label} if inside.any() else {}
    marks, included = Marks.on(contour.grid, points, inside), points[inside]
    depths = marks.misses(contour)
    deep = [n for n in np.argsort(-depths)[:_MOST_BASINS].tolist() if depths[n] >= LEAST_DEPTH and marks.is_click(n)]
    basins = {n: basin for n in deep if (basin := basin_at(contour, marks, n, float(depths[n]), canvas))}
    index, room = marks.positions.T[inside], depths[inside, None].clip(0, _MOST_ROOM) / contour.grid.voxel
    added = [contour.grid.to_index(basin.points) for number, basin in basins.items() if inside[number]]
    contour = _covering(contour, np.concatenate([index - room, index + room, *added]), canvas.grid)

    neighbours = Neighbours(contour, others, included)
    contour = replace(contour, phi=neighbours.shown.copy(), psi=contour.psi.copy(), speed=contour.speed.copy())
    marks = Marks.on(contour.grid, points, inside)
    for sign in -1, 1:
        flip_islands(contour, marks, sign, neighbours.bodies)
    _move_past(contour, marks, basins, canvas)
    contour, changed = neighbours.settled(contour)
    return {other: replace(outlines[other], contour=one) for other, one in (changed | {label: contour}).items()}


def _covering(contour: Contour, index: Array, image: Grid) -> Contour:
    """On a grid that also has room around each `index`, as far as the `image` goes."""
    grid = contour.grid
    ends, room = grid.to_index(image.corners), _ROOM / grid.voxel
    low = np.maximum((index - room).min(0, initial=0), ends.min(0) - CLEARANCE)
    high = np.minimum((index + room).max(0, initial=0), ends.max(0) + CLEARANCE)
    if not (widths := np.rint([-low, high + 1 - grid.shape]).clip(0).astype(int) * grid.spanned).any():
        return contour
    old = tuple(slice(start, start + size) for start, size in zip(widths[0], grid.shape, strict=True))
    grid = grid.between(-widths[0], grid.shape + widths[1] - 1)
    phi = quick_distance(np.pad(contour.phi < 0, widths.T), grid)
    psi = phi.copy()
    phi[old], psi[old] = contour.phi, contour.psi
    speed, edges = np.pad(contour.speed, widths.T), np.pad(contour.edges, widths.T, constant_values=1)
    return replace(contour, phi=phi, psi=psi, speed=speed, edges=edges, grid=grid)


def _move_past(contour: Contour, marks: Marks, basins: dict[int, Basin], canvas: Canvas) -> None:
    """In place. `basins` are by the number of their mark."""
    before, swept = contour.phi < 0, set()
    for number, basin in basins.items():
        if marks.misses(contour)[number] > 0:
            flip(contour, basin.on(contour.grid), sign := int(marks.signs[number]))
            if sign < 0:  # a removed piece leaves a rind, but a thin gap beside a new one is real
                swept.add(sign)
    if swept := swept | _push_past(contour, marks, canvas):
        for sign in swept:
            _clear_slivers(contour, before, sign)
        _push_past(contour, marks, canvas)


def _push_past(contour: Contour, marks: Marks, canvas: Canvas) -> set[int]:
    """Push past the worst disobeyed mark until all are obeyed. Return the signs of any scribbles that it took."""
    scribbles = set()
    for _ in range(_MOST_PUSHES):
        if ((misses := marks.misses(contour)) < 0).all():
            break
        worst = int(misses.argmax())
        position, depth, sign = marks.positions[:, worst], float(misses[worst]), int(marks.signs[worst])
        if marks.is_click(worst):
            push_for_click(contour, position, depth, sign, canvas, marks.points[marks.signs != sign])
        else:
            push_for_scribble(contour, position, depth, sign)
            scribbles.add(sign)
    return scribbles


def _clear_slivers(contour: Contour, before: Array, sign: int) -> None:
    """Give up thin remains, such as those between a scribble's strokes, in place. What was thin `before` stays."""
    voxel, now = contour.grid.voxel, contour.phi < 0
    radius = min(_SLIVER[0], _SLIVER[1] * -float(contour.phi.min()))
    if radius < 1 or not (changed := now != before).any():
        return
    region = bounding_region(changed, np.ceil((3 * radius + 2) / voxel))
    old, new = ((inside[region] == (sign < 0)) for inside in (before, now))
    was_stout, is_stout = (depth_in(depth_in(side, voxel) <= radius, voxel) <= radius + 1 for side in (old, new))
    contour.phi[region][new & was_stout & ~is_stout] = -sign / 2
