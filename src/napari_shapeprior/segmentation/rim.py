"""How well the image's edges run along the mean shape's surface, whichever side is brighter."""

from collections.abc import Callable

import numpy as np

from ..kernels.contrast import edge_directions
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample_posed
from ..registration.features import Picture
from .dictionary import Dictionary
from .pose import Band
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
        band = Band.joined(filter(None, (dictionary.rim, dictionary.seams)))
        some = slice(None, None, 1 + len(band.points) // count)
        self._grid, self._points, self._normals = image.grid, band.surface[some], band.normals[some]
        self._directions = edge_directions(denoised(image), image.grid.voxel, _WINDOW, _QUIET)

    def _weights(self, poses: Array) -> Array:
        """What each channel of the edges' directions counts for at each point, as (channels, poses, points)."""
        grid = self._grid
        normals = as_float32((poses[:, :3, :3] @ grid.direction[:, grid.spanned]).transpose(2, 0, 1) @ self._normals.T)
        rows, columns = np.triu_indices(len(normals))
        return normals[rows] * normals[columns] / (len(self._normals) * (normals * normals).sum(0) + np.float32(1e-30))

    def at(self, poses: Array) -> Array:
        """Up to 1, for any poses (n, 4, 4)."""
        seen = sample_posed(self._directions, np.linalg.inv(poses @ self._grid.affine), self._points, fill=0)
        return np.einsum("fdn,fdn->d", seen, self._weights(poses))

    def near(self, anchor: Array) -> Scores:
        """The same but quicker, for motions from the pose `anchor`. They must hardly turn it."""
        weights, to_index = self._weights(anchor[None])[:, 0], np.linalg.inv(anchor @ self._grid.affine)

        def scores(motions: Array) -> Array:
            seen = sample_posed(self._directions, to_index @ motions, self._points, fill=0)
            return np.einsum("fdn,fn->d", seen, weights)

        return scores
