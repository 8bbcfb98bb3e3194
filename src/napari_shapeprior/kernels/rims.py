"""Finding and measuring the boundaries of many small masks."""

import numpy as np
from scipy import ndimage

from .jit import Array, as_float32, kernel
from .paths import UNREACHED, spread

_STRIDE = 3  # the most that a loop moves sideways in one step


def holes_in(mask: Array) -> tuple[Array, Array]:
    """The numbered parts of the rest of `mask`, and for each number whether that part is enclosed.

    Labelling is several times as quick as SciPy's flood fill.
    """
    parts, count = ndimage.label(~mask)
    enclosed = np.arange(count + 1) > 0
    for axis in np.flatnonzero(np.array(mask.shape) > 1):
        enclosed[parts.take([0, -1], axis)] = False
    return parts, enclosed


def cleared(mask: Array) -> Array:
    """Without the voxels on the array's border."""
    inner, out = (slice(1, -1) if len(mask) > 1 else 0, slice(1, -1), slice(1, -1)), np.zeros(mask.shape, bool)
    out[inner] = mask[inner]
    return out


def depth_in(mask: Array, sizes: Array) -> Array:
    """The chamfer distance to the nearest voxel outside `mask`. The array's own border counts as outside."""
    depth = cleared(mask) * UNREACHED
    spread(depth, 1, sizes)
    return depth


@kernel
def rim_of(depth: Array) -> Array:
    """The flat indices of the voxels that have a face on the outside, for a result of `depth_in`."""
    count, height, width = depth.shape
    flat, slab = depth.reshape(-1), height * width if count > 1 else 0
    rim, found = np.empty(len(flat), np.int64), 0
    for n in range(len(flat)):
        if flat[n] > 0 and not min(
            flat[n - 1], flat[n + 1], flat[n - width], flat[n + width], flat[n - slab], flat[n + slab]
        ):
            rim[found], found = n, found + 1
    return rim[:found].copy()


@kernel
def _slopes_across(depth: Array, slopes: Array, sizes: Array, rim: Array, out: Array) -> None:
    count, height, width = depth.shape
    for n in range(len(rim)):
        z, y, x = rim[n] // (height * width), rim[n] // width % height, rim[n] % width
        nz, ny, nx = 0.0, 0.0, 0.0
        for k in range(max(z - 2, 0), min(z + 3, count)):
            for j in range(max(y - 2, 0), min(y + 3, height)):
                for i in range(max(x - 2, 0), min(x + 3, width)):
                    if depth[k, j, i] == 0:
                        weight = 1 / (2 + (k - z) ** 2 + (j - y) ** 2 + (i - x) ** 2)
                        nz, ny, nx = nz + weight * (k - z), ny + weight * (j - y), nx + weight * (i - x)
        nz, ny, nx = nz / sizes[0], ny / sizes[1], nx / sizes[2]
        total = 0.0
        for own in slopes:
            total += (nz * own[0, z, y, x] + ny * own[1, z, y, x] + nx * own[2, z, y, x]) ** 2
        out[n] = np.sqrt(total / (nz * nz + ny * ny + nx * nx + 1e-9))


def slopes_across(depth: Array, slopes: Array, sizes: Array, rim: Array) -> Array:
    """At the flat indices `rim`, how much of `slopes` (channels, 3, z, y, x) is normal to the mask that has `depth`."""
    out = np.empty(len(rim), np.float32)
    _slopes_across(depth, as_float32(slopes), as_float32(sizes), rim, out)
    return out


@kernel
def _best_loop(gains: Array, stiffness: float, out: Array) -> None:
    count, width = gains.shape
    lead = count // 4  # steps before and after the lap that is kept, in which the path forgets its ends
    totals, sources = np.zeros((count + 2 * lead + 1, width)), np.zeros((count + 2 * lead, width), np.int64)
    for step in range(len(sources)):
        for place in range(width):
            best = -np.inf
            for source in range(max(place - _STRIDE, 0), min(place + _STRIDE + 1, width)):
                total = totals[step, source] - stiffness * (source - place) ** 2
                if total > best:
                    best, sources[step, place] = total, source
            totals[step + 1, place] = best + gains[step % count, place]
    place = totals[-1].argmax()
    for step in range(len(sources) - 1, lead - 1, -1):
        if step < count + lead:
            out[step % count] = place
        place = sources[step, place]


def best_loop(gains: Array, stiffness: float) -> Array:
    """The column for each row of a path round a cylinder: the most gain, less `stiffness` times its squared steps.

    Its ends are not forced to meet, but they do wherever the gains are clear.
    """
    out = np.empty(len(gains), np.int64)
    _best_loop(as_float32(gains), float(stiffness), out)
    return out
