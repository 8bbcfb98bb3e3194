"""Telling from the image how a structure lies in its box: turned, resized, off centre, or cut by the image's edge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product

import numpy as np

from ..kernels.jit import Array
from ..model.errors import BlankError
from ..model.grid import Grid, map_points, poses_of
from ..model.layout import scale_of
from .canvas import Canvas
from .cues import Seeds
from .dictionary import Dictionary
from .placement import UPRIGHT, Placement, box_oddness, filling, pose_filling, surroundings, turned_back
from .pose import unevenness
from .pose_search import deviations_of
from .rim import THICKNESS, Rim, best_aligned
from .turns import Turns

_SHRINKS = 0.86, 0.73, 0.62
_LOOSE = 0.92  # a structure that is smaller, beside its box, does not fill it
_AT_EDGE = 0.06  # of the box's side
_CUT = 1.12  # times the length that is in view
_CUT_TIE = 1.0  # part of an outline holds a pose poorly, and would let the rest swing into view
_SHRINKING, _CONTINUING = 0.08, 0.035  # the costs of another box than the drawn one, in alignment
_SIZE_WEIGHT, _OTHER_SCALE = 0.015, 0.01  # of the log likelihood of a size; and its floor, for images at another scale
_TYPICAL_STRETCH, _MOST_ODDNESS = 0.1, 12.0  # of the proportions; and the squared deviations that count
# How a box may have to change, as shares of its sides: its centre, all its sides, or one; and the cost.
_SHIFTS, _TIGHT, _ONE_SIDE = (0, -0.08, 0.08, -0.16, 0.16), (0.14, 0.28, 0.45), (-0.2, -0.3, -0.4)
_REDRAWING = 0.1
# More, times the drawn box's merit: a cell may have clearer edges than its nucleus, and a dark band than its organ.
_GROWING, _CUTTING = 1.0, 0.3
_REDRAWN = 2  # the most that are refined
_SHRUNK_TURNS = 3
_POINTS = 250


def _stretched_affine(box: Grid, factors: Array | float, shift: Array | float) -> Array:
    """About its centre, which then moves by `shift` voxels. Both may be stacks (n, 3)."""
    middle, factors = (np.array(box.shape) - 1) / 2, np.where(box.spanned, factors, 1)
    return box.affine @ poses_of(UPRIGHT * factors[..., None], (1 - factors) * middle + shift * box.spanned)


def _stretched(box: Grid, factors: Array | float, shift: Array | float = 0.0) -> Grid:
    return replace(box, affine=_stretched_affine(box, factors, shift))


@cache
def _slips(spanned: tuple[bool, ...]) -> tuple[Array, Array]:
    """Factors (n, 3) for a box's sides, and shifts of its centre as shares of them. The first changes nothing."""
    axes = np.eye(3)[list(spanned)]
    slips = [(np.zeros(3), shift @ axes) for shift in np.array(list(product(_SHIFTS, repeat=len(axes))))]
    slips += [(more * axes.sum(0), np.zeros(3)) for more in _TIGHT]
    slips += [(more * axis, end * more * axis) for axis, end, more in product(axes, (-0.5, 0.5), _ONE_SIDE)]
    changes, shifts = np.swapaxes(slips, 0, 1)
    return 1 + changes, shifts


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


