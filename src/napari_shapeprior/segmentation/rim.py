"""How well the image's edges run along the mean shape's surface, whichever side is brighter."""

from collections.abc import Callable

import numpy as np

from ..kernels.alignment import alignments, interleaved
from ..kernels.contrast import edge_directions
from ..kernels.jit import Array, as_float32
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
        self._grid, self._surface = image.grid, (as_float32(band.surface[some].T), as_float32(band.normals[some].T))
        self._edges = interleaved(edge_directions(denoised(image), image.grid.voxel, _WINDOW, _QUIET))

    def _turns(self, poses: Array) -> Array:
        return (poses[:, :3, :3] @ (self._grid.direction * self._grid.spanned)).swapaxes(1, 2)

    def at(self, poses: Array) -> Array:
        """Up to 1, for any poses (n, 4, 4)."""
        return alignments(self._edges, np.linalg.inv(poses @ self._grid.affine), self._turns(poses), *self._surface)

    def near(self, anchor: Array) -> Scores:
        """The same but quicker, for motions from the pose `anchor`. They must hardly turn it."""
        turn, to_index = self._turns(anchor[None]), np.linalg.inv(anchor @ self._grid.affine)
        return lambda motions: alignments(self._edges, to_index @ motions, turn.repeat(len(motions), 0), *self._surface)
