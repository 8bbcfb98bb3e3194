"""How well the image's edges run along the mean shape's surface, whichever side is brighter."""

from collections.abc import Callable

import numpy as np

from ..kernels.contrast import edge_directions
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample_posed
from ..model.grid import Grid
from .dictionary import Dictionary
from .pose import sample_band

THICKNESS = 10  # voxels to a structure's thickness, at which a pose that is a little off still scores
_WINDOW, _QUIET = 1.2, 1.5


class Rim:
    """For a `grey` image on `grid`, at about that `count` of points."""

    def __init__(self, grey: Array, grid: Grid, dictionary: Dictionary, count: int) -> None:
        band = sample_band(dictionary.mean_shape[0] / dictionary.frame.finest, dictionary.frame)
        some = slice(None, None, 1 + len(band.points) // count)
        self._grid, self._points, self._normals = grid, band.surface[some], band.normals[some]
        self._directions = edge_directions(grey, grid.voxel, _WINDOW, _QUIET)

    def near(self, anchor: Array) -> Callable[[Array], Array]:
        """Scores, up to 1, for motions (n, 4, 4) of the frame at the pose `anchor`. They must hardly turn it."""
        grid = self._grid
        normals = (self._normals @ anchor[:3, :3] @ grid.direction)[:, grid.spanned]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        rows, columns = np.triu_indices(grid.spanned.sum())
        weights = as_float32((normals[:, rows] * normals[:, columns]).T / len(normals))
        to_index = np.linalg.inv(anchor @ grid.affine)

        def scores(motions: Array) -> Array:
            seen = sample_posed(self._directions, to_index @ motions, self._points, fill=0)
            return np.einsum("fdn,fn->d", seen, weights)

        return scores
