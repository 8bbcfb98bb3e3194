"""Separable Gaussian smoothing and resizing over the last three axes."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_SEGMENT = 2048  # values summed at a time, so that the partial sum stays in the first-level cache
_NEGLIGIBLE_SIGMA = 0.25


@kernel
def _mix_rows(source: Array, index: Array, weight: Array, out: Array, start: int, stop: int) -> None:
    """out[a, i] = Σₖ weight[i, k] source[a, index[i, k]], for an even number of taps."""
    count, length = out.shape[1:]
    for row in range(start, stop):
        a, i = divmod(row, count)
        for begin in range(0, length, _SEGMENT):
            end = min(begin + _SEGMENT, length)
            total = out[a, i, begin:end]
            for k in range(0, index.shape[1], 2):
                p, q = source[a, index[i, k], begin:end], source[a, index[i, k + 1], begin:end]
                u, v = weight[i, k], weight[i, k + 1]
                if k == 0:
                    for x in range(end - begin):
                        total[x] = u * p[x] + v * q[x]
                else:
                    for x in range(end - begin):
                        total[x] += u * p[x] + v * q[x]


@kernel
def _mix_columns(source: Array, index: Array, weight: Array, out: Array, start: int, stop: int) -> None:
    """The same along the last axis, with the taps first in `index` and `weight`."""
    for row in range(start, stop):
        line, total = source[row], out[row]
        for x in range(len(total)):
            total[x] = 0
        for k in range(0, len(index), 2):
            i, j, u, v = index[k], index[k + 1], weight[k], weight[k + 1]
            for x in range(len(total)):
                total[x] += u[x] * line[i[x]] + v[x] * line[j[x]]


@kernel
def _convolve_columns(source: Array, taps: Array, batch: int, out: Array, start: int, stop: int) -> None:
    """Convolve each line with symmetric taps. Lines are padded and joined so that short ones vectorise too."""
    length, radius = source.shape[1], len(taps) // 2
    width = length + 2 * radius
    padded, total = np.empty(batch * width, np.float32), np.empty(batch * width, np.float32)
    for first in range(start * batch, stop * batch, batch):
        count = min(batch, len(source) - first)
        for row in range(count):
            line, target = source[first + row], padded[row * width + radius :]
            for x in range(length):
                target[x] = line[x]
            for x in range(radius):
                padded[row * width + x], target[length + x] = line[0], line[length - 1]
        centre, tap = padded[radius:], taps[radius]
        for x in range(count * width - 2 * radius):
            total[x] = tap * centre[x]
        for k in range(radius):
            left, right, tap = padded[k:], padded[2 * radius - k :], taps[k]
            for x in range(count * width - 2 * radius):
                total[x] += tap * (left[x] + right[x])
        for row in range(count):
            line, target = total[row * width :], out[first + row]
            for x in range(length):
                target[x] = line[x]


@lru_cache(256)
def _gaussian(sigma: float) -> Array:
    radius = max(1, int(2.5 * sigma + 0.5))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return as_float32(taps / taps.sum())


@kernel
def _table(first: Array, weight: Array, size: int) -> tuple[Array, Array]:
    """The indices and weights of an even number of taps, from each row's `first` index and its `weight`s."""
    rows, taps = weight.shape
    index, shares = np.empty((rows, taps + taps % 2), np.uint32), np.zeros((rows, taps + taps % 2), np.float32)
    for row in range(rows):
        total = 0.0
        for k in range(taps):
            total += weight[row, k]
        for k in range(index.shape[1]):
            index[row, k] = min(max(first[row] + k % taps, 0), size - 1)
        for k in range(taps):
            shares[row, k] = weight[row, k] / total
    return index, shares


