"""Chamfer distances: the cheapest way from some voxels to all others."""

import numpy as np

from .jit import Array, as_float32, kernel

UNREACHED = np.float32(1e9)
_LAPS = 2  # there and back; enough for a way that bends a few times


@kernel
def _sweep(costs: Array, tolls: Array, sizes: Array, sign: int) -> None:
    """From the neighbours that come earlier in memory or, with a negative `sign`, later."""
    count, height, width = costs.shape
    flat = costs.reshape(-1)
    offsets, lengths = np.zeros(13, np.int64), np.zeros(13, np.float32)
    for n in range(13):
        z, y, x = n // 9 - 1, n // 3 % 3 - 1, n % 3 - 1
        offsets[n] = sign * ((z * height + y) * width + x)
        lengths[n] = np.sqrt((z * sizes[0]) ** 2 + (y * sizes[1]) ** 2 + (x * sizes[2]) ** 2)
    for step in range(len(flat)):
        here = step if sign > 0 else len(flat) - 1 - step
        least, toll = flat[here], tolls[min(here, len(tolls) - 1)]
        if least > 0 and toll < UNREACHED:
            for n in range(0 if count > 1 else 9, 13):
                least = min(least, flat[here + offsets[n]] + toll * lengths[n])
            flat[here] = least


def spread(costs: Array, tolls: Array | float, sizes: Array) -> None:
    """Lower `costs` (z, y, x) in place, by one sweep each way. On its border, the cost is 0 or the toll UNREACHED."""
    for sign in 1, -1:
        _sweep(costs, as_float32(tolls).reshape(-1), as_float32(sizes), sign)


def cheapest_way(starts: Array, tolls: Array, sizes: Array) -> Array:
    """The least cost from any voxel of `starts`, at each voxel's toll for a unit of length."""
    walls = np.c_[[int(len(starts) > 1), 1, 1]]
    costs, tolls = (np.pad(as_float32(one), walls, constant_values=UNREACHED) for one in (~starts * UNREACHED, tolls))
    for _ in range(_LAPS):
        spread(costs, tolls, sizes)
    return costs[slice(1, -1) if walls[0] else slice(None), 1:-1, 1:-1]
