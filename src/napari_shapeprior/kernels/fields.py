"""Displacement fields (3, z, y, x), in voxels of their own grid: folding, and the inverse."""

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_ONE = np.float32(1)


@kernel
def _least_jacobian(field: Array, out: Array, start: int, stop: int) -> None:
    depth, height, width = out.shape
    u, least = field.reshape(3, -1), out.reshape(-1)
    plane = height * width
    edges = np.zeros((3, 2, 3, 1024), np.float32)  # axis, backward or forward, component
    result = np.empty(1024, np.float32)
    for first in range(start * 1024, min(stop * 1024, len(least)), 1024):
        n = min(1024, len(least) - first)
        for axis, shift, size in ((0, plane, depth), (1, width, height), (2, 1, width)):
            for side in range(2 if size > 1 else 0):
                low = first - shift * (1 - side)
                skip, end = max(-low, 0), min(n, len(least) - low - shift)
                for c in range(3):
                    a, b, edge = u[c, low + skip :], u[c, low + skip + shift :], edges[axis, side, c, skip:]
                    for i in range(end - skip):
                        edge[i] = b[i] - a[i]
                # Past the border the field repeats, so that edge is flat.
                period = shift * size
                for begin in range(side * (period - shift) - first % period, n, period):
                    for i in range(max(begin, 0), min(begin + shift, n)):
                        edges[axis, side, 0, i] = edges[axis, side, 1, i] = edges[axis, side, 2, i] = 0
        result[:] = np.inf
        for corner in range(8 if depth > 1 else 4):
            p, q, r = edges[0, corner >> 2], edges[1, corner >> 1 & 1], edges[2, corner & 1]
            for i in range(n):
                a, b, c, d, e, f = q[0, i], q[1, i] + _ONE, q[2, i], r[0, i], r[1, i], r[2, i] + _ONE
                volume = (p[0, i] + _ONE) * (b * f - c * e) - p[1, i] * (a * f - c * d) + p[2, i] * (a * e - b * d)
                result[i] = volume if volume < result[i] else result[i]
        for i in range(n):
            least[first + i] = result[i]


@kernel
def _map_with_slopes(field: Array, point: Array, out: Array) -> None:
    """out[:, 3] = point + field(point), and out[:, :3] is its Jacobian matrix."""
    out[:] = 0
    depth, height, width = field.shape[1:]
    pz, py, px = min(max(point[0], 0), depth - 1), min(max(point[1], 0), height - 1), min(max(point[2], 0), width - 1)
    z, y, x = min(int(pz), max(depth - 2, 0)), min(int(py), max(height - 2, 0)), min(int(px), max(width - 2, 0))
    for corner in range(8 if depth > 1 else 4):
        i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
        wz, wy, wx = 1 - abs(pz - z - i), 1 - abs(py - y - j), 1 - abs(px - x - k)
        for c in range(3):
            value = field[c, z + i, min(y + j, height - 1), min(x + k, width - 1)]
            out[c, 0] += value * (2 * i - 1) * wy * wx * (pz == point[0] and depth > 1)
            out[c, 1] += value * (2 * j - 1) * wz * wx * (py == point[1])
            out[c, 2] += value * (2 * k - 1) * wz * wy * (px == point[2])
            out[c, 3] += value * wz * wy * wx
    for c in range(3):
        out[c, c] += 1
        out[c, 3] += point[c]


@kernel
def _invert(field: Array, targets: Array, out: Array, start: int, stop: int) -> None:
    point, m = np.empty(3), np.empty((3, 4))
    for i in range(start, stop):
        tz, ty, tx = targets[0, i], targets[1, i], targets[2, i]
        point[0], point[1], point[2] = tz, ty, tx
        best, previous, reach = np.inf, np.inf, 4.0
        out[0, i] = out[1, i] = out[2, i] = 0
        for step in range(200 if np.isfinite(tz + ty + tx) else 0):
            _map_with_slopes(field, point, m)
            rz, ry, rx = tz - m[0, 3], ty - m[1, 3], tx - m[2, 3]
            miss = rz * rz + ry * ry + rx * rx
            if miss < best:
                best, out[0, i], out[1, i], out[2, i] = miss, point[0] - tz, point[1] - ty, point[2] - tx
            if miss < 1e-8:
                break
            # Newton's step can leap across cells and cycle, so its length shrinks whenever it does not help.
            reach, previous = max(reach * 0.5, 0.02) if miss >= previous else min(reach * 1.2, 4.0), miss
            a, b, c = m[0, 0], m[0, 1], m[0, 2]
            d, e, f = m[1, 0], m[1, 1], m[1, 2]
            g, h, k = m[2, 0], m[2, 1], m[2, 2]
            volume = a * (e * k - f * h) - b * (d * k - f * g) + c * (d * h - e * g)
            if step > 0 and volume > 1e-4:
                sz = (rz * (e * k - f * h) + ry * (c * h - b * k) + rx * (b * f - c * e)) / volume
                sy = (rz * (f * g - d * k) + ry * (a * k - c * g) + rx * (c * d - a * f)) / volume
                sx = (rz * (d * h - e * g) + ry * (b * g - a * h) + rx * (a * e - b * d)) / volume
            else:
                sz, sy, sx = rz, ry, rx
            scale = min(1.0, reach / np.sqrt(sz * sz + sy * sy + sx * sx)) if step > 0 else 1.0
            point[0], point[1], point[2] = point[0] + scale * sz, point[1] + scale * sy, point[2] + scale * sx


def inverse_displacement(field: Array, targets: Array) -> Array:
    """For each of `targets` (3, n), the shift to the position that ``id + field`` maps onto it."""
    out = np.empty(targets.shape, np.float32)
    run_rows(_invert, targets.shape[1], out.size * 50, as_float32(field), as_float32(targets), out)
    return out


def least_jacobian(field: Array) -> Array:
    """At each node, the smallest volume ratio among the corners of the cells that meet there."""
    out = np.empty(field.shape[1:], np.float32)
    run_rows(_least_jacobian, -(-out.size // 1024), out.size * 8, as_float32(field), out)
    return out