@lru_cache(256)
def _smoothing_table(size: int, sigma: float) -> tuple[Array, Array]:
    taps = _gaussian(sigma)
    return _table(np.arange(size) - len(taps) // 2, np.full((size, len(taps)), taps, float), size)


@lru_cache(256)
def _resizing_table(size: int, new_size: int) -> tuple[Array, Array]:
    """A tent as wide as the coarser voxel: linear interpolation upwards, and anti-aliased downwards."""
    step = size / new_size
    reach = max(step, 1.0)
    centres = (np.arange(new_size)[:, None] + 0.5) * step - 0.5
    index = np.floor(centres - reach) + 1 + np.arange(math.ceil(2 * reach))
    return _table(index[:, 0].astype(int), np.maximum(1 - np.abs(index - centres) / reach, 0), size)


def _mix(array: Array, axis: int, index: Array, weight: Array) -> Array:
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    out = np.empty((*before, len(index), *after), np.float32)
    lines, cost = math.prod(before), out.size * index.shape[1]
    if after:
        source, target = array.reshape(lines, array.shape[axis], -1), out.reshape(lines, len(index), -1)
        run_rows(_mix_rows, lines * len(index), cost // 8, source, index, weight, target)
    else:
        tables = np.ascontiguousarray(index.T), np.ascontiguousarray(weight.T)
        run_rows(_mix_columns, lines, cost, array.reshape(lines, -1), *tables, out.reshape(lines, -1))
    return out


def smooth(array: Array, sigmas: Iterable[float]) -> Array:
    """Gaussian smoothing with one deviation per axis, in voxels; edges repeat. May return the input itself."""
    array = as_float32(array)
    for axis, sigma in enumerate(map(float, sigmas), array.ndim - 3):
        size = array.shape[axis]
        if size == 1 or sigma < _NEGLIGIBLE_SIGMA:
            continue
        if axis < array.ndim - 1:
            array = _mix(array, axis, *_smoothing_table(size, sigma))
        else:
            lines, taps = array.reshape(-1, size), _gaussian(sigma)
            array, batch = np.empty_like(array), max(1, _SEGMENT // (size + len(taps)))
            jobs, cost = -(-len(lines) // batch), lines.size * len(taps) // 8
            run_rows(_convolve_columns, jobs, cost, lines, taps, batch, array.reshape(-1, size))
    return array


def resize(array: Array, shape: tuple[int, ...]) -> Array:
    """Cover the same extent with another number of voxels. May return the input itself."""
    if array.shape[-3:] == shape:
        return as_float32(array)
    sizes = enumerate(zip(array.shape[-3:], shape, strict=True), -3)
    return _mix_axes(array, {axis: _resizing_table(old, new) for axis, (old, new) in sizes if old != new})


def on_lattice(array: Array, coordinates: Iterable[Array]) -> Array:
    """Interpolate `array` (channels, z, y, x) at every combination of the indices for each axis; edges repeat."""
    region, tables = [], {}
    for axis, along in enumerate(coordinates, -3):
        along = along.clip(0, array.shape[axis] - 1)
        cells = along.astype(int)
        low, high, share = cells.min(), min(cells.max() + 2, array.shape[axis]), (along - cells)[:, None]
        region.append(slice(low, high))
        tables[axis] = _table(cells - low, share * (-1.0, 1.0) + (1, 0), int(high - low))
    return _mix_axes(array[:, *region], tables)


def _mix_axes(array: Array, tables: dict[int, tuple[Array, Array]]) -> Array:
    """`tables` is by axis, counted from the end."""
    array = as_float32(array)
    # The last axis does not vectorise, so it goes when the array is smallest.
    shrinks = -1 in tables and len(tables[-1][0]) < array.shape[-1]
    for axis in sorted(tables, reverse=not shrinks):
        array = _mix(array, array.ndim + axis, *tables[axis])
    return array


def skipping_nan(linear_filter: Callable[[Array], Array], array: Array, least: float = 0.5) -> Array:
    """Filter the known values alone. The result is NaN where they carry no more than `least` of the weight."""
    if not math.isnan(array.min()):
        return linear_filter(array)
    known = ~np.isnan(array)
    weight = linear_filter(as_float32(known))
    weight[weight <= least] = np.nan
    return linear_filter(np.where(known, array, np.float32(0))) / weight
