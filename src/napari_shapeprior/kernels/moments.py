"""The least-squares system of one registration step: summed over blocks of voxels, and solved at each block."""

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

# Where each sum is stored. The force comes first, at 0 to 2, then the symmetric curvature matrix.
CURVATURE = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])
SQUARES, COUNT = 9, 10
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def _mean_slope(f0: Array, f1: Array, m0: Array, m1: Array, scale: float, known: Array, out: Array) -> None:
    """The mean of both images' differences, with missing ones counted as flat."""
    for x in range(len(out)):
        f, m = f1[x] - f0[x], m1[x] - m0[x]
        out[x] = np.float32(scale) * known[x] * ((f if f == f else _ZERO) + (m if m == m else _ZERO))


@kernel
def _add_product(a: Array, b: Array, count: int, total: Array) -> None:
    for x in range(count):
        total[x] += a[x] * b[x]


@kernel
def _moments(
    fixed: Array, warped: Array, block: tuple[int, int, int], group: int, out: Array, start: int, stop: int
) -> None:
    channels, depth, height, width = fixed.shape
    plane, length = height * width, group * block[1] * width
    slopes, sums = np.zeros((3, length), np.float32), np.empty((len(out), length), np.float32)
    residual, known, merged = (
        np.empty(length, np.float32),
        np.empty(length, np.float32),
        np.zeros(width + 1, np.float32),
    )
    for job in range(start, stop):
        bz, strip = divmod(job, -(-out.shape[2] // group))
        by = strip * group
        rows = min(group, out.shape[2] - by)
        y0, y1 = by * block[1], min((by + rows) * block[1], height)
        n = (y1 - y0) * width
        sums.fill(0)
        for z in range(bz * block[0], min((bz + 1) * block[0], depth)):
            at = z * plane + y0 * width
            for channel in range(channels):
                f, m = fixed[channel].reshape(-1), warped[channel].reshape(-1)
                here_f, here_m = f[at:], m[at:]
                for x in range(n):
                    r = here_f[x] - here_m[x]
                    residual[x], known[x] = (r, _ONE) if r == r else (_ZERO, _ZERO)
                if depth > 1:
                    a, b = at - (z > 0) * plane, at + (z < depth - 1) * plane
                    _mean_slope(f[a:], f[b:], m[a:], m[b:], 0.5 * plane / (b - a), known, slopes[0, :n])
                # Flat shifts wrap around at the edges, where the slope is then set to zero.
                for axis, shift in ((1, width), (2, 1)):
                    skip, end = max(shift - at, 0), min(n, len(f) - at - shift)
                    a, b = at + skip - shift, at + skip + shift
                    _mean_slope(f[a:], f[b:], m[a:], m[b:], 0.25, known[skip:], slopes[axis, skip : max(end, skip)])
                for y in range(y0, y1):
                    begin = (y - y0) * width
                    slopes[2, begin] = slopes[2, begin + width - 1] = 0
                    for x in range(width if y == 0 or y == height - 1 else 0):
                        slopes[1, begin + x] = 0
                for i in range(int(depth == 1), 3):
                    _add_product(slopes[i], residual, n, sums[i])
                    for j in range(i, 3):
                        _add_product(slopes[i], slopes[j], n, sums[CURVATURE[i, j]])
                _add_product(residual, residual, n, sums[SQUARES])
            _add_product(known, known, n, sums[COUNT])
        share = np.float32(1 / (block[0] * block[1] * block[2]))
        for k in range(len(out)):
            for r in range(rows):
                upper, target = sums[k, r * block[1] * width :], out[k, bz, by + r]
                lower, both = upper[(block[1] - 1) * width :], np.float32(block[1] - 1)
                for x in range(width):
                    merged[x] = share * (upper[x] + both * lower[x])
                if block[2] == 2:
                    for x in range(len(target)):
                        target[x] = merged[2 * x] + merged[2 * x + 1]
                else:
                    for x in range(len(target)):
                        target[x] = merged[x]


def moments(fixed: Array, warped: Array, block: tuple[int, ...]) -> Array:
    """Means over blocks of 1 or 2 voxels a side, as (11, z, y, x), of sums over the channels.

    They are the force ``r ∇I``, the curvature ``∇I ∇Iᵀ``, ``r²`` and the share of voxels that both images have,
    where ``r = fixed − warped`` and ``∇I`` is the mean gradient of the two, per voxel.
    """
    shape = [-(-size // side) for size, side in zip(fixed.shape[1:], block, strict=True)]
    out = np.empty((11, *shape), np.float32)
    group = max(1, 512 // (fixed.shape[3] * block[1]))  # rows of blocks at a time, so that short rows vectorise too
    run_rows(_moments, shape[0] * -(-shape[1] // group), fixed.size * 3, fixed, warped, block, group, out)
    return out


@kernel
def _solve(system: Array, sizes: Array, limits: Array, out: Array, start: int, stop: int) -> None:
    sz, sy, sx = sizes[0] ** 2, sizes[1] ** 2, sizes[2] ** 2
    damping, isotropy, longest = limits[0], limits[1], limits[2]
    steps = np.empty((3, 256), np.float32)
    for first in range(start * 256, min(stop * 256, system.shape[1]), 256):
        count = min(256, system.shape[1] - first)
        fz, fy, fx = system[0, first:], system[1, first:], system[2, first:]
        zz, zy, zx = system[3, first:], system[4, first:], system[5, first:]
        yy, yx, xx = system[6, first:], system[7, first:], system[8, first:]
        for i in range(count):
            extra = damping + isotropy * (zz[i] / sz + yy[i] / sy + xx[i] / sx)
            a, b, c, d, e, f = zz[i] + extra * sz, zy[i], zx[i], yy[i] + extra * sy, yx[i], xx[i] + extra * sx
            p, q, r, s, t, u = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
            k = _ONE / (a * p + b * q + c * r)
            z = k * (p * fz[i] + q * fy[i] + r * fx[i])
            y = k * (q * fz[i] + s * fy[i] + t * fx[i])
            x = k * (r * fz[i] + t * fy[i] + u * fx[i])
            k = longest / max(longest, np.sqrt(z * z * sz + y * y * sy + x * x * sx))
            steps[0, i], steps[1, i], steps[2, i] = k * z, k * y, k * x
        for axis in range(3):
            target, step = out[axis, first:], steps[axis]
            for i in range(count):
                target[i] = step[i]


def damped_steps(system: Array, sizes: Array, damping: float, isotropy: float, longest: float) -> Array:
    """Solve ``(curvature + damping + isotropy · trace) step = force`` at each node, and cap the step's length.

    Steps are in voxels. `sizes` gives each axis's voxel in the unit of length that the other arguments use.
    """
    out = np.empty((3, *system.shape[1:]), np.float32)
    arguments = system.reshape(len(system), -1), as_float32(sizes), as_float32([damping, isotropy, longest])
    run_rows(_solve, -(-out[0].size // 256), out.size, *arguments, out.reshape(3, -1))
    return out
