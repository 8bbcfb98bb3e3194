"""Finding the structures in a whole image, with a filter matched to what the examples have in common."""

from dataclasses import dataclass, field

import numpy as np

from ..kernels.contrast import blur, edge_strength, normalise_locally
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.pool import run_each
from ..kernels.sampling import sample_posed, warp
from ..model.grid import Grid, homogeneous
from ..model.layout import carried
from ..registration.features import Picture
from ..registration.search import Shifts, reaches
from .pose_search import best_motion
from .whereabouts import Whereabouts

_WINDOWS = 2.0, 4.0  # of the local normalisation of intensities and of edges, in voxels
_QUIET = 0.015
_GRAIN_WINDOW, _GRAIN_BLUR, _GRAIN_WEIGHT = 2.5, 0.7, 2.0
_CANDIDATES, _WITHIN_REACH = 6, 0.25  # at most; and how far behind the best, as a share of its score
_POINTS = 400
_STRETCH, _SHEAR = 0.09, 0.06  # how far a candidate may be from the truth, as deviations
_PENALTY = 0.012  # for each squared deviation
_DRAWS, _ROUNDS = 40, 4
_ROOM = 0.25  # around a candidate, as a share of the filter's size


def features_of(grey: Array, grid: Grid) -> Array:
    """(features, z, y, x), and zero where there is no data."""
    sources = zip((grey, edge_strength(grey[None], grid.voxel)), _WINDOWS, strict=True)
    features = [normalise_locally(source, size / grid.voxel, _QUIET) for source, size in sources]
    # A plane has too few voxels to tell a structure from clutter by those alone. A volume gains nothing from more.
    return np.nan_to_num(features if grid.spanned.all() else [*features, *_grain(grey, grid)])


def _grain(plane: Array, grid: Grid) -> Array:
    """Which way the edges run, whichever side is brighter: the cosine and the sine of twice their angle."""
    down, across = (np.nan_to_num(np.gradient(plane, float(grid.voxel[axis]), axis=axis)) for axis in (1, 2))
    squares = down * down + across * across
    around = blur(squares, _GRAIN_WINDOW / grid.voxel)
    scale = _GRAIN_WEIGHT / ((squares + around) / 2 + _QUIET * around.mean() + np.float32(1e-12))
    return smooth(np.array([down * down - across * across, 2 * down * across]) * scale, _GRAIN_BLUR / grid.voxel)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """The image's `features` on `grid`, which lies in the frame's space; `matrix` goes from there to the image's."""

    score: float
    cost: float
    matrix: Array
    features: Array = field(repr=False)
    grid: Grid


def detect(
    image: Picture, weights: Array, grid: Grid, linear_parts: Array, costs: Array, whereabouts: Whereabouts | None
) -> Array:
    """The pose at which the image's features best match `weights`, which lie on `grid` in the frame.

    Every shift is tried with each of `linear_parts`, whose `costs` count against it. The best few are then let stretch.
    With `whereabouts`, a linear part that turns stands for an image that is turned as a whole.
    """
    weights = as_float32(weights / (np.abs(weights).sum() + 1e-12))
    around = grid.padded(np.ceil(_ROOM * np.array(grid.shape)).astype(int) * grid.spanned)
    image = image.remembering()
    strides = linear_parts @ grid.affine[:3, :3]
    shapes = np.where(grid.spanned, np.maximum(np.ceil(reaches(image.grid, strides)), 2), 1).astype(int)

    def best_shift(number: int) -> _Candidate:
        steps, shape = strides[number], shapes[number]
        canvas = Grid(tuple(shape), homogeneous(steps, image.grid.centre - steps @ (shape - 1) / 2))
        source = image.resized(image.grid.coarsened(canvas.finest))
        grey = carried(source.grey, source.grid, canvas, np.nan)
        features, shifts = features_of(grey, canvas), Shifts(weights, grid, shape)
        scores, middle = shifts.correlations(features, summed=True), (shape - 1) / 2
        favour = np.broadcast_to(np.float32(0), shifts.shape)
        if whereabouts is not None:
            unshifted = whereabouts.upright(canvas.to_physical(grid.to_index(np.zeros(3))), linear_parts[number])
            sides = zip(unshifted, canvas.spacing, shifts.along_axes(middle), strict=True)
            scores += (favour := whereabouts.favour([start + step * along for start, step, along in sides]))
        peak, move = shifts.best(scores, middle)
        score, bonus, shift = float(peak), float(favour[*move.astype(int)]), homogeneous(np.ones(3), move)
        nearby = warp(features, shift @ around.index_map(grid), around.shape, fill=0)
        return _Candidate(score - bonus, costs[number] - bonus, canvas.affine @ shift @ grid.inverse, nearby, around)

    candidates = run_each(best_shift, range(len(costs)), len(weights) * shapes.prod(1).mean())
    candidates.sort(key=lambda one: one.cost - one.score)
    least = candidates[0].score - candidates[0].cost - _WITHIN_REACH * abs(candidates[0].score)
    hopeful = [one for one in candidates[:_CANDIDATES] if one.score - one.cost >= least]
    return np.linalg.inv(_refined(hopeful, weights, grid))


def _refined(candidates: list[_Candidate], weights: Array, grid: Grid) -> Array:
    """The matrix of the candidate that is best once each has had its own affine change."""
    # Voxels are drawn in proportion to their weight, so that a few stand for all.
    flat = weights.reshape(len(weights), -1)
    shares = np.abs(flat).sum(0) + 1e-12
    chosen = np.searchsorted(shares.cumsum(), (np.arange(_POINTS) + 0.5) / _POINTS * shares.sum())
    points = grid.to_physical(np.transpose(np.unravel_index(chosen, grid.shape)))
    signs = flat[:, chosen] / (shares[chosen] * _POINTS)
    deviations = np.c_[_STRETCH * np.eye(3) + _SHEAR * (1 - np.eye(3)), grid.spacing]
    deviations *= np.outer(grid.spanned, [*grid.spanned, 1])

    def refine(candidate: _Candidate) -> tuple[float, Array]:
        to_index = candidate.grid.inverse

        def scores(motions: Array) -> Array:
            return np.einsum("fdn,fn->d", sample_posed(candidate.features, to_index @ motions, points), signs)

        motion, score = best_motion(scores, deviations, _PENALTY, _DRAWS, _ROUNDS, np.random.default_rng(0))
        return score - candidate.cost, candidate.matrix @ motion

    return max(map(refine, candidates), key=lambda pair: pair[0])[1]
