"""A picture's slopes, by which masks are judged."""

import numpy as np

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.rims import slopes_across
from ..registration.features import Picture

_FAINT = 1e-5


class Relief:
    """A picture, smoothed. Masks are (z, y, x) on its grid, and lengths are in its finest voxel."""

    def __init__(self, picture: Picture) -> None:
        self.grid = grid = picture.grid
        self._values = blur(picture.values, 1 / grid.voxel, least=0.5)
        self.known = ~np.isnan(self._values[0])
        self.slopes = np.zeros((len(self._values), 3, *grid.shape), np.float32)
        for axis in np.flatnonzero(grid.spanned).tolist():
            self.slopes[:, axis] = np.nan_to_num(np.gradient(self._values, float(grid.voxel[axis]), axis=1 + axis))
        self.edges = np.sqrt((self.slopes**2).sum((0, 1)))

    def crossing(self, depth: Array, rim: Array) -> tuple[Array, float]:
        """The slopes across a mask's `rim` (flat indices), and their mean share of the squared slopes there."""
        across = slopes_across(depth, self.slopes, self.grid.voxel, rim)
        return across, float(np.mean((across / (self.edges.take(rim) + _FAINT)) ** 2))
