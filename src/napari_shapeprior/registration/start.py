"""Choosing where a registration starts: the given placement, unless a search finds a clearly better one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.grid import Grid, map_points
from ..model.layout import scale_of
from .landmarks import fit_landmarks, misses
from .mapping import Mapping
from .parts import joining, shared
from .pyramid import Agreement, Level
from .search import best_shifts, best_spins, orientations, resizings, rotations, rotations_between

OTHER_SCALE = 1.22  # a smaller difference in size is within reach of an affine fit, on the same levels
_NEAR_SCALES = 0.72, 0.83, 1.2, 1.39
_SCALE_STEP, _SCALE_STEPS = 1.2, {2: 6, 3: 2}  # either way, in a plane and in a volume
_NEAR = 0.03  # of the image's diagonal; placements that differ less end in the same fit
_ALLOWED = 0.15  # of the diagonal: how much more than their own fit another placement may miss the landmarks
_RUNNER_UP = 0.75  # of the best correlation, for a placement to be tried
_CLEARLY = 1.2  # times the score of the given placement, for another to replace it
_TURNED = 0.75  # counts against a turn: noise alone favours one rotation of a round object
_IN_REACH = 0.5  # of the best score on the coarsest level, for a placement to be judged on the next
_ROUND, _DISTINCT, _OBVIOUS = 1.3, 2.0, 2.5  # leads of the best rotation; a round outline fits at any
_BEYOND_CHANCE, _CONVINCING = 3.5, 0.33  # after a trial fit: the evidence for its size, and the agreement for its turn
_JOINED, _SURE = 0.85, 0.45  # of the overlap that two masks can have; and an agreement that overrules them
_FEW, _MANY = 3, 6  # placements that go on to the next test
_OUTRIGHT = 2.0  # times the score; among so many placements, chance alone finds a somewhat better one


class _Option(NamedTuple):
    matrix: Array
    favour: float = 1.0  # multiplies its score


@dataclass(frozen=True, eq=False)
class Starts:
    """`trial` is a brief fit at a level: from a matrix, with the proportions of another at rest, and rigid or not."""

    levels: list[Level]
    rigid: bool
    trial: Callable[[Level, Array, Array, bool], Array]

    @property
    def _grid(self) -> Grid:
        return self.levels[0].fixed.grid

    def searched(self, given: Array) -> Array:
        """Wide searches are slow and find chance fits, so they are only for what a narrow one leaves in doubt."""
        (options, peak, lead), is_volume = self._narrow(given), self._grid.spanned.all()
        finalists = self._finalists(options) if len(options) > 1 else options
        if lead > _OBVIOUS:
            return finalists[0].matrix
        # On the coarsest level, a round outline fits about as well turned as not.
        tried = [(one, *self._tried(self.levels[:2], one.matrix)) for one in finalists]
        (start, _), fit, ours = max(tried, key=lambda one: one[0].favour * one[2].score)
        rivals: list[_Option] = []
        # An outline that lies the wrong way round also fits better than by chance.
        unsure, level = lead < _DISTINCT and ours.best < _CONVINCING, self.levels[:2][-1]
        if (unsure and not is_volume) or level.evidence(Mapping(fit)) < _BEYOND_CHANCE:
            rivals += self._between_turns(given, peak)
            rivals += [] if self.rigid else map(_Option, self._resized(given))
        if unsure and is_volume:
            rivals += self._any_way_round(given, peak)
        if is_volume and lead < _ROUND:
            rivals += map(_Option, best_spins(self.levels[0].fixed, self.levels[0].moving, start, _FEW))
        merits = [(_OUTRIGHT * ours.score, start)]
        for rival in rivals:
            other, its = self._tried_at_its_scale(rival.matrix)
            merits.append((rival.favour * its.score, other))
        return max(merits, key=lambda pair: pair[0])[1]

    def within_masks(self, given: Array) -> Array:
        """Masks of one part in each image show where it is and how large, if the search does not join them.

        A search among so few voxels finds chance fits, so to overrule the masks it must be sure.
        """
        level, start = self.levels[:3][-1], self.searched(given)
        joined = joining(level, given, self.rigid)
        if shared(level, start) > _JOINED * shared(level, joined):
            return start
        ours, its = (self._tried_at_its_scale(one)[1] for one in (joined, start))
        return start if its.best > _SURE and its.score > _OUTRIGHT * ours.score else joined

    def at_landmarks(self, given: Array, landmarks: Array, search: bool) -> Array:
        """Where the pairs lead, unless the images agree clearly better in another place that the pairs allow.

        A few clicks, close together or a little off, say little about the rotation. And the size that they suggest
        may be that of something that grew.
        """
        start, resized = (fit_landmarks(given, landmarks, self._grid, one) for one in (False, not self.rigid))
        rivals = [self.searched(given) if search else given]
        if not 1 / OTHER_SCALE < scale_of(resized, self._grid) / scale_of(start, self._grid) < OTHER_SCALE:
            rivals.append(resized)
        merits = [(_CLEARLY * self._tried_at_its_scale(start)[1].score, start)]
        for rival in rivals:
            fit, its = self._tried_at_its_scale(rival)
            if (misses(fit, landmarks) - misses(start, landmarks)).mean() < _ALLOWED * _diagonal(fit, self._grid):
                merits.append((its.score, rival))
        return max(merits, key=lambda pair: pair[0])[1]

    def _narrow(self, given: Array) -> tuple[list[_Option], float, float]:
        """`given`, and the best of its rotations and changes of size that lie elsewhere.

        Also the best rotation's correlation, and its lead over the median one.
        """
        level, grid = self.levels[0], self._grid
        turns = rotations(grid)
        changes = turns if self.rigid else np.r_[turns, resizings(grid, _NEAR_SCALES)]
        scores, matrices = best_shifts(level.fixed, level.moving, given[:3, :3] @ changes)
        others = [
            _Option(matrices[number], _TURNED if 0 < number < len(turns) else 1)
            for number in _leaders(scores, _FEW)
            if _differ(matrices[number], given, grid)
        ]
        # Even a slight shift can put a sharp outline or a fine texture out of a brief fit's reach.
        upright = [given]
        if not _differ(shifted := matrices[0], given, grid) and (
            others or level.agreement(Mapping(shifted)).score > _CLEARLY * level.agreement(Mapping(given)).score
        ):
            upright.append(shifted)
        peak, median = float(scores[: len(turns)].max()), float(np.median(scores[: len(turns)]))
        return [_Option(one, _CLEARLY) for one in upright] + others, peak, peak / (median + 1e-9)

    def _finalists(self, options: list[_Option]) -> list[_Option]:
        """The distinct good ones after a rigid fit on the coarsest level, the best first."""
        level = self.levels[0]
        fits = [_Option(self.trial(level, matrix, matrix, True), favour) for matrix, favour in options]
        scores = np.array([favour * level.agreement(Mapping(matrix)).score for matrix, favour in fits])
        finalists: list[_Option] = []
        for number in _leaders(scores, len(fits), _IN_REACH):
            if all(_differ(fits[number].matrix, one.matrix, self._grid) for one in finalists):
                finalists.append(fits[number])
        return finalists

    def _shifted(self, linear_parts: Array) -> tuple[Array, Array]:
        level = self.levels[:3][-1]  # fine enough for the smaller image at any of the scales
        return best_shifts(level.fixed, level.moving, linear_parts)

    def _between_turns(self, given: Array, peak: float) -> list[_Option]:
        """The best of the rotations between those tried, if it beats their correlation `peak`."""
        scores, matrices = self._shifted(given[:3, :3] @ rotations_between(self._grid))
        return [_Option(matrices[scores.argmax()])] if scores.max() > peak else []

    def _resized(self, given: Array) -> Array:
        """The best placements over all rotations at all scales."""
        steps, turns = _SCALE_STEPS[int(self._grid.spanned.sum())], given[:3, :3] @ rotations(self._grid)
        scalings = resizings(self._grid, _SCALE_STEP ** np.arange(-steps, steps + 1))
        found = run_each(lambda scaling: self._shifted(turns @ scaling), scalings)
        scores, matrices = map(np.concatenate, zip(*found, strict=True))
        return matrices[_leaders(scores, _MANY)]

    def _any_way_round(self, given: Array, peak: float) -> list[_Option]:
        """Placements near a volume's coarse orientations that beat the correlation `peak`, favoured by how much."""
        scores, matrices = self._shifted(given[:3, :3] @ orientations(self._grid))
        if scores.max() <= peak:
            return []
        coarse = matrices[_leaders(scores, _MANY, 0), :3, :3]
        scores, matrices = self._shifted(np.concatenate(coarse[:, None] @ rotations(self._grid)))
        return [_Option(matrices[number], scores[number] / (peak + 1e-9)) for number in _leaders(scores, _FEW)]

    def _tried(self, levels: list[Level], start: Array) -> tuple[Array, Agreement]:
        matrix = start
        for level in levels:
            matrix = self.trial(level, matrix, start, self.rigid)
        return matrix, levels[-1].agreement(Mapping(matrix))

    def _tried_at_its_scale(self, start: Array) -> tuple[Array, Agreement]:
        """Whatever the scale, the fit is judged on the same fixed voxels."""
        moving, scale = self.levels[:4][-1].moving, scale_of(start, self._grid)
        levels = [
            Level(level.fixed, moving.resized(moving.grid.coarsened(level.fixed.grid.finest * scale)))
            for level in self.levels[:2]
        ]
        return self._tried(levels, start)


def _leaders(scores: Array, count: int, share: float = _RUNNER_UP) -> Array:
    """The indices of the `count` highest scores, from the top, that reach this `share` of the first."""
    ranked = np.argsort(-scores, kind="stable")[:count]
    return ranked[scores[ranked] >= share * scores.max()]


def _differ(one: Array, other: Array, grid: Grid) -> bool:
    return bool(np.abs(map_points(one - other, grid.corners)).max() > _NEAR * _diagonal(one, grid))


def _diagonal(matrix: Array, grid: Grid) -> float:
    """The length of the grid's diagonal, once it is carried by `matrix`."""
    return float(np.linalg.norm(grid.corners[0] - grid.corners[-1])) * scale_of(matrix, grid)
