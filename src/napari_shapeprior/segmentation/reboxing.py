"""Telling from the image when a structure does not fill its box: the box is loose, or the image's edge cuts it."""

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid, homogeneous, map_points
from ..model.layout import scale_of
from .canvas import Canvas
from .cues import Seeds
from .dictionary import Dictionary
from .placement import Placement, box_oddness, filling, surroundings
from .pose_search import deviations_of
from .rim import THICKNESS, Rim, best_aligned

_SHRINKS = 0.86, 0.73, 0.62
_LOOSE = 0.92  # a structure that is smaller, beside its box, does not fill it
_AT_EDGE = 0.06  # of the box's side
_CUT = 1.12  # times the length that is in view
_CUT_TIE = 1.0  # part of an outline holds a pose poorly, and would let the rest swing into view
_SHRINKING, _CONTINUING = 0.08, 0.035  # the costs of another box than the drawn one, in alignment
_SIZE_WEIGHT, _OTHER_SCALE = 0.015, 0.01  # of the log likelihood of a size; and its floor, for images at another scale
_POINTS = 250


def _best_near(rim: Rim, dictionary: Dictionary, box: Grid, slack: Array) -> tuple[float, Grid]:
    """The best alignment, and the box that it fills. `slack` widens the search along each of the box's axes."""
    anchor, slack = filling(dictionary, box).anchor, np.abs(box.direction) @ slack
    deviations = deviations_of(dictionary) * (1 + slack[:, None] * np.c_[1.5 * np.eye(3), np.full(3, 3)])
    motion, score = best_aligned(rim.near(anchor), deviations)
    moved, middle = box.inverse @ np.linalg.solve(anchor, motion @ anchor) @ box.affine, box.to_index(box.centre)
    return score, _stretched(box, moved.diagonal()[:3], map_points(moved, middle) - middle)


def _stretched(box: Grid, factors: Array, shift: Array | float = 0.0) -> Grid:
    """About its centre, which then moves by `shift` voxels."""
    middle = (np.array(box.shape) - 1) / 2
    factors = np.where(box.spanned, factors, 1)
    return Grid(box.shape, box.affine @ homogeneous(factors, (1 - factors) * middle + shift * box.spanned), box.unit)


def _uncut(dictionary: Dictionary, box: Grid, image: Grid) -> Grid | None:
    """The box continued past the image's edges until it has the examples' proportions, if it reaches any."""
    ends, sides = image.to_index(box.corners), box.spacing * box.shape
    reach = 1 + _AT_EDGE * sides / image.spacing
    before, after = box.spanned & [ends.min(0) < reach, ends.max(0) > np.subtract(image.shape, 1) - reach]
    low, high = dictionary.extent(box.direction)
    shares, whole = sides / np.maximum(high - low, dictionary.frame.finest), box.spanned & ~before & ~after
    factors = (np.exp(np.log(shares[whole]).mean()) if whole.any() else 1) / shares
    if not (cut := (before | after) & (factors > _CUT)).any():
        return None
    factors = np.where(cut, factors, 1)
    return _stretched(box, factors, (factors - 1) * box.shape * (1.0 * after - before) / 2)


def _cut(dictionary: Dictionary, whole: Grid) -> Placement:
    """With no box, whose sides would hold the shape in view. Its deepest point tells it from its neighbours."""
    anchor, deepest = filling(dictionary, whole).anchor, dictionary.frame.to_physical(np.argwhere(dictionary.core(1)))
    return Placement(anchor, cue=Seeds.among(map_points(np.linalg.inv(anchor), deepest)), tie=_CUT_TIE)


def reboxed(canvas: Canvas, dictionary: Dictionary, drawn: Placement, shrinking: bool) -> Placement:
    """The `drawn` placement, unless the image's edges clearly speak for a cut structure, or for `shrinking` the box."""
    if (box := drawn.box) is None:
        return drawn

    def plausibility(one: Grid) -> float:
        return float(_SIZE_WEIGHT * np.log(np.exp(-box_oddness(dictionary, one) / 2) + _OTHER_SCALE))

    # Something within the structure may have edges as clear, so only sizes more like the examples' are tried.
    rivals = [(_stretched(box, np.full(3, shrink)), np.full(3, 1 - shrink)) for shrink in _SHRINKS if shrinking]
    rivals = [one for one in rivals if box_oddness(dictionary, one[0]) < box_oddness(dictionary, box) + 1]
    if whole := _uncut(dictionary, box, canvas.grid):
        rivals.append((whole, 1 - box.spacing / whole.spacing))
    if not rivals:
        return drawn
    around = surroundings(canvas, dictionary, drawn, 0.2)
    spacing = dictionary.thickness / scale_of(drawn.anchor, around) / THICKNESS
    rim = Rim(canvas.picture(around, around.coarsened(spacing)), dictionary, _POINTS)
    merits = []
    for start, slack in (box, np.zeros(3)), *rivals:
        score, found = _best_near(rim, dictionary, start, slack)
        if start is whole:
            merits.append((score + plausibility(found) - _CONTINUING, _cut(dictionary, found)))
        elif shrinking and found.voxel_content < _LOOSE ** box.spanned.sum() * box.voxel_content:
            merits.append((score + plausibility(found) - _SHRINKING, filling(dictionary, found)))
        else:
            merits.append((score + plausibility(box), drawn))
    return max(merits, key=lambda pair: pair[0])[1]
