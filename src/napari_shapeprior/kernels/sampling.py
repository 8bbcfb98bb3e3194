"""Interpolation of images and labels at arbitrary positions, given as (z, y, x) indices.

A position more than half a voxel past the edge is outside; nearer than that, the edge repeats. Along an axis of one
voxel nothing is outside. The kernels check no bounds: `_locate` clamps every position, NaN included.
"""

import math

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows
from .products import multiply

_BATCH = 1024
_ZERO, _HALF = np.float32(0), np.float32(0.5)
_ON_SLICE = np.float32(1e-5)  # positions this near a slice are read from it alone, which takes half the time


@kernel
def _locate(shape: tuple[int, int, int], positions: Array, count: int, corner: Array, inside: Array) -> None:
    """Find the flat index of each cell's first corner, and replace the positions by their fractions in the cell."""
    for i in range(count):
        corner[i], inside[i] = 0, 1
    for axis in range(3):
        size, along = np.uint32(shape[axis]), positions[axis]
        last, last_cell = np.float32(shape[axis] - 1), np.float32(max(shape[axis] - 2, 0))
        margin = _HALF if size > 1 else np.float32(np.inf)
        for i in range(count):
            position = along[i] if along[i] > _ZERO else _ZERO
            position = position if position < last else last
            cell = min(np.floor(position), last_cell)
            inside[i] = inside[i] if abs(position - along[i]) <= margin else _ZERO
            corner[i] = corner[i] * size + np.uint32(np.int32(cell))
            along[i] = position - cell


@kernel
def _interpolate(source: Array, positions: Array, count: int, fill: float, clamp: bool, out: Array, first: int) -> None:
    """Fill out[:, first : first + count] from the first `count` positions, which are overwritten."""
    corner, inside = np.empty(count, np.uint32), np.empty(count, np.float32)
    _locate(source.shape[1:], positions, count, corner, inside)
    channels, depth, height, width = source.shape
    dx, dy, dz = np.uint64(width > 1), np.uint64(width * (height > 1)), np.uint64(height * width)
    fz, fy, fx = positions[0], positions[1], positions[2]
    between = 0
    for i in range(count if depth > 1 else 0):
        between += (fz[i] > _ON_SLICE) & (fz[i] < 1 - _ON_SLICE)
    for i in range(count if depth > 1 and not between else 0):
        corner[i] += np.uint32(dz) * np.uint32(fz[i] > _HALF)
    for channel in range(channels):
        v, target = source[channel].reshape(-1), out[channel, first:]
        if not between:
            for i in range(count):
                a = np.uint64(corner[i])
                b, t = a + dy, fx[i]
                p, q = v[a] + t * (v[a + dx] - v[a]), v[b] + t * (v[b + dx] - v[b])
                target[i] = p + fy[i] * (q - p)
        else:
            for i in range(count):
                a = np.uint64(corner[i])
                b, c, d, t = a + dy, a + dz, a + dy + dz, fx[i]
                p, q = v[a] + t * (v[a + dx] - v[a]), v[b] + t * (v[b + dx] - v[b])
                r, s = v[c] + t * (v[c + dx] - v[c]), v[d] + t * (v[d + dx] - v[d])
                p, r = p + fy[i] * (q - p), r + fy[i] * (s - r)
                target[i] = p + fz[i] * (r - p)
        for i in range(0 if clamp else count):
            target[i] = target[i] if inside[i] else np.float32(fill)


@kernel
def _sample(source: Array, positions: Array, fill: float, clamp: bool, out: Array, start: int, stop: int) -> None:
    batch = np.empty((3, _BATCH), np.float32)
    for first in range(start * _BATCH, min(stop * _BATCH, out.shape[1]), _BATCH):
        count = min(_BATCH, out.shape[1] - first)
        for axis in range(3):
            along, given = batch[axis], positions[axis, first:]
            for i in range(count):
                along[i] = given[i]
        _interpolate(source, batch, count, fill, clamp, out, first)


