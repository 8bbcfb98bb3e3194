"""The data term at one level: features of both images, and the mixture on their residual."""

from dataclasses import dataclass, field

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.moments import COUNT, CURVATURE, SQUARES, moments
from ..kernels.sampling import warp
from ..model.grid import Grid, homogeneous, map_points
from ..model.mixture import Mixture
from .mapping import Mapping
from .pyramid import Level
from .tune import T

_BINS = 128
_LANDMARK_WEIGHT = 30.0  # in windows of typical image content


@dataclass(frozen=True, eq=False)
class Residual:
    """The mixture fitted to one residual."""

    mixture: Mixture
    sizes: Array = field(repr=False)  # the root mean square of each block
    blocks: Grid
    energy: float


class Match:
    """Compares the fixed image with the moving one under any mapping, at one resolution."""

    def __init__(self, level: Level, scales: Array | None, confidence: float, adaptive: bool, landmarks: Array | None) -> None:
        """`scales` weighs the features, with a minus where the contrast is inverted; None compares raw intensities."""
        self.grid, self.moving_grid = level.fixed.grid, level.moving.grid
        self.raw, self.confidence, self.adaptive, self.landmarks = scales is None, confidence, adaptive, landmarks
        self.fixed, self.moving = level.stacked(scales)
        halved = self.grid.spanned & (self.grid.voxel < 1.5) & (self.grid.size > T.s1)
        self.block = tuple((1 + halved).tolist())
        step = homogeneous(self.block, halved / 2)
        self.blocks = Grid(-(-np.array(self.grid.shape) // self.block), self.grid.affine @ step, self.grid.unit)

    def system(self, mapping: Mapping, previous: Residual | None, window: float = 1.0) -> tuple[Array, Residual]:
        """The weighted force and curvature at each block, after one more round of EM."""
        shift = () if mapping.u is None else (mapping.field_on(self.grid),)
        warped = warp(self.moving, mapping.index_map(self.grid, self.moving_grid), self.grid.shape, *shift, fill=np.nan)
        del shift
        sums = moments(self.fixed, warped, self.block)
        del warped
        residual, weights = self._fit_mixture(sums, previous)
        system = sums[:SQUARES]
        system *= weights
        if self.landmarks is not None:
            self._add_landmarks(system, mapping, window)
        return system, residual

    def _fit_mixture(self, sums: Array, previous: Residual | None) -> tuple[Residual, Array]:
        squares, count = smooth(sums[SQUARES:], T.pool / self.blocks.voxel)
        sizes = np.sqrt(squares / (count + np.float32(1e-6)))
        largest = float(sizes.max()) + 1e-6
        bins = (sizes * np.float32((_BINS - 1) / largest) + np.float32(0.5)).astype(np.uint8)
        values = np.linspace(0, largest, _BINS)[None]

        # Flat background that both images share is left out, or one component would collapse onto it.
        some = slice(None, None, sizes.size // 8000 | 1)
        flat = sums.reshape(len(sums), -1)[:, some]
        activity = flat[3] + flat[6] + flat[8] + flat[SQUARES]
        counts = np.bincount(bins.reshape(-1)[some], flat[COUNT] * (activity > 1e-3 * activity.mean()), _BINS)
        total = counts.sum() + 1e-12
        floor = T.floor * (0.02 if self.raw else 1)
        if not self.adaptive:
            mixture = Mixture(np.ones(1), np.zeros((1, 1)), np.full((1, 1), 0.25 if self.raw else 0.5))
        elif previous is None:
            typical = np.sqrt(counts @ values[0] ** 2 / total) + floor
            start = Mixture(np.full(T.K, 1 / T.K), np.zeros((T.K, 1)), typical * np.geomspace(0.5, 1.5, T.K)[:, None], T.dof)
            mixture = start.refit(values, counts, floor=floor, centred=True, steps=4)
        else:
            mixture = previous.mixture.refit(values, counts, floor=floor, centred=True)
        table = self.confidence * mixture.deviations[:, 0] ** -2.0 @ mixture.responsibilities(values)
        energy = -float(counts @ mixture.log_density(values)) / (total * mixture.pooled)
        return Residual(mixture, sizes, self.blocks, energy), as_float32(table).take(bins)

    def _add_landmarks(self, system: Array, mapping: Mapping, window: float) -> None:
        """Each pair is a spring, much stiffer than the image content around it."""
        assert self.landmarks is not None
        here = as_float32(self.grid.to_index(self.landmarks[0]).T)
        wanted = self.grid.to_index(map_points(np.linalg.inv(mapping.matrix), self.landmarks[1])).T
        miss = (wanted - mapping.displaced(here, self.grid)) * self.grid.spanned[:, None]
        last = np.array(self.blocks.shape) - 1
        block = tuple(np.rint(self.blocks.to_index(self.landmarks[0])).clip(0, last).astype(int).T)
        typical = float(system[CURVATURE.diagonal()].mean()) + 1.0
        weight = _LANDMARK_WEIGHT * typical * (2.5 * window) ** self.grid.spanned.sum()
        for axis in np.flatnonzero(self.grid.spanned):
            stiffness = weight * self.grid.voxel[axis] ** 2
            np.add.at(system[axis], block, stiffness * miss[axis])
            np.add.at(system[CURVATURE[axis, axis]], block, stiffness)
