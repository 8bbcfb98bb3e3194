"""Choosing where a registration starts: the given placement, unless a search finds a clearly better one."""

from collections.abc import Callable, Iterable

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.grid import Grid, homogeneous, map_points
from ..model.layout import scale_of
from .linear import fit_landmarks
from .mapping import Mapping
from .pyramid import Agreement, Level
from .search import best_shifts, resizings, rotations

# A brief fit at a level, from a matrix, with the proportions of another at rest, of a "rigid" or an "affine" model.
Trial = Callable[[Level, Array, Array, str], Array]

OTHER_SCALE = 1.22  # a smaller difference in size is within reach of an affine fit, on the same levels
_NEAR_SCALES = 0.72, 0.83, 1.2, 1.39
_SCALE_STEP, _SCALE_STEPS = 1.2, {2: 6, 3: 2}  # either way, in a plane and in a volume
_NEAR = 0.03  # of the image's diagonal; placements that differ less end in the same fit
_RUNNER_UP = 0.75  # of the best correlation, for a placement to be tried
_CLEARLY = 1.2
_CONVINCING = 0.6, 0.33  # correlations at the two coarsest levels that a wrong placement does not reach
_RIVALS = 6
_OUTRIGHT = {2: 4.0, 3: 2.0}  # times the score; among so many placements, chance alone finds a somewhat better one


def find_start(levels: list[Level], given: Array, rigid: bool, trial: Trial) -> Array:
    """Rotations and changes of size are tried apart, and together only if that leaves the images unlike."""
    level, grid = levels[0], levels[0].fixed.grid
    changes = rotations(grid) if rigid else np.r_[rotations(grid), resizings(grid, _NEAR_SCALES)]
    found = _best(best_shifts(level.fixed, level.moving, given[:3, :3] @ changes), 3)
    start = given
    if others := [other for other in found if _differ(other, given, grid)]:
        fits = [trial(level, one, one, "rigid") for one in (given, *others)]
        scores = [level.agreement(Mapping(fit)).score for fit in fits]
        start = fits[np.argmax([_CLEARLY * scores[0], *scores[1:]])]
    if rigid or level.agreement(Mapping(start)).best > _CONVINCING[0]:
        return start
    _, agreement = _tried(levels[:2], start, trial)
    if agreement.best > _CONVINCING[1]:
        return start
    rival, its = max(_rivals(levels, given, trial), key=lambda pair: pair[1].score)
    return rival if its.score > _OUTRIGHT[int(grid.spanned.sum())] * agreement.score else start


def start_at_landmarks(levels: list[Level], given: Array, landmarks: Array, rigid: bool, trial: Trial) -> Array:
    """The size that the pairs suggest counts only if the images agree: they may surround something that has grown."""
    grid = levels[0].fixed.grid
    start = fit_landmarks(given, landmarks, grid)
    here, there = (points.var(0).sum() for points in (map_points(start, landmarks[0]), landmarks[1]))
    if rigid or not here * there or 1 / OTHER_SCALE < (scale := (there / here) ** 0.5) < OTHER_SCALE:
        return start
    resized = fit_landmarks(given @ homogeneous(resizings(grid, [scale])[0], 0), landmarks, grid)
    ours, its = (_tried_at_its_scale(levels, one, trial)[1].score for one in (start, resized))
    return resized if its > _CLEARLY * ours else start


def _best(found: Iterable[tuple[float, Array]], count: int) -> list[Array]:
    ranked = sorted(found, key=lambda pair: -pair[0])
    return [matrix for score, matrix in ranked[:count] if score >= _RUNNER_UP * ranked[0][0]]


def _differ(one: Array, other: Array, grid: Grid) -> bool:
    diagonal = np.linalg.norm(grid.corners[0] - grid.corners[-1]) * scale_of(one, grid)
    return bool(np.abs(map_points(one - other, grid.corners)).max() > _NEAR * diagonal)


def _tried(levels: list[Level], start: Array, trial: Trial) -> tuple[Array, Agreement]:
    matrix = start
    for level in levels:
        matrix = trial(level, matrix, start, "affine")
    return matrix, levels[-1].agreement(Mapping(matrix))


def _tried_at_its_scale(levels: list[Level], start: Array, trial: Trial) -> tuple[Array, Agreement]:
    moving, scale = levels[:4][-1].moving, scale_of(start, levels[0].fixed.grid)
    scaled = [
        Level(one.fixed, moving.resized(moving.grid.coarsened(one.fixed.grid.finest * scale))) for one in levels[:2]
    ]
    return _tried(scaled, start, trial)


def _rivals(levels: list[Level], given: Array, trial: Trial) -> list[tuple[Array, Agreement]]:
    """The best placements over all rotations at all scales, each fitted and judged on the same fixed voxels."""
    source, grid = levels[:3][-1], levels[0].fixed.grid
    steps, turns = _SCALE_STEPS[int(grid.spanned.sum())], given[:3, :3] @ rotations(grid)
    scalings = resizings(grid, _SCALE_STEP ** np.arange(-steps, steps + 1))
    found = run_each(lambda scaling: best_shifts(source.fixed, source.moving, turns @ scaling), scalings)
    starts = _best((pair for some in found for pair in some), _RIVALS)
    return [_tried_at_its_scale(levels, start, trial) for start in starts]