@dataclass(frozen=True, eq=False)
class _Boxing:
    """Ways to fill or not to fill a drawn `box`, each with its merit."""

    canvas: Canvas
    dictionary: Dictionary
    box: Grid

    @cached_property
    def _rim(self) -> Rim:
        drawn = filling(self.dictionary, self.box)
        around = surroundings(self.canvas, self.dictionary, drawn, 0.2)
        spacing = self.dictionary.thickness / scale_of(drawn.anchor, around) / THICKNESS
        return Rim(self.canvas.picture(around, around.coarsened(spacing)), self.dictionary, _POINTS)

    @cached_property
    def _whole(self) -> Grid | None:
        return _uncut(self.dictionary, self.box, self.canvas.grid)

    def _plausibility(self, box: Grid) -> float:
        return float(_SIZE_WEIGHT * np.log(np.exp(-box_oddness(self.dictionary, box) / 2) + _OTHER_SCALE))

    def _best_near(self, box: Grid, turn: Array, slack: Array) -> tuple[float, Grid]:
        """The best alignment, and the box that it fills. `slack` widens the search along each of the box's axes."""
        anchor, slack = pose_filling(self.dictionary, box, turn), np.abs(turn.T @ box.direction) @ slack
        deviations = deviations_of(self.dictionary) * (1 + slack[:, None] * np.c_[1.5 * np.eye(3), np.full(3, 3)])
        motion, score = best_aligned(self._rim.near(anchor), deviations)
        moved, middle = box.inverse @ np.linalg.solve(anchor, motion @ anchor) @ box.affine, box.to_index(box.centre)
        return score, _stretched(box, moved.diagonal()[:3], map_points(moved, middle) - middle)

    def filled(self, turn: Array = UPRIGHT, shrink: float | None = None) -> tuple[float, Placement]:
        """With a `shrink` of up to 1, the search starts from so much of the box, and may end on a smaller one."""
        box, share = self.box, np.full(3, shrink or 1.0)
        score, found = self._best_near(_stretched(box, share), turn, 1 - share)
        if shrink and found.voxel_content < _LOOSE ** box.spanned.sum() * box.voxel_content:
            score, box = score - _SHRINKING, found
        return score + self._plausibility(turned_back(box, turn)), filling(self.dictionary, box, turn)

    @cached_property
    def shrinks(self) -> list[float]:
        """Something within the structure may have edges as clear, so only sizes more like the examples' are tried."""
        oddest = box_oddness(self.dictionary, self.box) + 1
        return [one for one in _SHRINKS if box_oddness(self.dictionary, _stretched(self.box, one)) < oddest]

    def turned(self, turns: Turns, shrinks: Sequence[float] = ()) -> Iterator[tuple[float, Placement]]:
        """In the box as it is, and at the `shrinks`. A turn costs more if the shape must be distorted to fill it."""
        poses = pose_filling(self.dictionary, self.box, turns.matrices)
        oddness = unevenness(poses, self.box) ** 2 / (self.dictionary.stretch**2 + _TYPICAL_STRETCH**2)
        distortion = _SIZE_WEIGHT * np.minimum(oddness, _MOST_ODDNESS)
        # The image's edge also explains why the upright shape does not suit the box.
        distortion[1:] -= 0 if self._whole else distortion[0]
        turns, leading = replace(turns, costs=np.r_[0, (turns.costs + distortion)[1:]]), -np.inf
        for shrink in None, *shrinks:
            rough = self._rim.at(poses @ self.box.affine @ _stretched(self.box, shrink or 1).inverse)
            rough[0] = max(rough[0], leading)
            leading = (rough - turns.costs).max()
            for number in turns.promising(rough)[: _SHRUNK_TURNS if shrink else None]:
                merit, placement = self.filled(turns.matrices[number], shrink)
                yield merit - turns.costs[number], placement

    def redrawn(self, drawn: float) -> Iterator[tuple[float, Placement]]:
        """A hasty box may be off centre, too tight, or far too wide on one side. `drawn` is its merit as it is."""
        box, (factors, shifts) = self.box, _slips(tuple(self.box.spanned))
        affines = _stretched_affine(box, factors, shifts * box.shape)
        sizes, kinds = np.unique(factors.prod(1) ** (1 / box.spanned.sum()), return_inverse=True)
        costs = max(drawn, 0) * (_GROWING * (sizes > 1) + _CUTTING * (sizes < 1))
        costs = (costs - [self._plausibility(_stretched(box, size)) for size in sizes])[kinds]
        costs[1:] += _REDRAWING
        rough = self._rim.at(pose_filling(self.dictionary, box) @ box.affine @ np.linalg.inv(affines)) - costs
        for number in 1 + np.argsort(-rough[1:], kind="stable")[:_REDRAWN]:
            if rough[number] > rough[0]:
                score, found = self._best_near(replace(box, affine=affines[number]), UPRIGHT, np.zeros(3))
                yield score - costs[number], filling(self.dictionary, found)

    def continued(self) -> Iterator[tuple[float, Placement]]:
        if whole := self._whole:
            score, found = self._best_near(whole, UPRIGHT, 1 - self.box.spacing / whole.spacing)
            yield score + self._plausibility(found) - _CONTINUING, _cut(self.dictionary, found)


def reboxed(canvas: Canvas, dictionary: Dictionary, drawn: Placement, turns: Turns | None) -> Placement:
    """The `drawn` placement, unless the image's edges clearly speak for a cut structure.

    With `turns`, they may also speak for one of those, or for a box that was drawn amiss.
    """
    if drawn.box is None:
        return drawn
    boxing = _Boxing(canvas, dictionary, drawn.box)
    rivals = list(boxing.continued())
    if turns is None:
        return _best(boxing.filled(), *rivals) if rivals else drawn
    own = boxing.filled(shrink=1)
    rivals += [boxing.filled(shrink=shrink) for shrink in boxing.shrinks]
    return _best(own, *rivals, *boxing.turned(turns, boxing.shrinks[:2]), *boxing.redrawn(own[0]))


def or_turned(canvas: Canvas, dictionary: Dictionary, painted: Placement, turns: Turns) -> Placement:
    """A starting mask may be a mere blob, so it is the image that says which way the structure lies in its box."""
    if painted.start is None:
        return painted
    boxing = _Boxing(canvas, dictionary, painted.start[1])
    try:
        rivals = list(boxing.turned(turns))
    except BlankError:
        return painted
    return replace(painted, anchor=_best(boxing.filled(), *rivals).anchor) if rivals else painted


def _best(*merits: tuple[float, Placement]) -> Placement:
    return max(merits, key=lambda pair: pair[0])[1]
