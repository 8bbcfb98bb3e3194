"""From a user's image and mask to what the solvers read."""

from typing import Any

import numpy as np

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.sampling import sampling_step
from .errors import BlankError, InputError
from .grid import Grid
from .transform import labels_on
from .volume import Volume, as_labels

TRACE = 1e-3  # the least share of known voxels from which a mean is taken
_MENDING = 0.6  # voxels; with that share, it reaches two into a gap
_SAMPLES = 20_000
_LEAST_GAP, _FLAT = 0.25, 0.05  # as shares of the range: from padding up to the background, and within that
_LEAST_TONES = 50  # a drawing with fewer may mean each of them


def mask_on(mask: Any, name: str, grid: Grid) -> Array:
    """Where a mask on any grid is not zero, on `grid`."""
    volume = as_labels(mask, name, grid)
    marked = labels_on(Volume(volume.data != 0, volume.grid), grid)
    if not marked.data.any():
        raise InputError(f"The {name} marks no voxel of its image. Paint the region, and check that the two overlap.")
    return marked.data


def _floor(values: Array, least: float) -> float:
    """The `least` value, unless that pads the image far below a background of its own, as around a CT's circle.

    Only a negative background counts: zero around masked tissue is no padding, and its edge must stay.
    """
    if least >= 0 or not 100 < len(rest := values[values > least]) < len(values):
        return least
    floor, near, top = np.percentile(rest, (5, 12, 99.8))
    apart = floor < 0 and floor - least > _LEAST_GAP * (top - floor) and near - floor < _FLAT * (top - floor)
    return float(floor) if apart and len(np.unique(rest)) > _LEAST_TONES else least


def intensities(image: Volume, name: str, mask: Array | None = None) -> tuple[Array, float, float]:
    """A float32 copy (channel, z, y, x) scaled to about 0 to 1, and the values that became 0 and 1.

    Masked-out and non-finite voxels are NaN. Padding and stray extremes are clipped, lest they set the scale.
    """
    data = np.moveaxis(image.loaded().reshape(*image.grid.shape_3d, -1), -1, 0)
    known: Any = None if mask is None else mask.reshape(image.grid.shape_3d)
    if data.dtype.kind == "f" and not np.isfinite([data.min(), data.max()]).all():
        known = np.isfinite(data).all(0) & (True if known is None else known)
    values = data if known is None else data[:, known]
    if not values.size or (least := float(values.min())) == (most := float(values.max())):
        where = "" if mask is None else " inside its mask"
        raise BlankError(f"The {name} is blank{where}: it has fewer than two values. Choose an image with contrast.")

    some = values.flat[:: sampling_step(values.size, _SAMPLES)].astype(float)
    some = np.maximum(some, floor := _floor(some, least))
    # Background is often one value that fills most of the image, and says nothing about the range of the rest.
    middle = np.median(some)
    some = np.r_[middle, some[some != middle]]
    low, high = np.percentile(some, (0.2, 99.8)) if len(some) > 100 else (floor, most)
    low, high = min(low, middle), max(high, middle)
    low, high = max(floor, low - 2 * (high - low)), min(most, high + 2 * (high - low))

    out = np.empty(data.shape, np.float32)
    wide = data.dtype.itemsize > 2 and data.dtype != np.float32  # subtract first, so that an offset costs no precision
    with np.errstate(over="ignore", invalid="ignore"):  # only in voxels that are clipped or marked missing below
        if wide or high - low > 1e30:
            np.divide(data - np.float64(low), high - low, out=out, casting="same_kind")
        else:
            np.subtract(data, low, out=out, dtype=np.float32)
            out /= high - low
    if least < low or most > high:
        out.clip(0, 1, out=out)
    if known is not None:
        out[:, ~known] = np.nan
    return out, float(low), float(high)


def mended(values: Array) -> Array:
    """With narrow gaps (NaN) interpolated. Resampling widens every gap, so scattered ones would leave nothing."""
    if not np.isnan(values.min()):
        return values
    filled = blur(values, [_MENDING] * 3, TRACE)
    np.copyto(filled, values, where=~np.isnan(values))
    return filled
