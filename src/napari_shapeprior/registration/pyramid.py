"""The two images at a series of resolutions, and how well they agree at each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import move_positions, sample, warp
from ..model.layout import scale_of
from .features import Feature, Picture
from .mapping import Mapping

MOST_FITTED = 2**26  # a larger fixed image is fitted at a coarser level
CHANCE = 0.06  # a correlation that says nothing
_UNREACHED = 1.02  # a squared correlation just past perfect, so that identical images give a finite ratio
_TEMPERED = 0.75  # under 1, or a faint likeness would do in a large image
_COARSEST_SIDE = 50
_THICK = 2.0  # times the finest voxel
_PROBES = 8000
_NEGLIGIBLE = 0.003  # a misfit, as a share of the variance of brightness


@dataclass(frozen=True)
class Agreement:
    """The correlations of `detail` and of `edges` where the images overlap, and the share of fixed detail there."""

    detail: float
    edges: float
    overlap: float

    @property
    def best(self) -> float:
        return max(abs(self.detail), self.edges)

    @property
    def information(self) -> Array:
        """The ratio of shared to unshared variance, for detail and for edges. Two that are mere chance are alike."""
        squares = np.array([self.detail, self.edges]) ** 2
        return (squares + CHANCE**2) / (_UNREACHED - squares)

    @property
    def score(self) -> float:
        """How much the images say about each other in all."""
        return float(np.log1p(self.information).sum() * self.overlap)


class Level:
    """Both images at like resolutions. Features are computed when first needed."""

    def __init__(self, fixed: Picture, moving: Picture) -> None:
        self.fixed, self.moving = fixed, moving
        self._features: dict[Feature, list[Array]] = {}

    @property
    def solid(self) -> bool:
        """Whether it is about as fine along all three axes. Thick slices are, once they have been coarsened enough."""
        return bool((self.fixed.grid.spanned & (self.fixed.grid.voxel < _THICK)).all())

    def _pair(self, kind: Feature) -> list[Array]:
        if kind not in self._features:
            self._features[kind] = [side.feature(kind) for side in (self.fixed, self.moving)]
        return self._features[kind]

    def stacked(
        self, weights: dict[Feature, float], mapping: Mapping, inverted: bool, last_use: bool
    ) -> tuple[Array, Array]:
        """The weighted features of both images, with the moving brightness matched to the fixed."""
        if last_use:
            self._features = {kind: pair for kind, pair in self._features.items() if kind in weights}
        fixed, moving = (np.empty((len(weights), *side.grid.shape), np.float32) for side in (self.fixed, self.moving))
        for channel, (kind, weight) in enumerate(weights.items()):
            scale, (still, other) = np.float32(weight**0.5), self._pair(kind)
            gain, offset = np.float32(-1 if inverted and not kind.of_edges else 1), np.float32(0)
            if kind is Feature.BRIGHTNESS:
                gain, offset = _matched(*self._probe(kind, self._positions(mapping)), inverted)
            np.multiply(still, scale, out=fixed[channel])
            np.multiply(other, gain * scale, out=moving[channel])
            moving[channel] += offset * scale
            if last_use:
                del self._features[kind]
        return fixed, moving

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        """Voxels spread over the fixed image, as flat and as (3, n) indices."""
        grid = self.fixed.grid
        flat = np.arange(grid.size)
        if grid.size > _PROBES:
            flat = ((np.arange(_PROBES) + np.random.default_rng(0).random(_PROBES)) * (grid.size / _PROBES)).astype(int)
        return flat, as_float32(np.unravel_index(flat, grid.shape))

    def _positions(self, mapping: Mapping) -> Array:
        grid = self.fixed.grid
        return move_positions(mapping.index_map(grid, self.moving.grid), mapping.displaced(self._probes[1], grid))

    def _probe(self, kind: Feature, positions: Array) -> tuple[Array, Array]:
        still, other = self._pair(kind)
        return still.reshape(-1).take(self._probes[0]), sample(other[None], positions, np.nan)[0]

    def agreement(self, mapping: Mapping) -> Agreement:
        positions = self._positions(mapping)
        f, m = np.stack([self._probe(kind, positions) for kind in (Feature.DETAIL, Feature.EDGES)], 1)
        everything, known = np.nansum(f[0] ** 2), ~np.isnan(f[0] + m[0])
        f, m = f.compress(known, 1), m.compress(known, 1)
        spread = (f * f).sum(1)
        detail, edges = ((f * m).sum(1) / np.sqrt(spread * (m * m).sum(1) + 1e-12)).tolist()
        return Agreement(detail, max(edges, 0), float(spread[0] / (everything + 1e-12)))  # edges cannot be inverted

    def evidence(self, mapping: Mapping) -> float:
        """How far the correlations of a linear `mapping` stand out from those at every other shift.

        Chance correlates small or smooth images well, so no one threshold for the correlations would do.
        """
        grid, found, overlap = self.fixed.grid, [], self.agreement(mapping).overlap
        for kind in Feature.DETAIL, Feature.EDGES:
            still, other = self._pair(kind)
            (other,) = warp(other[None], mapping.index_map(grid, self.moving.grid), grid.shape, fill=np.nan)
            pair = np.where(np.isnan(still + other), 0, [still, other])
            f, m = fft.rfftn(pair, axes=(1, 2, 3))
            shifted = fft.irfftn(f * m.conj(), grid.shape) / np.sqrt((pair**2).sum((1, 2, 3)).prod() + 1e-12)
            ours = shifted.item(0) if kind.of_edges else abs(shifted.item(0))
            found.append(ours / (_UNREACHED - ours**2) ** 0.5 / (shifted.std() + 1e-6) ** _TEMPERED)
        return float(np.mean(found) * overlap**0.5)

    def misfit_ratio(self, mapping: Mapping, rival: Mapping, inverted: bool) -> float:
        """The squared difference in brightness under `mapping` over that under `rival`, where the two disagree."""
        ours, theirs = self._positions(mapping), self._positions(rival)
        voxel = self.fixed.grid.finest * scale_of(mapping.matrix, self.fixed.grid)
        apart = np.linalg.norm((ours - theirs) * (self.moving.grid.spacing / voxel)[:, None], axis=0)
        squares = []
        for f, m in (self._probe(Feature.BRIGHTNESS, positions) for positions in (ours, theirs)):
            gain, offset = _matched(f, m, inverted)
            squares.append(((f - gain * m - offset) ** 2 + _NEGLIGIBLE) * np.minimum(apart, 8) ** 2)
        top, bottom = np.compress(~np.isnan(sum(squares)), squares, 1).sum(1) + 1e-12
        return float(top / bottom)


def _matched(fixed: Array, moving: Array, inverted: bool) -> tuple[np.float32, np.float32]:
    """The gain and offset that give `moving` the mean and spread of `fixed`; fields of view make them differ."""
    known = ~np.isnan(fixed + moving)
    if known.sum() < 2:
        return np.float32(1), np.float32(0)
    fixed, moving = fixed[known], moving[known]
    gain = np.float32((fixed.std() + 0.01) / (moving.std() + 0.01) * (-1 if inverted else 1))
    return gain, fixed.mean() - gain * moving.mean()


def pyramid(fixed: Picture, moving: Picture, scale: float = 1.0) -> list[Level]:
    """Levels from the coarsest to the finest, each with half the spacing of the one before.

    Things are `scale` times as large in the moving image, and so are its voxels.
    """
    spacing, levels = max(fixed.grid.finest, moving.grid.finest / scale / 2), []
    while True:
        grid = fixed.grid.coarsened(spacing)
        if grid.size <= MOST_FITTED:
            fixed, moving = fixed.resized(grid), moving.resized(moving.grid.coarsened(spacing * scale))
            levels.append(Level(fixed, moving))
            if min(max(grid.shape), 2 * max(moving.grid.shape)) < _COARSEST_SIDE:
                return levels[::-1]
        spacing *= 2
