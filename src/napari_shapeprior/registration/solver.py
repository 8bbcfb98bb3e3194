"""The stages of a registration, from coarse to fine, on solver grids."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from .deformable import SOFT, STIFF, between, fit_field
from .features import EDGES, Picture
from .linear import fit_landmarks, fit_linear
from .mapping import Mapping
from .matching import Match, Residual
from .pyramid import Agreement, Level, pyramid
from .search import best_placements, rotations
from .tune import T


@dataclass(frozen=True, eq=False)
class Settings:
    model: str = "deformable"
    smoothness: float | None = None
    adaptive: bool = True
    raw: bool = False
    search: bool = True
    landmarks: Array | None = None
    max_steps: int | None = None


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
        self._levels, self._settings = pyramid(fixed, moving), settings
        self._agreements: dict[int, Agreement] = {}
        self.steps, self.settled = 0, False

    @property
    def agreement(self) -> float:
        """On the second and third levels: the coarsest agrees by chance, and the finest may be all noise."""
        judged = list(self._agreements.values())
        return float(np.mean([agreement.best for agreement in judged[1:3] or judged]))

    @property
    def overlap(self) -> float:
        """The share of the smaller image that the other covers."""
        level = self._levels[0]
        sizes = [np.prod((side.grid.spacing * side.grid.shape)[side.grid.spanned]) for side in (level.fixed, level.moving)]
        return min(1.0, float(self._agreements[0].overlap * max(1, sizes[0] / sizes[1])))

    def run(self, matrix: Array) -> Iterator[State]:
        levels, model = self._levels, self._settings.model
        linear = levels[: T.al] if model == "deformable" else levels
        share = 0.15 if model == "deformable" else 1
        mapping, stage = Mapping(self._start(matrix)), "rigid" if model == "rigid" else "affine"
        for number, level in enumerate(linear):
            self._judge(level, mapping)
            limit = T.ai if model == "deformable" else 20
            for step, (mapping, residual) in enumerate(self._fit_linear(level, mapping, model == "rigid", limit), 1):  # noqa: B020
                self.steps, self.settled = self.steps + 1, step < limit
                yield State(stage, share * (number + step / limit) / len(linear), mapping, residual)
        if model == "deformable":
            yield from self._deform(mapping, share)

    def _fit_linear(self, level: Level, start: Mapping, rigid: bool, steps: int) -> Iterator[tuple[Mapping, Residual]]:
        before = level.agreement(start)
        for mapping, residual in fit_linear(self._match(level, before, STIFF), start.matrix, rigid, steps):
            yield mapping, residual
        # With little to hold on to, a fit can slide off the image altogether.
        if self._settings.landmarks is None and level.agreement(mapping).score < 0.7 * before.score:
            yield start, residual

    def _deform(self, start: Mapping, done: float) -> Iterator[State]:
        """Unless told, fit both a stiff and a soft field on the coarse levels, and take one of them to the finest."""
        levels, settings = self._levels, self._settings
        fields = dict.fromkeys([settings.smoothness] if settings.smoothness else [STIFF, SOFT], start)
        # The finest level comes twice if it is the only one, so that there is something to choose by.
        order = levels * 2 if len(levels) < len(fields) else levels
        for number, level in enumerate(order):
            coarseness = min(len(order) - 1 - number, 2)
            if len(fields) > 1 and not coarseness:
                chosen = self._choose(level, fields)
                fields = {chosen: fields[chosen]}
            for turn, (smoothness, mapping) in enumerate(fields.items()):
                match = self._match(level, self._judge(level, mapping, turn == 0), smoothness)
                if turn == len(fields) - 1:
                    level.forget()
                limit = int(settings.max_steps or round(between((T.it0, T.it1, T.it2)[coarseness], smoothness)))
                for step, (fields[smoothness], residual) in enumerate(fit_field(match, mapping, smoothness, limit, coarseness), 1):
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
        if detail < 0.4 * edges:
            return STIFF
        return SOFT if level.misfit_ratio(fields[SOFT], fields[STIFF], agreement.detail < 0) < 0.7 else STIFF

    def _judge(self, level: Level, mapping: Mapping, record: bool = True) -> Agreement:
        """The agreement at a level before it is fitted, which overfitting therefore cannot flatter."""
        agreement = level.agreement(mapping)
        if record:
            self._agreements[self._levels.index(level)] = agreement
        return agreement

    def _match(self, level: Level, agreement: Agreement, smoothness: float) -> Match:
        """Weigh each feature by how well its kind agrees, so that the pair itself shows what contrast it has."""
        settings = self._settings
        if settings.raw:
            return Match(level, None, 1.0, settings.adaptive, settings.landmarks)
        merit = agreement.information[[0, 0, 0, 1]] ** T.rp * [between(ends, smoothness) for ends in (T.wd, T.ww, T.wb, T.gw)]
        merit[merit < T.drop * merit.max()] = 0
        scales = np.sqrt(merit / merit.sum())
        scales[:EDGES] *= -1 if agreement.detail < 0 else 1
        return Match(level, scales, (agreement.best + 1e-3) ** T.rq, settings.adaptive, settings.landmarks)

    def _start(self, matrix: Array) -> Array:
        level = self._levels[0]
        if self._settings.landmarks is not None:
            return fit_landmarks(matrix, self._settings.landmarks, level.fixed.grid)
        if not self._settings.search:
            return matrix
        candidates = [matrix, *best_placements(level.fixed, level.moving, matrix[:3, :3] @ rotations(level.fixed.grid), 3)]
        scores = []
        for number, candidate in enumerate(candidates):
            mapping, _ = deque(self._fit_linear(level, Mapping(candidate), True, 5), 1)[0]
            candidates[number] = mapping.matrix
            # The given placement stays unless another is clearly better.
            scores.append(level.agreement(mapping).score * (1 if number else 1.2))
        return candidates[np.argmax(scores)]
