"""What the structure and its surroundings look like in the image at hand."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..kernels.contrast import blur, edge_strength
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.regions import blended, encode, local_odds, look_up, tally
from ..kernels.sampling import sampling_step
from ..model.grid import Grid
from ..model.mixture import Mixture
from ..registration.features import Picture
from .contour import BAND
from .tones import Tones

_BINS = (48,), (24, 8), (20, 6, 3)  # for one, two and three principal components
_COMPONENTS = 2, 4  # inside and outside
_BINS_WITH_TEXTURE, _ROUGHNESS = (18, 6), 0.25  # and its weight beside a grey image's intensity
_CLEAR = 0.7  # a separation by intensity alone that needs no texture
_LEAST_DEVIATION = 0.056  # as a share of the range
_REACH = 4.0  # how far out the surroundings count, in thicknesses
_SEPARATION_POWER = 0.6  # mixtures that overlap push less
_DENOISE = 0.42  # voxels
_EDGE_SCALE = 0.85  # as a share of the mean edge along the contour
_LEAST_G = 0.19
_LAYERS = 6  # on each side of a guessed boundary
_FARTHEST = 0.25  # the weight of all that lies beyond them


@dataclass(frozen=True)
class Locality:
    """How closely the mixtures follow each stretch of boundary."""

    cells: int  # across the region
    blur: float  # in cells
    backing: float  # the weight of the overall mixtures, beside the fullest cell's
    narrow: float  # the deviation of the local components
    gap: float  # voxels outside the boundary that teach neither side, at most
    sure: float  # the log ratio at which the force levels off
    calmest: float  # a structure's deviation, as a share of the image's; air makes that of a CT large


BROAD = Locality(9, 1.3, 0.13, 0.043, 0.6, 4.5, 0.1)  # saved classifiers were trained on this
CLOSE = Locality(11, 0.75, 0.08, 0.07, 2.5, 2.7, 0.03)  # for a contour that a shape prior holds


def _quantise(features: Array, bins: tuple[int, ...]) -> tuple[Array, Array]:
    """A code for each voxel, and each code's features (dimensions, codes), scaled alike. Missing data has the last."""
    flat = features.reshape(len(features), -1)
    low, high = np.nanpercentile(flat[:, :: sampling_step(flat.shape[1], 4000)], (0.2, 99.8), axis=1)
    spans = np.maximum(high - low, 1e-6)
    codes, used = encode(flat, low, spans, bins)
    centres = (np.array(np.unravel_index(used, bins)) + 0.5) / np.array(bins)[:, None]
    return codes.reshape(features.shape[1:]), centres * np.sqrt(spans / spans[0])[:, None]


def _first_mixture(centres: Array, counts: Array, components: int) -> Mixture:
    order = np.argsort(centres[0], kind="stable")
    cumulative = np.cumsum(counts[order] + 1e-9)
    picks = order[np.searchsorted(cumulative, (np.arange(components) + 0.5) / components * cumulative[-1])]
    start = Mixture(np.full(components, 1 / components), centres[:, picks].T, np.full((components, len(centres)), 0.15))
    return start.refit(centres, counts, floor=_LEAST_DEVIATION, steps=4)


def _total_variation(densities: Array) -> float:
    """From 0 to 1: how little two densities have in common."""
    return float(np.abs(densities[0] - densities[1]).sum() / 2)


