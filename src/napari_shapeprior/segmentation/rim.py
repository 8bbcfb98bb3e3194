"""How well the image's edges run along the mean shape's surface, whichever side is brighter."""

from collections.abc import Callable

import numpy as np

from ..kernels.contrast import edge_directions
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample_posed
from ..registration.features import Picture
from .dictionary import Dictionary
from .pose import sample_band
from .pose_search import best_motion, denoised

THICKNESS = 10  # voxels to a structure's thickness, at which a pose that is a little off still scores
_WINDOW, _QUIET = 1.2, 1.5
_PENALTY, _DRAWS, _ROUNDS = 0.005, 96, 4

Scores = Callable[[Array], Array]  # for motions (n, 4, 4) of the frame


def best_aligned(scores: Scores, deviations: Array) -> tuple[Array, float]:
    """`best_motion`, for scores in units of alignment."""
    return best_motion(scores, deviations, _PENALTY, _DRAWS, _ROUNDS, np.random.default_rng(0))


class Rim:
    """In one image, at about that `count` of points."""

    def __init__(self, image: Picture, dictionary: Dictionary, count: int) -> None:
        band = sample_band(dictionary.mean_shape[0] / dictionary.frame.finest, dictionary.frame)
        some = slice(None, None, 1 + len(band.points) // count)
        self._grid, self._points, self._normals = image.grid, band.surface[some], band.normals[some]
        self._directions = edge_directions(denoised(image), image.grid.voxel, _WINDOW, _QUIET)

    def near(self, anchor: Array) -> Scores:
        """Up to 1, for motions from the pose `anchor`. They must hardly turn it."""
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
