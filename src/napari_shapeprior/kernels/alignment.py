"""How well an image's edges run along a surface, at many poses at once."""

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_HALF = np.float32(0.5)


@kernel
def _alignments(
    edges: Array, maps: Array, turns: Array, points: Array, normals: Array, out: Array, start: int, stop: int
) -> None:
    shape, count = edges.shape, points.shape[1]
    flat = edges.reshape(-1, 6)
    voxel, seen, along = np.empty(count, np.uint32), np.empty(count, np.float32), np.empty((3, count), np.float32)
    for pose in range(start, stop):
        voxel.fill(0)
        seen.fill(1)
        for axis in range(3):
            m, t, last = maps[pose, axis], turns[pose, axis], np.float32(shape[axis] - 1)
            for i in range(count):
                position = np.floor(m[0] * points[0, i] + m[1] * points[1, i] + m[2] * points[2, i] + m[3] + _HALF)
                clamped = min(position, last) if position > 0 else np.float32(0)
                seen[i] = seen[i] if position == clamped or last == 0 else 0
                voxel[i] = voxel[i] * np.uint32(shape[axis]) + np.uint32(np.int32(clamped))
            for i in range(count):
                along[axis, i] = t[0] * normals[0, i] + t[1] * normals[1, i] + t[2] * normals[2, i]
        total = np.float32(0)
        for i in range(count):
            e, z, y, x = flat[voxel[i]], along[0, i], along[1, i], along[2, i]
            across = z * (e[0] * z + e[1] * y + e[2] * x) + y * (e[3] * y + e[4] * x) + e[5] * x * x
            total += seen[i] * across / (z * z + y * y + x * x + np.float32(1e-30))
        out[pose] = total / max(count, 1)


def interleaved(directions: Array) -> Array:
    """The result of `edge_directions` as (z, y, x, 6), so that one read has all channels. A plane's are the last."""
    edges = np.zeros((*directions.shape[1:], 6), np.float32)
    edges[..., -len(directions) :] = np.moveaxis(directions, 0, -1)
    return edges


def alignments(edges: Array, maps: Array, turns: Array, points: Array, normals: Array) -> Array:
    """The mean strength of the `interleaved` edges across `normals` (3, n) at `points` (3, n), for each pose.

    `maps` (m, 4, 4) take the points to indices, and `turns` (m, 3, 3) the normals to the image's axes. The edges are
    smooth, so the nearest voxel will do.
    """
    out, arguments = np.empty(len(maps), np.float32), map(as_float32, (maps, turns, points, normals))
    run_rows(_alignments, len(maps), len(maps) * points.shape[1] * 4, edges, *arguments, out)
    return out
