"""How far an outline can be trusted."""

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..model.layout import carried
from ..model.scores import overlap
from ..registration.features import Picture
from .contour import Contour
from .fusion import Draft
from .pose import slopes_at

# Each sign of error is raised to a power, and their product is of about the size of 1 − Dice.
_IMAGE, _CROSSING, _EDGELESS = 0.35, 0.2, 0.15
_PRIOR, _WITHOUT_IMAGES = 0.15, 0.8  # and the factor that the product then needs
_EXAMPLES, _RESIDUAL = 0.35, 0.3
_LEAST = 0.003  # so that no sign alone can make an outline certain
_NO_EDGE, _LEAST_EDGELESS = 0.8, 0.05  # of g
_DENOISE = 0.7  # voxels


def confidence(contour: Contour, grey: Picture, draft: Draft | None) -> float:
    """From 0 to 1. `grey` is the image that the contour was fitted to, and `draft` what registered examples said."""
    inside, rim = contour.phi < 0, np.abs(contour.phi) < 1
    if not (inside & rim).any():
        return 0.0
    edgeless = np.mean(contour.edges[rim] > _NO_EDGE) + _LEAST_EDGELESS
    signs = [(1 - contour.with_image, _IMAGE), (_crossing(contour, rim, grey), _CROSSING), (edgeless, _EDGELESS)]
    if draft is None:
        signs += [(1 - contour.with_prior, _PRIOR), (_WITHOUT_IMAGES, 1)]
    else:
        seen = carried(contour.phi, contour.grid, draft.grid, np.inf) < 0
        signs += [(1 - overlap(seen, draft.poll), _EXAMPLES), (draft.residual, _RESIDUAL)]
    return float(np.exp(-2 * np.prod([(sign + _LEAST) ** power for sign, power in signs])))


def _crossing(contour: Contour, rim: Array, grey: Picture) -> float:
    """The mean squared sine of the angle between the image's edges and the contour. Missing data counts as 1."""
    grid, near = contour.grid, np.flatnonzero(rim)
    values = smooth(carried(grey.grey, grey.grid, grid, np.nan), _DENOISE / grid.voxel)
    slopes, normals = (slopes_at(one, near, grid) / grid.voxel[:, None] for one in (values, contour.phi))
    along = (slopes * normals).sum(0) ** 2 / ((slopes**2).sum(0) * (normals**2).sum(0) + 1e-12)
    return float(1 - np.nan_to_num(along).mean())
