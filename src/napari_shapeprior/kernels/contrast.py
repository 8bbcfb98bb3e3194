"""Edge strength and local normalisation."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from .filters import resize, skipping_nan, smooth
from .jit import Array, as_float32, kernel
from .pool import run_rows

_ZERO = np.float32(0)


@kernel
def _add_squared_slope(low: Array, high: Array, scale: float, total: Array) -> None:
    for x in range(len(total)):
        slope = np.float32(scale) * (high[x] - low[x])
        total[x] += slope * slope if slope == slope else _ZERO


@kernel
def _edge_strength(image: Array, sizes: Array, out: Array, start: int, stop: int) -> None:
    channels, depth, height, width = image.shape
    for row in range(start, stop):
        z, y = divmod(row, height)
        total = out[z, y]
        total.fill(0)
        z0, z1, y0, y1 = max(z - 1, 0), min(z + 1, depth - 1), max(y - 1, 0), min(y + 1, height - 1)
        for c in range(channels):
            line = image[c, z, y]
            if depth > 1:
                _add_squared_slope(image[c, z0, y], image[c, z1, y], 1 / ((z1 - z0) * sizes[0]), total)
            if height > 1:
                _add_squared_slope(image[c, z, y0], image[c, z, y1], 1 / ((y1 - y0) * sizes[1]), total)
            if width > 1:
                _add_squared_slope(line, line[2:], 0.5 / sizes[2], total[1:-1])
                _add_squared_slope(line, line[1:], 1 / sizes[2], total[:1])
                _add_squared_slope(line[-2:], line[-1:], 1 / sizes[2], total[-1:])
        line = image[0, z, y]
        for x in range(width):
            total[x] = np.sqrt(total[x]) if line[x] == line[x] else line[x]


def edge_strength(image: Array, sizes: Array) -> Array:
    """The gradient's length over all channels of `image` (channels, z, y, x), whose voxels measure `sizes`."""
    out = np.empty(image.shape[1:], np.float32)
    run_rows(_edge_strength, image.shape[1] * image.shape[2], image.size, as_float32(image), as_float32(sizes), out)
    return out


@kernel
def _map_tones(values: Array, table: Array, low: float, high: float, out: Array, start: int, stop: int) -> None:
    last = np.float32(len(table) - 1.001)
    offset, scale = np.float32(low), np.float32(last / (high - low))
    for row in range(start, stop):
        line, target = values[row], out[row]
        for x in range(len(line)):
            position = (line[x] - offset) * scale
            clamped = min(position, last) if position > _ZERO else _ZERO
            i = np.uint32(clamped)
            tone = table[i] + (clamped - np.float32(i)) * (table[i + np.uint32(1)] - table[i])
            target[x] = tone if position == position else position


def map_tones(image: Array, table: Array, low: float, high: float) -> Array:
    """Interpolate each value in a table that runs evenly from `low` to `high`."""
    lines = as_float32(image).reshape(-1, image.shape[-1])
    out = np.empty_like(lines)
    run_rows(_map_tones, len(lines), out.size * 2, lines, as_float32(table), low, high, out)
    return out.reshape(image.shape)


@lru_cache(256)
def _blur_plan(shape: tuple[int, ...], sigmas: tuple[float, ...]) -> tuple[tuple[int, ...], list[float]]:
    """The shape on which to smooth, and the deviations there."""
    deviations = np.array(sigmas)
    small = np.where(deviations >= 3, np.maximum(np.ceil(shape / (deviations / 1.5 + 1e-9)), 1), shape).astype(int)
    step = shape / small
    # Resizing there and back smooths too, with a variance of a third of a coarse voxel.
    return tuple(small.tolist()), np.sqrt(np.maximum((deviations / step) ** 2 - (step > 1) / 3, 0)).tolist()


def blur(array: Array, sigmas: Iterable[float], least: float = 0.0) -> Array:
    """Gaussian smoothing that skips NaN, at a cost that does not grow with the deviation."""
    shape = array.shape[-3:]
    small, remaining = _blur_plan(shape, tuple(map(float, sigmas)))
    return skipping_nan(lambda part: resize(smooth(resize(part, small), remaining), shape), array, least)


@kernel
def _sum_known(values: Array) -> tuple[float, float]:
    total, count = 0.0, 0.0
    for x in range(len(values)):
        known = values[x] == values[x]
        total, count = total + (values[x] if known else 0.0), count + known
    return total, count


@kernel
def _divide_by_root(values: Array, variance: Array, floor: float, out: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        top, bottom, target = values[row], variance[row], out[row]
        for x in range(len(target)):
            target[x] = top[x] / np.sqrt(bottom[x] + np.float32(floor))


def normalise_locally(image: Array, sigmas: Array, quiet: float) -> Array:
    """The image (z, y, x) with zero mean and unit variance in a Gaussian window.

    Where the local variance is below `quiet` times its mean, the result fades to zero instead of magnifying noise.
    """
    out = image - blur(image, sigmas)
    variance = blur(out * out, sigmas)
    total, count = _sum_known(variance.reshape(-1))
    lines = out.reshape(-1, out.shape[-1])
    floor = quiet * total / max(count, 1) + 1e-12
    run_rows(_divide_by_root, len(lines), out.size // 2, lines, variance.reshape(lines.shape), floor, lines)
    return out


def edge_directions(image: Array, voxel: Array, window: float, quiet: float) -> Array:
    """Which way the edges of an image (z, y, x) run in a `window`, whichever side is brighter.

    There is a channel for each pair i ≤ j of the axes that it spans. For a unit vector n, ``Σ nᵢ nⱼ out`` is 1 across a
    clear edge, and 0 on average in noise. Slopes far below `quiet` times the usual square count for little.
    """
    axes = np.flatnonzero(np.array(image.shape) > 1)
    slopes = np.nan_to_num([np.gradient(image, float(voxel[axis]), axis=axis) for axis in axes])
    rows, columns = np.triu_indices(len(axes))
    products, own = slopes[rows] * slopes[columns], rows == columns
    floor = quiet * np.sqrt(products[own].sum(0)).mean() ** 2 + np.float32(1e-12)
    products = smooth(products, window / voxel)
    trace = products[own].sum(0)
    products[own] -= trace / len(axes)
    products[~own] *= 2
    return products / ((trace + floor) * (1 - 1 / len(axes)))
