"""Correcting a result with clicks and scribbles."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.levelset import descend, redistance
from ..kernels.rims import border_of, depth_in
from ..kernels.sampling import sample
from ..model.errors import InputError
from ..model.grid import Grid, bounding_region
from .contour import Contour
from .distance import quick_distance
from .marks import marked_voxels
from .result import Outline, Segmentation

_MOST_PUSHES = 40  # for one scribble; whatever is left is still set voxel by voxel
# How far a push goes and how wide it is, in depths of its mark. People click in the middle of a mistake, so the true
# boundary lies beyond. A scribble shows the mistake's extent itself, and may run right up to that boundary.
_CLICK, _SCRIBBLE = (1.7, 2.0), (1.2, 0.25)
_LEAST_WIDTH = 3.5  # voxels
_SLIVER = 4.0, 0.2  # half its width, at most: in voxels, and as a share of the structure's depth
_MOST_IN_A_CLICK, _NEARBY = 4, 7  # marks, as the mouse may slip; within so many voxels
_MIDDLE, _LEAST_DEPTH = 0.6, 1.5  # of a mark that means a whole island: as a share of its depth, and in voxels
_TRUST = 0.25  # what is left of the image's force near a mark, where it has just been proved wrong
_HOLD = 0.4  # the pull towards the pushed contour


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

    outlines = {}
    for label, outline in found.outlines.items():
        concerned = wanted | (ids == label) | (ids == 0)
        points = outline.canvas.points(index[concerned])
        outlines[label] = replace(outline, contour=_obey(outline, points, (wanted & (ids == label))[concerned]))
    result = replace(found, outlines=outlines, marks=(index, ids, wanted))
    labels = result.labels_on(grid)
    there = labels.data[tuple(index.T)]
    labels.data[tuple(index.T)] = np.where(wanted, ids, np.where((ids == 0) | (there == ids), 0, there))
    return replace(result, labels=labels)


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
        return replace(contour, phi=contour.phi.copy(), psi=contour.psi.copy(), speed=contour.speed.copy())
    widths = np.ceil(lacking).astype(int) * grid.spanned
    pad = widths[:, None]
    phi, psi = (
        np.pad(values, pad, "linear_ramp", end_values=values.max() + widths.max())
        for values in (contour.phi, contour.psi)
    )
    speed, edges = np.pad(contour.speed, pad), np.pad(contour.edges, pad, constant_values=1)
    return replace(contour, phi=phi, psi=psi, speed=speed, edges=edges, grid=grid.padded(widths))


def _obey(outline: Outline, points: Array, inside: Array) -> Contour:
    contour = _covering(outline.contour, points[inside])
    positions, signs = as_float32(contour.grid.to_index(points).T), np.where(inside, 1, -1)
    for sign in -1, 1:
        _flip_islands(contour, positions, signs, sign)
    before = contour.phi < 0
    if scribbles := _push_past(contour, positions, signs):
        for sign in scribbles:
            _clear_slivers(contour, before, sign)
        _push_past(contour, positions, signs)
    return contour


def _flip_islands(contour: Contour, positions: Array, signs: Array, sign: int) -> None:
    """In place, remove each stray piece (`sign` −1) or fill each hole (1) that has such a click in its middle.

    A scribble shows the extent of a mistake, which may be only part of a piece.
    """
    index = np.rint(positions).astype(int)
    on_grid = ((index.T >= 0) & (contour.grid.shape > index.T)).all(1)
    marks, opposed = (tuple(index[:, on_grid & (signs == one)]) for one in (sign, -sign))
    if not ((depths := sign * contour.phi[marks]) >= _LEAST_DEPTH).any():
        return
    wrong = (contour.phi < 0) == (sign < 0)
    parts, count = ndimage.label(wrong)
    if count < 2:
        return
    # The surroundings reach the grid's border, and the structure itself is its largest piece.
    kept = border_of(parts) if sign > 0 else np.bincount(parts[wrong]).argmax()
    numbers, regions, flipped = parts[marks], ndimage.find_objects(parts), np.zeros_like(wrong)
    for number in np.setdiff1d(numbers, np.r_[0, kept, parts[opposed]]):
        island, own = parts[region := regions[number - 1]] == number, depths[numbers == number]
        middle = max(_MIDDLE * np.abs(contour.phi[region][island]).max(), _LEAST_DEPTH)
        if len(own) <= _MOST_IN_A_CLICK and own.max() >= middle:
            flipped[region] |= island
    if flipped.any():
        distance = np.abs(quick_distance((contour.phi < 0) ^ flipped, contour.grid))
        stale = flipped | ~wrong & (distance > np.abs(contour.phi) + 1)
        contour.phi[stale] = contour.psi[stale] = -sign * np.maximum(distance[stale], 0.5)
        contour.speed[stale] = 0


def _push_past(contour: Contour, positions: Array, signs: Array) -> set[int]:
    """Push past the worst disobeyed mark until all are obeyed. Return the signs of any scribbles that it took."""
    scribbles = set()
    for _ in range(_MOST_PUSHES):
        misses = np.nan_to_num(signs * sample(contour.phi[None], positions, np.nan)[0], nan=-1)
        if not len(misses) or misses.max() < 0:
            break
        worst = int(misses.argmax())
        position, sign = positions[:, worst], int(signs[worst])
        apart = np.linalg.norm((positions.T[signs == sign] - position) * contour.grid.voxel, axis=1)
        scribbled = np.count_nonzero(apart < _NEARBY) > _MOST_IN_A_CLICK
        _push(contour, position, float(misses[worst]), sign, *(_SCRIBBLE if scribbled else _CLICK))
        if scribbled:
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


def _push(contour: Contour, position: Array, depth: float, sign: int, push: float, spread: float) -> None:
    """Move the boundary near `position`, which is `depth` on the wrong side of it, in place. `sign` is 1 to include."""
    grid, width = contour.grid, spread * depth + _LEAST_WIDTH
    region = grid.region_around(grid.to_physical([position]), 2.5 * width / grid.voxel)
    part, centre = grid.cropped(region), position - [side.start for side in region]
    offsets = zip(np.indices(part.shape, sparse=True), centre, grid.voxel, strict=True)
    squares = as_float32(sum(as_float32((index - middle) * size) ** 2 for index, middle, size in offsets))
    before = contour.phi[region].copy()
    window = ((np.exp(squares / np.float32(-2 * width**2)) - 0.05) / 0.95).clip(0) * _facing(before, part, centre)
    shift = np.float32(sign * (push * depth + 0.1)) * window

    # The level set then resumes, held near the pushed contour.
    target, edges = before - shift, as_float32(contour.edges[region])
    speed, phi = _TRUST * (1 - window) * contour.speed[region], redistance(target, grid.voxel, 3)
    for _ in range(3):
        phi = descend(phi, speed, edges, target, grid.voxel, min(contour.beta, 1.0), _HOLD / (1 + depth / 2), 1.0, 3)
        phi = redistance(phi, grid.voxel, 2)
    phi = before + np.minimum(4 * window, 1) * (phi - before)
    if (miss := sign * float(sample(phi[None], centre[:, None])[0, 0])) > -0.25:
        phi -= as_float32(
            sign * (miss + 0.5) * (1 - squares / (2 * (1 + max(miss, 0) + grid.voxel.max())) ** 2).clip(0) ** 2
        )
    contour.phi[region] = phi
    contour.speed[region] *= 1 - window
    contour.psi[region] -= shift


def _facing(phi: Array, part: Grid, centre: Array) -> Array:
    """1 where the boundary faces the same way as at `centre`, and 0 on the far side of a thin structure."""
    gentle, axes = smooth(phi, 1 / part.voxel), np.flatnonzero(part.spanned)
    slopes = as_float32([np.gradient(gentle, float(part.voxel[axis]), axis=axis) for axis in axes])
    own = sample(slopes, centre[:, None])[:, 0]
    # Midway between two sides there is no normal, and both move.
    lengths = np.sqrt((slopes * slopes).sum(0)) * np.linalg.norm(own)
    return ((np.einsum("a,azyx->zyx", own, slopes) + 0.1) / (lengths + 0.1)).clip(0, 1)
