"""The stages of a registration, from coarse to fine, on solver grids."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from ..model.layout import scale_of
from .deformable import fit_field
from .features import Feature, Picture
from .landmarks import check_order
from .linear import fit_linear
from .mapping import Mapping
from .matching import Match, Residual
from .pyramid import CHANCE, Agreement, Level, pyramid
from .schedule import SOFT, STIFF, feature_weights, stepping
from .settings import Settings
from .start import OTHER_SCALE, Starts

_LINEAR_LEVELS = 2  # before a deformable stage; on its own, a linear fit uses every level
_TRIAL_STEPS = 5
_DROWNED = 0.25  # of the agreement on the level before; a level with less is noise, which would spoil a linear fit
_SAME_CONTRAST = 0.4  # the least information in detail, for each unit in edges
_EARNED = 0.7  # the largest share of the stiff field's misfit that the soft one may leave


@dataclass(frozen=True, eq=False)
class State:
    stage: str
    progress: float
    mapping: Mapping
    residual: Residual
    smoothness: float | None = None


class Solver:
    """After `run`, the attributes describe the result."""

    def __init__(self, fixed: Picture, moving: Picture, settings: Settings) -> None:
        self._pictures, self._settings = (fixed, moving), settings
        self._levels, self._scale = pyramid(fixed, moving), 1.0
        self._agreements: dict[int, Agreement] = {}
        self.steps, self.settled = 0, False

    @property
    def has_landmarks(self) -> bool:
        return self._settings.landmarks is not None

    @property
    def agreement(self) -> float:
        """On the second and third levels: the coarsest agrees by chance, and the finest may be all noise."""
        judged = list(self._agreements.values())
        return float(np.mean([agreement.best for agreement in judged[1:3] or judged]))

    @property
    def evidence(self) -> float:
        """That the images show the same thing. It is of the linear fit, because a field makes any two look alike."""
        levels, linear = self._levels[:_LINEAR_LEVELS], self._linear
        if self.has_landmarks:  # they draw it away from where the images agree best
            linear = Mapping(self._try(levels[-1], linear.matrix, linear.matrix, self._settings.model == "rigid"))
        return float(np.mean([level.evidence(linear) for level in levels]))

    @property
    def overlap(self) -> float:
        """The share of the smaller image that the other covers."""
        level = self._levels[0]
        sides = (level.fixed.grid, 1.0), (level.moving.grid, self._scale)
        fixed, moving = (float(np.prod((grid.spacing * grid.shape / size)[grid.spanned])) for grid, size in sides)
        return min(1.0, float(self._agreements[0].overlap * max(1, fixed / moving)))

    def run(self, matrix: Array) -> Iterator[State]:
        rest = self._start(matrix)
        levels, model = self._levels, self._settings.model
        linear = levels[: _LINEAR_LEVELS * bool(self._settings.linear_steps)] if model == "deformable" else levels
        share = 0.15 if model == "deformable" else 1
        mapping, stage = Mapping(rest), "rigid" if model == "rigid" else "affine"
        for number, level in enumerate(linear):
            agreement = self._judge(level, mapping)
            if model != "deformable" and number and agreement.best < _DROWNED * self._agreements[number - 1].best:
                break
            limit = self._settings.linear_steps if model == "deformable" else round(self._settings.max_steps or 20)
            fits = self._fit_linear(level, mapping, rest, self._settings, limit)
            for step, (mapping, residual) in enumerate(fits, 1):
                self.steps, self.settled = self.steps + 1, step < limit
                yield State(stage, share * (number + step / limit) / len(linear), mapping, residual)
        self._linear = mapping
        if model == "deformable":
            yield from self._deform(mapping, share)

    def _fit_linear(
        self, level: Level, start: Mapping, rest: Array, settings: Settings, steps: int
    ) -> Iterator[tuple[Mapping, Residual]]:
        before = level.agreement(start)
        match = self._match(level, start, before, feature_weights(STIFF, before, level.solid), settings)
        for mapping, residual in fit_linear(match, start.matrix, rest, settings.model == "rigid", steps):
            yield mapping, residual
        # With little to hold on to, a fit can slide off the image altogether.
        if settings.landmarks is None and level.agreement(mapping).score < 0.7 * before.score:
            yield start, residual

    def _deform(self, start: Mapping, done: float) -> Iterator[State]:
        """Unless told, fit both a stiff and a soft field on the coarse levels, and take one of them to the finest."""
        levels, settings = self._levels, self._settings
        fields = dict.fromkeys([settings.smoothness] if settings.smoothness else [STIFF, SOFT], start)
        # The finest level comes twice if it is the only one, so that there is something to choose by.
        order = levels * 2 if len(levels) < len(fields) else levels
        for number, level in enumerate(order):
            coarseness = len(order) - 1 - number
            if len(fields) > 1 and not coarseness:
                chosen = self._choose(level, fields)
                fields = {chosen: fields[chosen]}
            for turn, (smoothness, mapping) in enumerate(fields.items()):
                if number == 0 and coarseness > 1 and smoothness >= STIFF:
                    continue  # on so few voxels, a stiff field adds nothing to the affine fit
                agreement = self._judge(level, mapping, turn == 0)
                weights = settings.features or feature_weights(smoothness, agreement, level.solid)
                match = self._match(level, mapping, agreement, weights, settings, turn == len(fields) - 1)
                rule = stepping(smoothness, coarseness, level.solid)
                limit = round(settings.max_steps or rule.steps)
                for step, (fields[smoothness], residual) in enumerate(fit_field(match, mapping, rule, limit), 1):
                    self.steps, self.settled = self.steps + 1, step < limit
                    progress = (number + (turn + step / limit) / len(fields)) / len(order)
                    yield State("deformable", done + (1 - done) * progress**2, fields[smoothness], residual, smoothness)
                del match

    def _choose(self, level: Level, fields: dict[float, Mapping]) -> float:
        """The soft field must earn its freedom: where the two disagree, it must explain much more of the brightness.

        Squeezing something that only one image has explains little. Across contrasts, brightness proves nothing.
        """
        agreement = level.agreement(fields[STIFF])
        detail, edges = agreement.information
        if detail < _SAME_CONTRAST * edges:
            return STIFF
        return SOFT if level.misfit_ratio(fields[SOFT], fields[STIFF], self._inverted(agreement)) < _EARNED else STIFF

    def _judge(self, level: Level, mapping: Mapping, record: bool = True) -> Agreement:
        """The agreement at a level before it is fitted, which overfitting therefore cannot flatter."""
        agreement = level.agreement(mapping)
        if record:
            self._agreements[self._levels.index(level)] = agreement
        return agreement

    def _inverted(self, agreement: Agreement) -> bool:
        """Whether dark matches bright. Where detail agrees no more than by chance, the coarser levels know better."""
        latest_first = agreement, *reversed(self._agreements.values())
        return next((one for one in latest_first if abs(one.detail) > CHANCE), latest_first[-1]).detail < 0

    def _match(
        self,
        level: Level,
        mapping: Mapping,
        agreement: Agreement,
        weights: dict[Feature, float],
        settings: Settings,
        last_use: bool = False,
    ) -> Match:
        if settings.raw:
            return Match(level, (level.fixed.grey[None], level.moving.grey[None]), 1, settings)
        features = level.stacked(weights, mapping, self._inverted(agreement), last_use)
        return Match(level, features, agreement.best + 1e-3, settings)

    def _try(self, level: Level, matrix: Array, rest: Array, rigid: bool) -> Array:
        fits = self._fit_linear(level, Mapping(matrix), rest, Settings("rigid" if rigid else "affine"), _TRIAL_STEPS)
        return deque(fits, 1)[0][0].matrix

    def _start(self, matrix: Array) -> Array:
        """Where the linear fit begins. The levels are made for the scale that it implies."""
        self._rescale(matrix)
        starts = Starts(self._levels, self._settings.model == "rigid", self._try)
        if self._settings.landmarks is not None:
            check_order(matrix, self._settings.landmarks, self._levels[0].fixed.grid)
            matrix = starts.at_landmarks(matrix, self._settings.landmarks, self._settings.search)
        elif self._settings.search:
            matrix = starts.within_masks(matrix) if self._settings.parts else starts.searched(matrix)
        self._rescale(matrix)
        del self._pictures
        return matrix

    def _rescale(self, matrix: Array) -> None:
        scale = scale_of(matrix, self._pictures[0].grid)
        if max(scale / self._scale, self._scale / scale) > OTHER_SCALE:
            self._levels, self._scale = pyramid(*self._pictures, scale), scale
