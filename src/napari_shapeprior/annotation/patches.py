"""Masks that might be an object: patches of like intensity, basins between edges, and loops along them."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import find_contours
from skimage.segmentation import watershed

from ..kernels.contrast import blur
from ..kernels.jit import Array, as_float32
from ..kernels.rims import best_loop, cleared, depth_in, holes_in, rim_of
from ..kernels.sampling import sample
from ..segmentation.relief import Relief

LARGE = 0.2  # a piece, as a share of the largest
_RAYS, _MOST_RAYS, _DEPTHS = 56, 300, 32  # around a circle; around anything; and the samples along each
_STIFFNESS = 0.15


def filled(mask: Array) -> Array:
    parts, enclosed = holes_in(mask)
    return enclosed.take(parts) | mask if enclosed.any() else mask


def pieces(mask: Array, anchor: Array, share: float = 1) -> Array:
    """The part of `mask` that has most of `anchor`, and any with a `share` of that much, with holes filled."""
    parts, count = ndimage.label(mask)
    votes = np.bincount(parts[anchor & mask], minlength=count + 1)
    return filled(cleared((votes >= max(share * votes.max(), 1)).take(parts)))


class Scene(Relief):
    """The masks that one picture suggests."""

    @cached_property
    def border(self) -> Array:
        """The outermost of the known voxels."""
        border = np.zeros(self.grid.shape, bool)
        border.flat[rim_of(depth_in(self.known, self.grid.voxel))] = True
        return border

    def unlikeness(self, among: Array, rank: float) -> Array:
        """Each voxel's distance in colour from the voxel at that `rank` in brightness, from 0 to 1."""
        own = self._values[:, among]
        tone = own[:, np.argsort(own.sum(0), kind="stable")[int(rank * own.shape[1])]]
        return np.sqrt(((self._values - tone.reshape(-1, 1, 1, 1)) ** 2).sum(0))

    def parts(self, mask: Array, anchor: Array) -> Iterable[Array]:
        """As it is; without thin bridges to its neighbours; and with all its large pieces."""
        cross = ndimage.generate_binary_structure(self.grid.spanned.sum(), 1).reshape(-1, 3, 3)
        opened = ndimage.binary_opening(mask, cross, 2)
        return pieces(mask, anchor), pieces(opened, anchor), pieces(opened, anchor, LARGE)

    def basin(self, inside: Array, outside: Array) -> Array:
        return watershed(self.edges, np.where(inside, 1, 2 * (outside | ~self.known))) == 1

    def loops(self, distance: Array, inwards: float, outwards: float) -> Iterator[Array]:
        """In a plane, the best closed curves within those lengths of where `distance` is zero.

        They follow a rising edge, a falling one, any edge, a bright line and a dark one, and they bridge gaps in it.
        """
        if len(distance) > 1 or distance.min() >= 0:
            return
        voxel, depths = self.grid.voxel[1:, None], np.linspace(-inwards, outwards, _DEPTHS)
        points, normals = _rays(distance[0], voxel)
        places = (points[..., None] + normals[..., None] * depths).reshape(2, -1) / voxel
        values = sample(self._values, np.pad(places, ((1, 0), (0, 0)))).reshape(len(self._values), -1, _DEPTHS)
        slopes, grey = as_float32(np.gradient(values, axis=2)), values.mean(0)
        rising = slopes.mean(0)
        ridge = grey - blur(grey[None], (0, 0, max(2.5 / (depths[1] - depths[0]), 2)))[0]
        for gains in map(np.nan_to_num, (rising, -rising, np.linalg.norm(slopes, axis=0), ridge, -ridge)):
            path = depths[best_loop(np.arcsinh(gains / (np.abs(gains).mean() + 1e-9)), _STIFFNESS)]
            corners = (points + normals * ndimage.gaussian_filter1d(path, 1, mode="wrap")) / voxel
            drawing = Image.new("1", distance.shape[:0:-1])
            ImageDraw.Draw(drawing).polygon((corners[::-1].T + 0.5).ravel().tolist(), 1)
            yield np.asarray(drawing)[None] & self.known


def _rays(distance: Array, voxel: Array) -> tuple[Array, Array]:
    """Evenly spaced points (2, n) on the longest curve where `distance` is zero, and their outward normals."""
    curve = (max(find_contours(np.pad(distance, 1, constant_values=1), 0), key=len).T - 1) * voxel
    along = np.r_[0, np.linalg.norm(np.diff(curve), axis=0).cumsum()]
    count = int(np.clip(_RAYS * along[-1] / (2 * np.pi * -distance.min()), _RAYS, _MOST_RAYS))
    points = np.array([np.interp(np.linspace(0, along[-1], count, endpoint=False), along, side) for side in curve])
    down, right = ndimage.gaussian_filter1d(points, 2, order=1, mode="wrap")
    return points, as_float32([right, -down] / (np.hypot(down, right) + 1e-9))
