"""A look around the user's placement before the descent, which would otherwise settle on the nearest edges."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import xlogy

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.regions import tally_tones
from ..kernels.sampling import sample_posed, sampling_step
from ..model.grid import Grid
from ..registration.features import Picture
from .dictionary import Dictionary

_TONES = 16
_OUTSIDE = 0.85  # the depths that count, in thicknesses
_INSIDE = 1.1
_RIM = 0.13
_POINTS = {2: 1000, 3: 2000}
_STRETCH = 0.05  # how far off a placement may be, as deviations
_SHEAR = 0.05
_SHIFT = 0.035
_USUAL_VARIETY = 0.13  # the spread, in thicknesses, for which those hold
_DRAWS, _ROUNDS = 96, 4
_AROUND_PARTS, _PARTS_SLACK = 0.5, (1.3, 0.6)  # in thicknesses; and times the deviations, for each start
_PARTS_POINTS = 2000
_PENALTY = 0.0025  # in nats, for each squared deviation


def _entropy(counts: Array) -> Array:
    counts = counts.reshape(len(counts), -1)
    total, whole = np.maximum(counts.sum(1), 1), np.arange(counts.max() + 1)
    return np.log(total) - xlogy(whole, whole).take(counts).sum(1) / total  # a table is quicker than so many logarithms


def denoised(image: Picture) -> Array:
    """The grey image that poses are judged on."""
    return blur(image.grey, 0.5 / image.grid.voxel, least=0.5)


def best_motion(
    scores: Callable[[Array], Array],
    deviations: Array,
    penalty: float,
    count: int,
    rounds: int,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """The matrix near the identity that `scores` best, by the cross-entropy method, and its score.

    `deviations` (3, 4) say how far each entry may stray, and each squared deviation costs `penalty`.
    """

    def judged(draws: Array) -> tuple[Array, Array]:
        motions = np.tile(np.eye(4), (len(draws), 1, 1))
        motions[:, :3] += draws * deviations
        return motions, scores(motions) - penalty * ((draws * (deviations > 0)) ** 2).sum((1, 2))

    mean, spread = np.zeros((3, 4)), np.ones((3, 4))
    for _ in range(rounds):
        noise = rng.standard_normal((count // 2, 3, 4))
        draws = mean + spread * np.concatenate([noise, -noise])
        best = draws[np.argsort(-judged(draws)[1], kind="stable")[: len(draws) // 6]]
        mean, spread = best.mean(0), 0.3 * spread + 0.7 * best.std(0)
    (motion,), (score,) = judged(mean[None])
    return motion, float(score)


def _evenly(strata: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices spread through each stratum, because a search would fit the chance clumps of a random sample."""
    return strata.argsort(kind="stable")[((np.arange(count) + rng.random(count)) * len(strata) / count).astype(int)]


class Judge:
    """Scores poses by how much the `layers` of some `points` of the frame say about the intensity.

    That mutual information needs no model of the appearance.
    """

    def __init__(self, image: Array, points: Array, layers: Array) -> None:
        self._image, self._points, self._layers = image[None], points, layers
        self._tones: Array = np.zeros(0)

    @classmethod
    def by_depth(cls, image: Array, dictionary: Dictionary, rng: np.random.Generator, rough: bool) -> Self:
        """Within the mean shape. A `rough` one looks at half as many points, for a search over many more poses."""
        frame, depth = dictionary.frame, dictionary.mean_shape.reshape(-1) / dictionary.thickness
        near = np.flatnonzero((depth < _OUTSIDE) & (depth > -_INSIDE))
        shells, count = np.floor(depth[near] / _RIM).astype(np.int8), _POINTS[int(frame.spanned.sum())] // (1 + rough)
        near = near[_evenly(shells, count, rng)]
        points = frame.to_physical(np.transpose(np.unravel_index(near, frame.shape)))
        return cls(image, points, np.digitize(depth[near], (-_RIM, 0, _RIM)))

    def scores(self, to_index: Array) -> Array:
        """For matrices (n, 4, 4) from the frame's space to the image's indices. The first call sets the tones."""
        (values,) = sample_posed(self._image, to_index, self._points)
        if not self._tones.size and (seen := values[~np.isnan(values)]).size:
            self._tones = np.quantile(seen[:: sampling_step(seen.size, 2000)], np.arange(1, _TONES) / _TONES)
        joint = tally_tones(values, self._tones, self._layers)
        return _entropy(joint.sum(1)) + _entropy(joint.sum(2)) - _entropy(joint)


def deviations_of(dictionary: Dictionary) -> Array:
    """How far off the pose from a close box may be, for `best_motion` in the frame."""
    frame = dictionary.frame
    size = np.maximum(np.ptp(dictionary.outlines[0], axis=0), frame.finest)
    deviations = np.c_[(_STRETCH * np.eye(3) + _SHEAR * (1 - np.eye(3))) * size[:, None] / size, _SHIFT * size]
    return deviations * np.outer(frame.spanned, [*frame.spanned, 1])


def _best_near(
    judge: Judge, image: Grid, anchor: Array, deviations: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    to_index = np.linalg.inv(anchor @ image.affine)
    judge.scores(to_index[None])
    motion, score = best_motion(lambda some: judge.scores(to_index @ some), deviations, _PENALTY, _DRAWS, _ROUNDS, rng)
    return np.linalg.solve(motion, anchor), score


def search_pose(image: Picture, dictionary: Dictionary, anchor: Array) -> Array:
    """The best pose near `anchor`."""
    judge = Judge.by_depth(denoised(image), dictionary, rng := np.random.default_rng(0), rough=False)
    # A box places a shape that hardly varies better than one that does.
    slack = min(0.3 + 0.7 * dictionary.spread / dictionary.thickness / _USUAL_VARIETY, 2) ** 0.4
    return _best_near(judge, image.grid, anchor, slack * deviations_of(dictionary), rng)[0]


def search_parts(image: Picture, whole: Dictionary, parts: Array, grid: Grid, drawn: Array, outlined: Array) -> Array:
    """The pose, near either of two, at which the `parts` on a `grid` in the whole's frame explain the image best."""
    rng, points = np.random.default_rng(0), grid.to_physical(np.indices(grid.shape).reshape(3, -1).T)
    (depth,), parts = whole.depths(np.eye(4)[None], points), parts.reshape(-1)
    layers, near = np.where(parts > 0, parts + 1, depth > _RIM), np.flatnonzero(depth < _AROUND_PARTS)
    near = near[_evenly(layers[near], _PARTS_POINTS, rng)]
    judge = Judge(denoised(image), points[near], layers[near])
    starts = zip((drawn, outlined), _PARTS_SLACK, strict=True)
    found = [_best_near(judge, image.grid, anchor, slack * deviations_of(whole), rng) for anchor, slack in starts]
    return max(found, key=lambda pair: pair[1])[0]
