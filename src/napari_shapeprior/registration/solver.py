"""The stages of a registration, from coarse to fine, on solver grids."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from .deformable import SOFT, STIFF, between, fit_field
from .features import Picture
from .linear import fit_landmarks, fit_linear
from .mapping import Mapping
from .matching import Match, Residual
from .pyramid import Level, pyramid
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


def _information(correlations: Array) -> Array:
    return (correlations**2 + 1e-4) / (1.02 - correlations**2)


class Solver:
    def __init__(self, fixed: Picture, moving: Picture, settings: Settings) -> None:
        self._levels, self._settings = pyramid(fixed, moving), settings
        self.agreement, self.overlap, self.steps, self.settled = 0.0, 0.0, 0, False

    def _match(self, level: Level, correlations: Array, smoothness: float) -> Match:
        """Weigh each feature by how well its kind agrees, so that the pair itself shows what contrast it has."""
        settings = self._settings
        if settings.raw:
            return Match(level, None, 1.0, settings.adaptive, settings.landmarks)
        merit = _information(correlations)[[0, 0, 0, 1]] ** T.rp * [between(ends, smoothness) for ends in (T.wd, T.ww, T.wb, T.gw)]
        merit[merit < T.drop * merit.max()] = 0
        scales = np.sqrt(merit / merit.sum()) * np.where(correlations < 0, -1, 1)[[0, 0, 0, 1]]
        return Match(level, scales, float(np.abs(correlations).max() + 1e-3) ** T.rq, settings.adaptive, settings.landmarks)

    def _start(self, matrix: Array) -> Array:
        level = self._levels[0]
        if self._settings.landmarks is not None:
            return fit_landmarks(matrix, self._settings.landmarks, level.fixed.grid)
        if not self._settings.search:
            return matrix
        candidates = [matrix, *best_placements(level.fixed, level.moving, matrix[:3, :3] @ rotations(level.fixed.grid), 3)]
        scores = []
        for number, candidate in enumerate(candidates):
            match = self._match(level, level.agreement(Mapping(candidate))[0], STIFF)
            mapping, _ = deque(fit_linear(match, candidate, True, 5), 1)[0]
            correlations, overlap = level.agreement(mapping)
            candidates[number] = mapping.matrix
            scores.append(np.log1p(_information(correlations)).sum() * overlap * (1 if number else 1.2))
        return candidates[np.argmax(scores)]

    def run(self, matrix: Array) -> Iterator[State]:
        levels, settings = self._levels, self._settings
        mapping = Mapping(self._start(matrix))
        for level in levels[: T.al]:
            match = self._match(level, level.agreement(mapping)[0], STIFF)
            for mapping, residual in fit_linear(match, mapping.matrix, False, T.ai):
                yield State("affine", 0, mapping, residual)
        fields = dict.fromkeys([settings.smoothness] if settings.smoothness else [STIFF, SOFT], mapping)
        T.log = []
        for number, level in enumerate(levels):
            k = min(len(levels) - 1 - number, 2)
            T.log.append([level.agreement(m, r)[0] for m, r in zip(fields.values(), list(fields.values())[::-1])] if len(fields)>1 else [])
            for s in fields:
                correlations = level.agreement(fields[s])[0]
                match = self._match(level, correlations, s)
                for fields[s], residual in fit_field(match, fields[s], s, round(between((T.it0, T.it1, T.it2)[k], s)), k):
                    yield State("deformable", 0, fields[s], residual, s)
