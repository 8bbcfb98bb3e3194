"""Telling a picture from the flat colour that pads it after it was turned, stitched or centred on a larger canvas."""

import numpy as np
from scipy import ndimage

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..kernels.rims import holes_in
from ..model.volume import Volume

_SIDE = 96  # pixels of the thumbnails that decide
_SHARES = 0.02, 0.85  # of the image, that padding can take
_LEAST_TONES = 50  # a drawing of a square has straight edges too, and nothing else
_CURVED = 0.15  # the share of a rectangle's edge that faces other ways, at its corners
_WAYS = 60
_SEAM = 1  # voxels, in which interpolation has blended the two


def unpadded(image: Volume) -> Array | None:
    """Where the picture is, if padding lies along its straight edges.

    Those edges would be matched like any other. A curved one, as of a masked brain, is the object's own and counts.
    """
    data = image.loaded().reshape(*image.grid.shape_3d, -1)
    corners = data[np.ix_(*[[0, -1]] * 3)].reshape(8, -1)
    colour = corners[(corners[:, None] == corners).all(2).sum(0).argmax()]
    # A body is straight along its length, so each middle plane that has an edge must show a straight one.
    planes = [np.moveaxis(data, axis, 0)[data.shape[axis] // 2] for axis in range(3)]
    planes = [one[:: 1 + len(one) // _SIDE, :: 1 + one.shape[1] // _SIDE] for one in planes if min(one.shape[:2]) > 2]
    masks = [(plane[None], _around(plane[None], colour)) for plane in planes]
    masks = [(plane, around) for plane, around in masks if _SHARES[0] < around.mean() < _SHARES[1]]
    if not masks or not all(_is_straight(mask) and len(np.unique(one[~mask])) > _LEAST_TONES for one, mask in masks):
        return None
    sizes = np.where(np.array(data.shape[:3]) > 1, 1 + 2 * _SEAM, 1)
    return ~ndimage.maximum_filter(_around(data, colour), sizes).reshape(image.grid.shape)


def _around(data: Array, colour: Array) -> Array:
    """The voxels of that colour that connect to the border."""
    flat = (data == colour).all(3)
    parts, enclosed = holes_in(~flat)
    return flat & ~enclosed.take(parts)


def _is_straight(mask: Array) -> bool:
    """Whether the edge of a plane (1, y, x) faces no more ways than that of a rectangle."""
    soft = smooth(mask, (1.2,) * 3)[0]
    down, across = soft[2:, 1:-1] - soft[:-2, 1:-1], soft[1:-1, 2:] - soft[1:-1, :-2]
    edge = (squares := down * down + across * across) >= squares.max() / 4
    ways = np.rint(np.arctan2(down[edge], across[edge]) * (_WAYS / np.pi)).astype(int) % _WAYS
    shares = np.bincount(ways, minlength=_WAYS) / len(ways)
    windows = (np.arange(_WAYS)[:, None] + np.arange(_WAYS // 6)) % _WAYS  # of 30°
    for _ in range(2):
        shares[windows[shares[windows].sum(1).argmax()]] = 0
    return bool(shares.sum() < _CURVED)