@kernel
def _warp(
    source: Array,
    matrix: Array,
    field: Array,
    shape: tuple[int, int, int],
    fill: float,
    clamp: bool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Fill batches of `out`, the flattened grid `shape`. `field`, if it has columns, is added before `matrix` acts."""
    index = np.zeros((3, _BATCH), np.float32)
    iz, iy, ix = index[0], index[1], index[2]
    for first in range(start * _BATCH, min(stop * _BATCH, out.shape[1]), _BATCH):
        count, done = min(_BATCH, out.shape[1] - first), 0
        while done < count:
            row, x = divmod(first + done, shape[2])
            z, y = divmod(row, shape[1])
            run = min(count - done, shape[2] - x)
            zs, ys, xs = iz[done:], iy[done:], ix[done:]
            for i in range(run):
                zs[i], ys[i], xs[i] = z, y, np.int32(x + i)
            done += run
        for axis in range(3 if field.shape[1] else 0):
            along, shift = index[axis], field[axis, first:]
            for i in range(count):
                along[i] += shift[i]
        _interpolate(source, move_positions(matrix, index), count, fill, clamp, out, first)


@kernel
def _vote(labels: Array, positions: Array, out: Array) -> None:
    corner, inside = np.empty(len(out), np.uint32), np.empty(len(out), np.float32)
    _locate(labels.shape, positions, len(out), corner, inside)
    depth, height, width = labels.shape
    dz, dy, dx = height * width * (depth > 1), width * (height > 1), 1 * (width > 1)
    flat, ids, shares = labels.reshape(-1), np.empty(8, labels.dtype), np.empty(8, np.float32)
    for i in range(len(out)):
        mixed = False
        for k in range(8):
            ids[k] = flat[corner[i] + (k >> 2) * dz + (k >> 1 & 1) * dy + (k & 1) * dx]
            mixed |= ids[k] != ids[0]
        winner, most = 0, _ZERO
        if mixed:
            for k in range(8):
                shares[k] = 1
                for axis in range(3):
                    shares[k] *= positions[axis, i] if k >> (2 - axis) & 1 else 1 - positions[axis, i]
            for k in range(8):
                share = _ZERO
                for other in range(8):
                    share += shares[other] if ids[other] == ids[k] else _ZERO
                if share > most:
                    winner, most = k, share
        out[i] = ids[winner]
        if not inside[i]:
            out[i] = 0


@kernel
def move_positions(matrix: Array, positions: Array) -> Array:
    """Apply a 4 × 4 matrix to `positions` (3, n) of the same dtype. A BLAS product would start threads of its own."""
    out = np.empty_like(positions)
    z, y, x = positions[0], positions[1], positions[2]
    for axis in range(3):
        along, a, b, c, d = out[axis], matrix[axis, 0], matrix[axis, 1], matrix[axis, 2], matrix[axis, 3]
        for i in range(len(along)):
            along[i] = a * z[i] + b * y[i] + c * x[i] + d
    return out


def warp(
    source: Array, matrix: Array, shape: tuple[int, ...], field: Array | None = None, fill: float | None = None
) -> Array:
    """Linearly interpolate `source` (channels, z, y, x) at ``matrix @ (index + field)`` for each index of `shape`.

    Outside, the result is `fill`, or the nearest edge value if that is None.
    """
    out = np.empty((len(source), *shape), np.float32)
    flat = out.reshape(len(source), -1)
    shifts = np.empty((3, 0), np.float32) if field is None else as_float32(field).reshape(3, -1)
    arguments = as_float32(source), as_float32(matrix), shifts, shape
    run_rows(_warp, -(-flat.shape[1] // _BATCH), out.size * 3, *arguments, float(fill or 0), fill is None, flat)
    return out


def sample(source: Array, positions: Array, fill: float | None = None) -> Array:
    """Linearly interpolate `source` (channels, z, y, x) at `positions` (3, n), giving (channels, n)."""
    out = np.empty((len(source), positions.shape[1]), np.float32)
    arguments = as_float32(source), as_float32(positions), float(fill or 0), fill is None, out
    run_rows(_sample, -(-out.shape[1] // _BATCH), out.size * 3, *arguments)
    return out


def sample_posed(image: Array, to_index: Array, points: Array) -> Array:
    """`image` (channels, z, y, x) at `points` (n, 3) under each of the matrices (m, 4, 4), as (channels, m, n)."""
    positions = multiply(to_index[:, :3].transpose(1, 0, 2).reshape(-1, 4), np.c_[points, np.ones(len(points))].T)
    return sample(image, positions.reshape(3, -1)).reshape(len(image), len(to_index), -1)


def sample_labels(labels: Array, positions: Array) -> Array:
    """The id with the largest linear weight around each of `positions` (3, n), or 0 outside."""
    bits = np.require(labels, requirements=["C", "A", "W"]).view(f"u{labels.dtype.itemsize}")
    out = np.empty(positions.shape[1], bits.dtype)
    _vote(bits, np.array(positions, np.float32, order="C"), out)
    return out.view(labels.dtype)


def sampling_step(size: int, count: int) -> int:
    """A step through a flat array that gives about `count` values. It shares no factor with any side, so it cannot
    keep landing in one row or column.
    """
    step = max(size // count, 1)
    while math.gcd(step, size) > 1:
        step += 1
    return step
