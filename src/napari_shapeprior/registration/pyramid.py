"""The two images at a series of resolutions, and how well they agree at each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import move_positions, sample
from .features import BRIGHTNESS, DETAIL, EDGES, Picture
from .mapping import Mapping
from .tune import T

_MOST_VOXELS = 2**26  # a larger fixed image is fitted at a coarser level
_PROBES = 16_000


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
        """The ratio of shared to unshared variance, for detail and for edges."""
        squares = np.array([self.detail, self.edges]) ** 2
        return (squares + 1e-4) / (1.02 - squares)

    @property
    def score(self) -> float:
        """How much the images say about each other in all."""
        return float(np.log1p(self.information).sum() * self.overlap)


class Level:
    """Both images at like resolutions. Features are computed when first needed."""

    def __init__(self, fixed: Picture, moving: Picture) -> None:
        self.fixed, self.moving = fixed, moving
        self._features: dict[int, list[Array]] = {}

    def _pair(self, kind: int) -> list[Array]:
        if kind not in self._features:
            self._features[kind] = [side.feature(kind) for side in (self.fixed, self.moving)]
        return self._features[kind]

    def stacked(self, scales: Array | None) -> tuple[Array, Array]:
        """The fixed and moving features whose scale is not zero, scaled; the sign goes to the moving image."""
        if scales is None:
            return self.fixed.grey[None], self.moving.grey[None]
        kinds = np.flatnonzero(scales).tolist()
        fixed, moving = (np.empty((len(kinds), *side.grid.shape), np.float32) for side in (self.fixed, self.moving))
        for channel, kind in enumerate(kinds):
            still, other = self._pair(kind)
            np.multiply(still, np.float32(abs(scales[kind])), out=fixed[channel])
            np.multiply(other, np.float32(scales[kind]), out=moving[channel])
        return fixed, moving

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        """Voxels spread over the fixed image, as flat and as (3, n) indices."""
        grid = self.fixed.grid
        flat = np.arange(grid.size)
        if grid.size > _PROBES:
            flat = ((np.arange(_PROBES) + np.random.default_rng(0).random(_PROBES)) * (grid.size / _PROBES)).astype(int)
        return flat, as_float32(np.unravel_index(flat, grid.shape))

    def _probe(self, kinds: tuple[int, ...], mapping: Mapping) -> tuple[Array, Array]:
        flat, index = self._probes
        grid, pairs = self.fixed.grid, [self._pair(kind) for kind in kinds]
        positions = move_positions(mapping.index_map(grid, self.moving.grid), mapping.displaced(index, grid))
        fixed = np.array([still.reshape(-1)[flat] for still, _ in pairs])
        return fixed, np.concatenate([sample(other[None], positions, np.nan) for _, other in pairs])

    def agreement(self, mapping: Mapping) -> Agreement:
        f, m = self._probe((DETAIL, EDGES), mapping)
        everything, known = np.nansum(f[0] ** 2), ~np.isnan(f[0] + m[0])
        f, m = np.where(known, f, 0), np.where(known, m, 0)
        spread = (f * f).sum(1)
        detail, edges = ((f * m).sum(1) / np.sqrt(spread * (m * m).sum(1) + 1e-12)).tolist()
        return Agreement(detail, max(edges, 0), float(spread[0] / (everything + 1e-12)))  # edges cannot be inverted

    def misfit_ratio(self, mapping: Mapping, rival: Mapping, inverted: bool) -> float:
        """The squared difference in brightness under `mapping` over that under `rival`, where the two disagree."""
        grid, index = self.fixed.grid, self._probes[1]
        apart = np.linalg.norm((mapping.displaced(index, grid) - rival.displaced(index, grid)) * grid.voxel[:, None], axis=0)
        pairs = (self._probe((BRIGHTNESS,), way) for way in (mapping, rival))
        squares = np.array([(f + m if inverted else f - m)[0] ** 2 * np.minimum(apart, 8) ** 2 for f, m in pairs])
        ours, theirs = squares[:, ~np.isnan(squares.sum(0))].sum(1) + 1e-12
        return float(ours / theirs)

    def forget(self) -> None:
        """Free the features."""
        self._features.clear()


def pyramid(fixed: Picture, moving: Picture) -> list[Level]:
    """Levels from the coarsest to the finest, each with half the spacing of the one before."""
    spacing, levels = max(fixed.grid.finest, moving.grid.finest / 2), []
    while True:
        grid = fixed.grid.coarsened(spacing)
        if grid.size <= _MOST_VOXELS:
            fixed, moving = fixed.resized(grid), moving.resized(moving.grid.coarsened(spacing))
            levels.append(Level(fixed, moving))
            if min(max(grid.shape), 2 * max(moving.grid.shape)) < T.top:
                return levels[::-1]
        spacing *= T.pf
