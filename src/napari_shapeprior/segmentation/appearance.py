"""What the structure and its surroundings look like in the image at hand."""

import numpy as np

from ..kernels.contrast import blur, edge_strength
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.products import multiply
from ..kernels.regions import look_up, tally
from ..kernels.sampling import sampling_step
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.mixture import Mixture
from .contour import BAND

_BINS = (48,), (24, 8), (20, 6, 3)  # for one, two and three principal components
_COMPONENTS = 2, 4  # inside and outside
_KNEE = 7.0  # where compression sets in, in the structure's own deviations
_LEAST_DEVIATION = 0.056  # as a share of the range
_NARROW = 0.043  # the deviation of the local components
_REACH = 4.0  # how far out the surroundings count, in thicknesses
_GAP = 0.6  # voxels, at most
_CELLS = 9  # across the region
_CELL_BLUR = 1.3
_BACKING = 0.13  # the weight of the overall mixtures, beside the fullest cell's
_SURE = 4.5  # the log ratio at which the force levels off
_SEPARATION_POWER = 0.6  # mixtures that overlap push less
_DENOISE = 0.42  # voxels
_EDGE_SCALE = 0.85  # as a share of the mean edge along the contour
_LEAST_G = 0.19


def _contrast(values: Array, inside: Array) -> Array:
    """Up to three principal components, linear around the structure's own intensities and compressed beyond them."""
    flat = values.reshape(len(values), -1)
    stride = sampling_step(flat.shape[1], 4000)
    some, within = flat[:, ::stride].astype(float), inside.reshape(-1)[::stride]
    known = ~np.isnan(some[0])
    if known.sum() < 4:
        raise InputError("Nearly all data is missing where the structure is placed. Place it on the image.")
    some, within = some[:, known], within[known]
    if len(values) > 1:
        axes = np.linalg.eigh(np.cov(some))[1].T[::-1][:3]
        axes *= np.sign(axes.sum(1, keepdims=True) + 1e-9)
        values, some = np.einsum("pc,czyx->pzyx", as_float32(axes), values), axes @ some
    own = some[:, within] if within.any() else some
    centre = np.median(own, 1, keepdims=True)
    knee = _KNEE * max(np.median(np.abs(own[0] - centre[0])), 0.1 * some[0].std(), 1e-6)
    out = values - as_float32(centre).reshape(-1, 1, 1, 1)
    out *= np.float32(1 / knee)
    return np.arcsinh(out, out=out)


def _quantise(features: Array) -> tuple[Array, Array]:
    """A code for each voxel, and each code's features (dimensions, codes), scaled alike. Missing data has the last."""
    flat = features.reshape(len(features), -1)
    low, high = np.nanpercentile(flat[:, :: sampling_step(flat.shape[1], 4000)], (0.2, 99.8), axis=1)
    bins = _BINS[len(features) - 1]
    spans = np.maximum(high - low, 1e-6)
    index = np.zeros(flat.shape[1], np.float32)
    for values, start, span, count in zip(flat, low, spans, bins, strict=True):
        index = index * count + np.floor((values - np.float32(start)) * np.float32(count / span)).clip(0, count - 1)
    total = int(np.prod(bins))
    codes = np.fmin(index, total).astype(np.uint16)
    used = np.flatnonzero(np.bincount(codes, minlength=total)[:total])
    renumber = np.full(total + 1, len(used), np.uint16)
    renumber[used] = np.arange(len(used))
    centres = (np.array(np.unravel_index(used, bins)) + 0.5) / np.array(bins)[:, None]
    return renumber[codes].reshape(features.shape[1:]), centres * np.sqrt(spans / spans[0])[:, None]


