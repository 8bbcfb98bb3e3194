"""Extremes that only one image has, such as metal or hot pixels, which would drown all else in it."""

from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import sampling_step
from .features import Picture

_RARE, _UNCOMMON = 0.04, 0.12  # shares of the voxels, at either end
_GLARING, _KEPT = 1.7, 0.6  # times the other image's tail
_LEAST_TAIL = 1.0
_SAMPLES = 5000


def without_glare(fixed: Picture, moving: Picture) -> tuple[Picture, Picture]:
    """Where both images have extremes they stay, for they may be all that there is to match."""
    ours, theirs = _sorted_sample(fixed.values), _sorted_sample(moving.values)
    return _clipped(fixed, ours, theirs), _clipped(moving, theirs, ours)


def _sorted_sample(values: Array) -> Array:
    """With the true ends, and without the commonest value, which is often background."""
    some = values.reshape(-1)[:: sampling_step(values.size, _SAMPLES)]
    some = np.sort(np.r_[0, some[~np.isnan(some)], 1])
    return some[np.r_[True, some[1:] != some[len(some) // 2]]]


def _bulk(values: Array, share: float) -> tuple[float, float, float]:
    """The ends of all but that `share` on each side, and the longer tail beyond them in the bulk's widths."""
    low, high = values[[int(share * len(values)), -1 - int(share * len(values))]].tolist()
    return low, high, float(max(low - values[0], values[-1] - high) / (high - low + 1e-6))


def _clipped(picture: Picture, own: Array, other: Array) -> Picture:
    # The other's tail is measured generously: the same objects may cover more of it.
    (low, high, tail), usual = _bulk(own, _RARE), max(_bulk(other, _UNCOMMON)[2], _LEAST_TAIL)
    if low == high or tail < _GLARING * usual:
        return picture
    reach = _KEPT * usual * (high - low)
    low, high = max(low - reach, 0), min(high + reach, 1)
    return replace(picture, values=(picture.values.clip(low, high) - np.float32(low)) / np.float32(high - low))
