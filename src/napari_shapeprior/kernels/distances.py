"""Exact Euclidean distances across the boundary of a mask, for both sides at once."""

import math

import numpy as np

from .jit import Array, kernel
from .pool import run_rows


@kernel
def _lower_envelope(squares: Array, inside: Array, weight: float, start: int, stop: int) -> None:
    """Along the middle axis, in place: the least of a line's squares plus `weight` times the squared steps to them.

    Each run of one side is taken alone, with a zero at either end where the other side begins.
    """
    length = squares.shape[1]
    sites, heights, begins = np.empty(length + 2), np.empty(length + 2), np.empty(length + 3)
    for row in range(start, stop):
        a, b = divmod(row, squares.shape[2])
        line, side, first = squares[a, :, b], inside[a, :, b], 0
        while first < length:
            end, top = first + 1, -1
            while end < length and side[end] == side[first]:
                end += 1
            for i in range(max(first - 1, 0), min(end + 1, length)):
                own = line[i] if first <= i < end else 0.0
                if own == np.inf:
                    continue
                height, begin = own / weight + i * i, -np.inf
                while top >= 0:
                    begin = (height - heights[top]) / (2 * (i - sites[top]))
                    if begin > begins[top]:
                        break
                    top -= 1
                top += 1
                sites[top], heights[top], begins[top] = i, height, begin
            begins[top + 1], k = np.inf, 0
            for i in range(first, end if top >= 0 else first):
                while begins[k + 1] < i:
                    k += 1
                line[i] = weight * (heights[k] + i * (i - 2 * sites[k]))
            first = end


def distance_across(mask: Array, sizes: Array) -> Array:
    """From each voxel (z, y, x) to the nearest on the other side. With only one side, it is the array's diagonal."""
    inside, squares = np.array(mask, bool, order="C"), np.full(mask.shape, np.inf, np.float32)
    for axis, length in enumerate(mask.shape):
        if length > 1:
            shape = math.prod(mask.shape[:axis]), length, -1
            lines = squares.reshape(shape), inside.reshape(shape)
            run_rows(_lower_envelope, mask.size // length, mask.size * 8, *lines, float(sizes[axis]) ** 2)
    np.sqrt(squares, out=squares)
    return np.minimum(squares, np.float32(np.linalg.norm(sizes * mask.shape)), out=squares)
