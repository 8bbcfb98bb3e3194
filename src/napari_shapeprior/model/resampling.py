"""Building an image block by block, reading only the part of the source that each block needs."""

import math
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..kernels.sampling import sample, sample_labels
from .errors import InputError
from .grid import Grid, Region
from .memory import check_memory
from .volume import MOST_VOXELS, Volume

_BLOCK, _PROPORTIONS = 2**17, (1, 2, 8)  # voxels, so that the temporaries stay in the cache; and long rows
_LAZY_CHUNK = {2: 1024, 3: 128}


def indices(region: Region) -> Array:
    """The (z, y, x) index of every voxel of a region, as (3, n)."""
    sides = (slice(0, 1), *region)[-3:]
    out = np.empty((3, *(side.stop - side.start for side in sides)), np.float32)
    out[0], out[1], out[2] = np.ogrid[sides]
    return out.reshape(3, -1)


def by_blocks(
    block: Callable[[Region], Array], grid: Grid, dtype: np.dtype, channels: tuple[int, ...] = (), lazy: bool = False
) -> Any:
    """The array on `grid` whose values in each region are ``block(region)``: computed now, or as a dask array."""
    if lazy:
        import dask.array as da

        def chunk(block_info: Any) -> Array:
            region = tuple(slice(*ends) for ends in block_info[None]["array-location"][: grid.ndim])
            return block(region).astype(dtype, copy=False).reshape(block_info[None]["chunk-shape"])

        chunks = da.core.normalize_chunks((_LAZY_CHUNK[grid.ndim],) * grid.ndim + channels, grid.shape + channels)
        return da.map_blocks(chunk, chunks=chunks, dtype=dtype, meta=np.empty((0,) * len(chunks), dtype))

    if grid.size > MOST_VOXELS:
        raise InputError(
            f"The result would have {grid.size:,} voxels and the limit is {MOST_VOXELS:,}. "
            "Pass the image as a dask array, to have it computed chunk by chunk."
        )
    check_memory(math.prod(grid.shape + channels) * dtype.itemsize, "The result")
    out = np.empty(grid.shape + channels, dtype)

    def fill(region: Region) -> None:
        out[region] = block(region).reshape(out[region].shape)

    run_each(fill, blocks_of(grid))
    return out


def blocks_of(grid: Grid) -> Iterable[Region]:
    sides = np.ones(grid.ndim, int)
    while sides.prod() < _BLOCK and (growing := np.flatnonzero(sides < grid.shape)).size:
        sides[growing[(sides / _PROPORTIONS[-grid.ndim :])[growing].argmin()]] *= 2
    steps = zip(grid.shape, sides.tolist(), strict=True)
    return product(*([slice(start, min(start + step, size)) for start in range(0, size, step)] for size, step in steps))


def _part_around(source: Volume, positions: Array) -> tuple[Volume, Array]:
    """The voxels that interpolation needs, and the positions relative to them."""
    shape = np.array(source.grid.shape_3d)
    low = np.clip(np.floor(positions.min(1)), 0, np.maximum(shape - 2, 0))
    high = np.clip(np.floor(positions.max(1)) + 2, np.minimum(low + 2, shape), shape)
    region = tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))
    return source.cropped(region[-source.grid.ndim :]), positions - low.astype(np.float32)[:, None]


def read_intensities(source: Volume, positions: Array, fill: float) -> Array:
    """Linear interpolation at `positions` (3, n), channels last, rounded if the source holds whole numbers."""
    part, positions = _part_around(source, positions)
    values = sample(part.channels(), positions, fill).T
    if source.data.dtype.kind == "f":
        return values
    limits = np.iinfo(source.data.dtype)
    if not limits.min <= fill <= limits.max:
        raise InputError(f"An image of {source.data.dtype} cannot hold the fill value {fill}. Convert it to float.")
    if limits.bits > 16:  # float32 rounds the largest values up, past the limit
        np.minimum(values, np.float32(limits.max * (1 - 2**-24)), out=values)
    return np.rint(values, out=values)


def read_labels(source: Volume, positions: Array) -> Array:
    """The id with the largest linear weight at `positions` (3, n)."""
    part, positions = _part_around(source, positions)
    return sample_labels(part.loaded().reshape(part.grid.shape_3d), positions)
