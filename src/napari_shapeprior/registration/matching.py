"""The data term at one level: features of both images, and the mixture on their residual."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.moments import COUNT, CURVATURE, SQUARES, moments
from ..kernels.sampling import sampling_step, warp
from ..model.grid import Grid, homogeneous, map_points
from ..model.mixture import Mixture
from .mapping import Mapping
from .pyramid import Level
from .settings import Settings

_BINS = 64
_EM_PERIOD = 4
_POOLING, _POOLED_SAMPLES = 1.0, 6.0  # the window of the residual's size, in blocks, and the samples it stands for
_LEAST_DEVIATION = {False: 0.04, True: 0.002}  # for normalised features, and for raw intensities
_SSD_DEVIATION = {False: 0.5, True: 0.25}
_WORTH_HALVING = 5000  # voxels; smaller levels get a node for each voxel
# A landmark's weight, in windows of typical image content. A linear map cannot follow what is local to a few points.
_SLACK_LINEAR, _SLACK, _TAUT = 0.03, 0.4, 5.0
_TELLING = 6.0  # voxels; the miss at which a landmark outweighs one window


@dataclass(frozen=True, eq=False)
class Residual:
    """The mixture fitted to one residual."""

    mixture: Mixture
    sizes: Array = field(repr=False)  # the root mean square of each block
    blocks: Grid
    energy: float
    table: Array = field(repr=False)  # the weight W = Σ q / σ², for sizes from 0 to `top`
    top: float
    age: int = 0  # steps since the mixture was fitted


def _bins(sizes: Array, top: float) -> Array:
    return (sizes * np.float32((_BINS - 1) / top) + np.float32(0.5)).astype(np.intp)


class Match:
    """Compares the fixed image with the moving one under any mapping, at one resolution."""

    def __init__(self, level: Level, features: tuple[Array, Array], confidence: float, settings: Settings) -> None:
        """`confidence`, from 0 to 1, scales the data's weight."""
        self.grid, self.moving_grid = level.fixed.grid, level.moving.grid
        (self.fixed, self.moving), self.confidence = features, confidence
        self.raw, self.adaptive, self.landmarks = settings.raw, settings.adaptive, settings.landmarks
        halved = self.grid.spanned & (self.grid.voxel < 1.5) & (self.grid.size > _WORTH_HALVING)
        self.block = tuple((1 + halved).tolist())
        step = homogeneous(self.block, halved / 2)
        self.blocks = Grid(-(-np.array(self.grid.shape) // self.block), self.grid.affine @ step, self.grid.unit)

    def system(
        self, mapping: Mapping, previous: Residual | None, window: float = 1.0, squared: bool = False
    ) -> tuple[Array, Residual]:
        """The weighted force and curvature at each block, and then, if `squared`, the square of the images' force."""
        shift = None if mapping.u is None else mapping.field_on(self.grid)
        warped = warp(self.moving, mapping.index_map(self.grid, self.moving_grid), self.grid.shape, shift, fill=np.nan)
        del shift
        sums = moments(self.fixed, warped, self.block)
        del warped
        residual, weights = self._weigh(sums, previous)
        system = sums[: SQUARES + squared]
        system[:SQUARES] *= weights
        if squared:
            np.einsum("a...,a...->...", system[:3], system[:3], out=system[SQUARES])
        if self.landmarks is not None:
            self._add_landmarks(system, mapping, window)
        return system, residual

    def _weigh(self, sums: Array, previous: Residual | None) -> tuple[Residual, Array]:
        squares, count = smooth(sums[SQUARES:], _POOLING / self.blocks.voxel)
        sizes = np.sqrt(squares / (count + np.float32(1e-6)))
        # The mixture changes slowly, so one round of EM serves a few steps.
        if previous is None or previous.age == _EM_PERIOD - 1:
            residual = self._fit_mixture(sums, sizes, previous)
        else:
            residual = replace(previous, sizes=sizes, age=previous.age + 1)
        return residual, residual.table.take(_bins(sizes, residual.top), mode="clip")

    def _fit_mixture(self, sums: Array, sizes: Array, previous: Residual | None) -> Residual:
        top, floor = float(sizes.max()) + 1e-6, _LEAST_DEVIATION[self.raw]
        values = np.arange(_BINS)[None] * (top / (_BINS - 1))
        # Flat background that both images share is left out, or one component would collapse onto it.
        some = slice(None, None, sampling_step(sizes.size, 6000))
        flat = sums.reshape(len(sums), -1)[:, some]
        activity = flat[CURVATURE.diagonal()].sum(0)
        active = flat[COUNT] * (activity > (1e-3 if self.raw else 0.1) * activity.mean())
        counts = np.bincount(_bins(sizes.reshape(-1)[some], top), active, _BINS)
        total = counts.sum() + 1e-12
        if not self.adaptive:
            mixture = Mixture(np.ones(1), np.zeros((1, 1)), np.full((1, 1), _SSD_DEVIATION[self.raw]))
        elif previous is None:
            typical = np.sqrt(counts @ values[0] ** 2 / total) + floor
            start = Mixture(np.full(2, 0.5), np.zeros((2, 1)), typical * np.array([[0.5], [1.5]]), _POOLED_SAMPLES)
            mixture = start.refit(values, counts, floor=floor, centred=True, steps=3)
        else:
            mixture = previous.mixture.refit(values, counts, floor=floor, centred=True)
        table = self.confidence * mixture.deviations[:, 0] ** -2.0 @ mixture.responsibilities(values)
        energy = -float(counts @ mixture.log_density(values)) / (total * mixture.pooled)
        return Residual(mixture, sizes, self.blocks, energy, as_float32(table), top)

    def _add_landmarks(self, system: Array, mapping: Mapping, window: float) -> None:
        """Each pair is a spring that stiffens as it stretches: a click is a little off, but never far."""
        assert self.landmarks is not None
        here = as_float32(self.grid.to_index(self.landmarks[0]).T)
        wanted = self.grid.to_index(map_points(np.linalg.inv(mapping.matrix), self.landmarks[1])).T
        miss = (wanted - mapping.displaced(here, self.grid)) * self.grid.spanned[:, None]
        last = np.array(self.blocks.shape) - 1
        block = tuple(np.rint(self.blocks.to_index(self.landmarks[0])).clip(0, last).astype(int).T)
        typical, slack = (
            float(system[CURVATURE.diagonal()].mean()) + 1.0,
            _SLACK_LINEAR if mapping.u is None else _SLACK,
        )
        windows = np.minimum(slack + ((miss.T * self.grid.voxel / _TELLING) ** 2).sum(1), _TAUT)
        weight = windows * typical * (2.5 * window) ** self.grid.spanned.sum()
        for axis in np.flatnonzero(self.grid.spanned):
            stiffness = weight * self.grid.voxel[axis] ** 2
            np.add.at(system[axis], block, stiffness * miss[axis])
            np.add.at(system[CURVATURE[axis, axis]], block, stiffness)
