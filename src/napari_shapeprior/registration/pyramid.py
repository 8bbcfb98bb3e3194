"""The two images at a series of resolutions, and how well they agree at each."""

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.pool import run_each
from ..kernels.sampling import move_positions, sample
from .features import DETAIL, EDGES, Picture
from .mapping import Mapping
from .tune import T

_MOST_VOXELS = 2**26  # a larger fixed image is fitted at a coarser level
_PROBES = 16_000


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

    def agreement(self, mapping: Mapping, rival: Mapping | None = None) -> tuple[Array, float]:
        """The correlations of detail and of edges where the images overlap, and the share of fixed detail there."""
        grid = self.fixed.grid
        probes = np.arange(grid.size)
        if grid.size > _PROBES:
            probes = (np.arange(_PROBES) + np.random.default_rng(0).random(_PROBES)) * (grid.size / _PROBES)
        probes = probes.astype(int)
        start = as_float32(np.unravel_index(probes, grid.shape))
        index = mapping.displaced(start, grid)
        positions = move_positions(mapping.index_map(grid, self.moving.grid), index)
        pairs = [self._pair(kind) for kind in (DETAIL, EDGES)]
        f = np.array([still.reshape(-1)[probes] for still, _ in pairs])
        m = np.concatenate([sample(other[None], positions, np.nan) for _, other in pairs])
        everything, known = np.nansum(f[0] ** 2), ~np.isnan(f[0] + m[0])
        f, m = np.where(known, f, 0), np.where(known, m, 0)
        if rival is not None:
            apart = np.linalg.norm((index - rival.displaced(start, grid)) * grid.voxel[:, None], axis=0)
            f, m = (side * np.minimum(apart, T.apart)**T.ap for side in (f, m))
        spread = (f * f).sum(1)
        correlations = (f * m).sum(1) / np.sqrt(spread * (m * m).sum(1) + 1e-12)
        correlations[1] = max(correlations[1], 0)  # edges cannot be inverted
        return correlations, float(spread[0] / (everything + 1e-12))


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
