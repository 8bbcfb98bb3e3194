"""Signed distance functions, negative inside."""

import numpy as np

from ..kernels.distances import distance_across
from ..kernels.filters import resize, smooth
from ..kernels.jit import Array
from ..kernels.levelset import redistance
from ..model.grid import Grid
from ..model.layout import carried


def margins(box: Grid, share: float, spanned: Array) -> Array:
    """Voxels to add around a box: a share of its size, evened out between its long and short sides."""
    sides = box.spacing * box.shape
    return np.ceil(share * np.sqrt(sides * sides[spanned].mean()) / box.spacing + 2).astype(int) * spanned


def signed_distance(share: Array, grid: Grid) -> Array:
    """The distance, in the finest voxel, to where `share` (z, y, x), from 0 to 1, crosses a half."""
    inside = share > min(0.5, share.max() / 2)  # a structure thinner than a voxel must not vanish
    phi = distance_across(inside, grid.voxel) - np.float32(0.5)
    np.negative(phi, out=phi, where=inside)
    # Beside the boundary, the shares place it to a fraction of a voxel.
    soft = 0.5 - smooth(share, (0.5,) * 3)
    beside = (np.abs(soft) < 0.4) & ((soft < 0) == inside)
    phi[beside] = 2 * soft[beside]
    return redistance(phi, grid.voxel, 4)


def regridded(phi: Array, source: Grid, target: Grid, outwards: float = 0) -> Array:
    """φ on another grid with the same extent, with its contour moved `outwards` by a physical length."""
    phi = resize(phi, target.shape) * np.float32(source.finest / target.finest)
    return redistance(phi - np.float32(outwards / target.finest), target.voxel, 4)


def quick_distance(mask: Array, grid: Grid, most_voxels: int = 300_000) -> Array:
    """The same for a large mask, found on at most `most_voxels`. Every voxel still keeps its side."""
    coarse = grid.within(most_voxels)
    if coarse.shape == grid.shape or (share := resize(mask, coarse.shape)).min() > 0.25:
        return signed_distance(mask, grid)
    phi = resize(signed_distance(share, coarse), grid.shape) * np.float32(coarse.finest / grid.finest)
    return redistance(np.where(mask, np.minimum(phi, -0.2), np.maximum(phi, 0.2)), grid.voxel, 2)


def mask_distance(mask: Array, own: Grid, grid: Grid) -> Array:
    """The signed distance on `grid` to a mask that has a grid of its `own`."""
    small = own.coarsened(grid.finest, least=2)
    return signed_distance(carried(resize(mask, small.shape), small, grid, 0), grid)
