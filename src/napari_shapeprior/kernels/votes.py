"""Labelled voxels vote on others, as far as they look alike.

Pictures are (features, z, y, x). A vote is (1 + d²)⁻³ at a distance d in the features, and missing data has none.
"""

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_ONE, _ZERO = np.float32(1), np.float32(0)


@kernel
def _vote(unlike: np.float32) -> np.float32:
    return _ONE / (unlike * unlike * unlike) if unlike == unlike else _ZERO


@kernel
def _add_squared_difference(ours: Array, theirs: Array, total: Array) -> None:
    for x in range(len(total)):
        total[x] += (ours[x] - theirs[x]) ** 2


@kernel
def _add_votes(unlike: Array, share: Array, weight: float, inside: Array, outside: Array) -> None:
    for x in range(len(unlike)):
        vote = weight * _vote(unlike[x])
        inside[x] += vote * share[x]
        outside[x] += vote * (_ONE - share[x])


@kernel
def _nearby_votes(
    target: Array, source: Array, share: Array, offsets: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    features, depth, height, width = target.shape
    line = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y = divmod(row, height)
        for number in range(len(offsets)):
            w, v, dx = z + offsets[number, 0], y + offsets[number, 1], offsets[number, 2]
            low, high = max(-dx, 0), min(width - dx, width)
            if 0 <= w < depth and 0 <= v < height and low < high:
                unlike = line[low:high]
                unlike.fill(1)
                for f in range(features):
                    _add_squared_difference(target[f, z, y, low:high], source[f, w, v, low + dx : high + dx], unlike)
                theirs = share[w, v, low + dx : high + dx]
                _add_votes(unlike, theirs, weights[number], out[0, z, y, low:high], out[1, z, y, low:high])


def nearby_votes(target: Array, source: Array, share: Array, offsets: Array, weights: Array) -> Array:
    """The votes (2, z, y, x) for inside and for outside, from the voxels of `source` at `offsets` (n, 3).

    `share` is how far each voxel of `source` is inside, and each offset has one of the `weights`.
    """
    out = np.zeros((2, *share.shape), np.float32)
    pictures = as_float32(target), as_float32(source), as_float32(share)
    window = np.ascontiguousarray(offsets, np.int64), as_float32(weights)
    run_rows(_nearby_votes, share.shape[0] * share.shape[1], target.size * len(offsets) // 8, *pictures, *window, out)
    return out


@kernel
def _sample_votes(lines: Array, samples: Array, out: Array, start: int, stop: int) -> None:
    unlike = np.empty(out.shape[1], np.float32)
    for row in range(start, stop):
        total = out[row]
        for sample in samples:
            unlike.fill(1)
            for f in range(len(sample)):
                line, value = lines[f, row], sample[f]
                for x in range(len(line)):
                    unlike[x] += (line[x] - value) ** 2
            for x in range(len(total)):
                total[x] += _vote(unlike[x])


def sample_votes(target: Array, samples: Array) -> Array:
    """The mean vote (z, y, x) of `samples` (n, features), wherever they lay."""
    lines = as_float32(target).reshape(len(target), -1, target.shape[-1])
    out = np.zeros(lines.shape[1:], np.float32)
    run_rows(_sample_votes, len(out), target.size * len(samples) // 8, lines, as_float32(samples), out)
    return out.reshape(target.shape[1:]) / len(samples)
