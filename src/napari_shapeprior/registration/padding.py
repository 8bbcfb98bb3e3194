"""Telling a picture from the flat colour that pads it after it was turned, stitched or centred on a larger canvas."""

import numpy as np
from scipy import ndimage

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..kernels.rims import holes_in
from ..model.volume import Volume

_SIDE = {2: 96, 3: 32}  # voxels of the thumbnail that decides
_SHARES = 0.02, 0.85  # of the image, that padding can take
_LEAST_TONES = 50  # a drawing of a square has straight edges too, and nothing else
_CURVED = {2: 0.15, 3: 0.3}  # the share of a box's edge that faces other ways, at its corners
_PARALLEL = np.cos(np.radians(15))
_NORMALS = 200
_SEAM = 1  # voxels, in which interpolation has blended the two


def unpadded(image: Volume) -> Array | None:
    """Where the picture is, if padding lies along its straight edges.

    Those edges would be matched like any other. A curved one, as of a masked brain, is the object's own and counts.
    """
    data = image.loaded().reshape(*image.grid.shape_3d, -1)
    spanned = np.array(data.shape[:3]) > 1
    small = data[tuple(slice(None, None, 1 + size // _SIDE[max(int(spanned.sum()), 2)]) for size in data.shape[:3])]
    corners = data[np.ix_(*[[0, -1]] * 3)].reshape(8, -1)
    colour = corners[(corners[:, None] == corners).all(2).sum(0).argmax()]
    if (small == colour).all(3).mean() < _SHARES[0]:
        return None
    around = _around(small, colour)
    if not _SHARES[0] < around.mean() < _SHARES[1] or not _is_straight(around):
        return None
    if len(np.unique(small[~around])) < _LEAST_TONES:
        return None
    return ~ndimage.maximum_filter(_around(data, colour), 1 + 2 * _SEAM * spanned).reshape(image.grid.shape)


def _around(data: Array, colour: Array) -> Array:
    """The voxels of that colour that connect to the border."""
    flat = (data == colour).all(3)
    parts, enclosed = holes_in(~flat)
    return flat & ~enclosed.take(parts)


def _is_straight(mask: Array) -> bool:
    """Whether its edge faces no more ways than that of a box."""
    axes = np.flatnonzero(np.array(mask.shape) > 1).tolist()
    slopes = np.reshape(np.gradient(smooth(mask, (1.2,) * 3), axis=axes), (len(axes), -1))
    lengths = np.linalg.norm(slopes, axis=0)
    edge = np.flatnonzero(lengths >= lengths.max() / 2)
    edge = edge[np.linspace(0, len(edge) - 1, _NORMALS).astype(int)]
    normals = slopes[:, edge] / lengths[edge]
    alike, left = np.abs(np.einsum("ai,aj->ij", normals, normals)) > _PARALLEL, np.ones(_NORMALS, bool)
    for _ in axes:
        left &= ~alike[alike[:, left].sum(1).argmax()]
    return bool(left.mean() < _CURVED.get(len(axes), 0))