def _first_mixture(centres: Array, counts: Array, components: int) -> Mixture:
    order = np.argsort(centres[0], kind="stable")
    cumulative = np.cumsum(counts[order] + 1e-9)
    picks = order[np.searchsorted(cumulative, (np.arange(components) + 0.5) / components * cumulative[-1])]
    start = Mixture(np.full(components, 1 / components), centres[:, picks].T, np.full((components, len(centres)), 0.15))
    return start.refit(centres, counts, floor=_LEAST_DEVIATION, steps=4)


class Appearance:
    """The mixtures ``p_in`` and ``p_out`` and the edge indicator ``g``, on one grid."""

    def __init__(
        self, values: Array, grid: Grid, phi: Array, thickness: float, caution: float = 0, stacked: bool = False
    ) -> None:
        """`caution` is an inward force, as a share of the image's mean force on the contour.

        A `stacked` grid holds frames one above the other, which share their local mixtures.
        """
        self._caution = caution
        features = _contrast(blur(values, _DENOISE / grid.voxel, least=0.5), phi < 0)
        self._codes, self._centres = _quantise(features)
        # Voxels on the boundary are a blend of both sides, and would teach each side to claim the other's rim.
        gap = min(_GAP, thickness / 12)
        self._depths = -1.5 - thickness, -0.2, max(gap, 0.2), 1.5 + _REACH * thickness
        extent = grid.voxel * grid.shape
        self._cells = tuple(np.maximum(np.rint(_CELLS * extent / extent[grid.spanned].mean()), 1).astype(int).tolist())
        self._cells = (1, _CELLS, _CELLS) if stacked else self._cells
        nearness = np.exp(-0.5 * ((self._centres[:, None] - self._centres[..., None]) ** 2).sum(0) / _NARROW**2)
        self._nearness = as_float32(nearness / nearness.sum(0))
        self.mixtures: list[Mixture] = []
        strength = np.nan_to_num(edge_strength(features, grid.voxel), copy=False)
        near = strength[np.abs(phi) < 2]
        typical = _EDGE_SCALE * (near.mean() if near.size else strength.mean()) + 1e-6
        self.edges = as_float32(_LEAST_G + (1 - _LEAST_G) / (1 + (strength / np.float32(typical)) ** 2))

    def speed(self, phi: Array, band: float = BAND) -> Array:
        """Refit both mixtures by EM, and return ``log p_out − log p_in`` within `band` of the contour."""
        centres, known = self._centres, self._centres.shape[1]
        local = tally(self._codes, phi, known + 1, self._cells, self._depths)[:, :known]
        counts = local.sum((2, 3, 4), float)
        if self.mixtures:
            self.mixtures = [
                m.refit(centres, c, floor=_LEAST_DEVIATION) for m, c in zip(self.mixtures, counts, strict=True)
            ]
        else:
            self.mixtures = [_first_mixture(centres, c, k) for c, k in zip(counts, _COMPONENTS, strict=True)]
        overall = np.exp([mixture.log_density(centres) for mixture in self.mixtures]) + 1e-12
        overall /= overall.sum(1, keepdims=True)

        # Each stretch of boundary has neighbours of its own, so nearby voxels add narrow components to both.
        local = smooth(local, (_CELL_BLUR,) * 3).reshape(2, known, -1)
        nearby = local.sum(1, keepdims=True)
        backing = _BACKING * nearby.max(2, keepdims=True) + 1
        density = (
            np.array([multiply(self._nearness, side) for side in local]) + backing * as_float32(overall)[..., None]
        ) / (nearby + backing)
        density += np.float32(0.1 * np.exp(-_SURE) / known)
        ratio = np.log(density[1] / density[0])
        separation = 0.5 * np.abs(overall[0] - overall[1]).sum()
        table = np.zeros((known + 1, *self._cells), np.float32)
        table[:known] = (3 * np.tanh(ratio / _SURE) * separation**_SEPARATION_POWER).reshape(known, *self._cells)
        force = look_up(table, self._codes, phi, band)
        if self._caution and (near := force[np.abs(phi) < 2]).size:
            force += np.float32(self._caution) * np.abs(near).mean()
        return force