class Appearance:
    """The mixtures ``p_in`` and ``p_out`` and the edge indicator ``g``, on one grid.

    Each voxel has one of the `codes`, whose features are the `centres`. `nearness` spreads their counts into a density.
    """

    def __init__(self, values: Array, grid: Grid, phi: Array, thickness: float, locality: Locality = BROAD) -> None:
        self.grid, self._locality, cells = grid, locality, locality.cells
        values = blur(values, _DENOISE / grid.voxel, least=0.5)
        self._features = features = Tones.around(values, phi < 0, locality.calmest).of(values)
        self._strength = edge_strength(features, grid.voxel)
        self._encode(features, _BINS[len(features) - 1])
        # Voxels on the boundary are a blend of both sides, and would teach each side to claim the other's rim.
        gap = min(locality.gap, thickness / 12)
        self._depths = -1.5 - thickness, -0.2, max(gap, 0.2), 1.5 + _REACH * thickness
        extent = grid.voxel * grid.shape
        self._cells = tuple(np.maximum(np.rint(cells * extent / extent[grid.spanned].mean()), 1).astype(int).tolist())
        strength = np.fmax(self._strength, 0)
        near = strength[np.abs(phi) < 2]
        typical = _EDGE_SCALE * (near.mean() if near.size else strength.mean()) + 1e-6
        self.edges = as_float32(_LEAST_G + (1 - _LEAST_G) / (1 + (strength / np.float32(typical)) ** 2))

    def _encode(self, features: Array, bins: tuple[int, ...]) -> None:
        self.codes, self.centres = _quantise(features, bins)
        squares = ((self.centres[:, None] - self.centres[..., None]) ** 2).sum(0)
        nearness = np.exp(-0.5 * squares / self._locality.narrow**2)
        self.nearness = as_float32(nearness / nearness.sum(0))
        self.mixtures: list[Mixture] = []

    @property
    def grey(self) -> Picture:
        """The first principal component of the compressed intensities."""
        return Picture(self._features[:1], self.grid)

    def needs_texture(self, phi: Array, width: float) -> bool:
        """Whether the image is grey, and its levels within `width` of a contour do not tell the two sides apart."""
        return len(self._features) == 1 and self.separation(phi, max(width, 2)) < _CLEAR

    def add_texture(self) -> None:
        """Roughness tells a tissue from a blend of two others that is as bright."""
        both = np.array([self._features[0], np.sqrt(blur(self._strength, 1 / self.grid.voxel))])
        spreads = np.nanstd(both.reshape(2, -1)[:, :: sampling_step(self.grid.size, 4000)], 1)
        both[1] *= _ROUGHNESS * spreads[0] / (spreads[1] + 1e-6)
        self._encode(both, _BINS_WITH_TEXTURE)

    def speed(self, phi: Array, band: float = BAND) -> Array:
        """Refit both mixtures by EM, and return ``log p_out − log p_in`` within `band` of the contour."""
        centres, known, locality = self.centres, self.centres.shape[1], self._locality
        local = tally(self.codes, phi, known + 1, self._cells, self._depths)
        counts = np.einsum("szyxk->sk", local)[:, :known].astype(float)
        if self.mixtures:
            self.mixtures = [
                m.refit(centres, c, floor=_LEAST_DEVIATION) for m, c in zip(self.mixtures, counts, strict=True)
            ]
        else:
            self.mixtures = [_first_mixture(centres, c, k) for c, k in zip(counts, _COMPONENTS, strict=True)]
        overall = np.exp([mixture.log_density(centres) for mixture in self.mixtures]) + 1e-12
        overall /= overall.sum(1, keepdims=True)

        # Each stretch of boundary has neighbours of its own, so nearby voxels add narrow components to both.
        local = smooth(blended(local, self.nearness), (0, locality.blur, 0))
        local = smooth(local.reshape(*local.shape[:3], -1), (locality.blur, locality.blur, 0)).reshape(local.shape)
        odds = local_odds(local, overall, locality.backing, 0.1 * np.exp(-locality.sure) / known)
        strength = 3 * _total_variation(overall) ** _SEPARATION_POWER
        return look_up(strength * np.tanh(np.log(odds) / locality.sure), self.codes, phi, band)

    def separation(self, phi: Array, width: float) -> float:
        """From 0 to 1: how little the intensities within `width` of a contour have in common on its two sides."""
        known = self.centres.shape[1]
        counts = tally(self.codes, phi, known + 1, (1, 1, 1), (-width, 0, 0, width)).reshape(2, -1)[:, :known]
        if not counts.any(1).all():
            return 0
        return _total_variation(counts / counts.sum(1, keepdims=True) @ self.nearness.T)

    def unmixed(self, guess: Array, stray: float) -> Array:
        """The force everywhere, from −1 to 1, if the true boundary lies about `stray` voxels from that of `guess`.

        Each side of a poor guess holds some of the other, so EM shares every voxel out between the two.
        """
        known, count = self.centres.shape[1], 2 * _LAYERS + 1
        layers = np.rint(guess / np.float32(stray) + _LAYERS).clip(0, count - 1).astype(np.intp)
        counts = np.bincount((layers * (known + 1) + self.codes).reshape(-1), minlength=count * (known + 1))
        counts = counts.reshape(count, -1)[:, :known] * np.r_[np.ones(count - 1), _FARTHEST][:, None]
        odds, ratio = np.arange(-_LAYERS, _LAYERS + 1)[:, None], np.zeros(known)
        for _ in range(6):
            outside = (counts * expit(odds + ratio)).sum(0)
            sides = np.array([counts.sum(0) - outside, outside]) @ self.nearness.T
            sides = sides / (sides.sum(1, keepdims=True) + 1e-9) + 1e-3 / known
            ratio = np.log(sides[1] / sides[0])
        return as_float32(np.r_[np.tanh(ratio / self._locality.sure), 0]).take(self.codes)
