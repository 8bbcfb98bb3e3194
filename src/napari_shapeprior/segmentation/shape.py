"""The shape block: the pose, the sparse weights, and the prior that they give."""

import numpy as np

from ..kernels.filters import resize, smooth
from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid
from ..model.layout import scale_of
from .dictionary import Dictionary
from .placement import Placement
from .pose import Band, fit_pose, misfits, sample_band
from .weights import weights_for

_LEAST_SAMPLES = 8
_GIVE = 0.25


class PosedShapes:
    """The prior ``ψ = (Dw)∘T⁻¹``, where T is one affine pose."""

    def __init__(
        self,
        dictionary: Dictionary,
        placement: Placement,
        grid: Grid,
        shape_weight: float,
        sparsity: float,
    ) -> None:
        self._dictionary, self._placement, self._factors = dictionary, placement, (shape_weight, sparsity)
        self.pose, self.weights = placement.anchor, np.full(len(dictionary.shapes), 1 / len(dictionary.shapes))
        scale = scale_of(placement.anchor, grid)
        self.thickness, self.spread = dictionary.thickness / scale, dictionary.spread / scale

    def on(self, grid: Grid) -> Array:
        """ψ in the grid's finest voxel."""
        mix = self._dictionary.mix(self.weights) * np.float32(1 / (scale_of(self.pose, grid) * grid.finest))
        return self._posed(mix, grid)

    def leeway_on(self, grid: Grid) -> Array:
        return self._posed(self._dictionary.leeway, grid)

    def _posed(self, in_frame: Array, grid: Grid) -> Array:
        return warp(in_frame, self._dictionary.frame.inverse @ self.pose @ grid.affine, grid.shape)[0]

    def align(self, phi: Array, grid: Grid) -> None:
        """Fit the pose alone. Weights from a pose that is off would go to examples that are off the same way."""
        if len((band := sample_band(phi, grid)).points) >= _LEAST_SAMPLES:
            self._fit_pose(band, self._misfits(band, grid), grid)

    def _misfits(self, band: Band, grid: Grid) -> Array:
        return misfits(band, self._dictionary.shapes, self._dictionary.frame, self.pose, grid)

    def _fit_pose(self, band: Band, misfit: Array, grid: Grid) -> None:
        placed = self._placement
        self.pose = fit_pose(band, self.weights @ misfit, self.pose, placed.anchor, placed.tie, grid, placed.box)

    def fit(self, phi: Array, grid: Grid) -> Array:
        """Fit the pose and the weights to `phi`, and return ψ."""
        band = sample_band(phi, grid)
        if len(band.points) < _LEAST_SAMPLES:
            return self.on(grid)
        misfit = self._misfits(band, grid)
        self.weights = weights_for(misfit, *self._factors)
        self._fit_pose(band, misfit, grid)
        psi = self.on(grid)
        return psi + self._broad_part(phi - psi, phi, grid)

    def _broad_part(self, difference: Array, phi: Array, grid: Grid) -> Array:
        """Few examples cannot span every gentle bulge, so the prior gives way to part of any broad difference."""
        width = self.thickness
        coarse, near = grid.coarsened(width / 1.5), np.maximum(3 - np.abs(phi), 0)
        total, weight = smooth(resize(np.stack([near * difference, near]), coarse.shape), width / coarse.spacing)
        return resize(np.float32(_GIVE) * total / (weight + np.float32(1e-3)), grid.shape)
