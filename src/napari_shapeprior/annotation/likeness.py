"""What a frame with a structure's outline says about the voxels of other frames."""

from functools import lru_cache

import numpy as np

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.votes import nearby_votes, sample_votes
from ..model.errors import BlankError
from ..model.grid import Grid
from ..segmentation.tones import Tones

_THICK = 10.0  # voxels; the grain is one voxel, or for a structure deeper than this, that much more
_DENOISE = 0.65  # voxels
_SPREADING = 0.42  # the power of their distance by which frames' outlines stray from each other
_SLOPE = 0.57  # the weight of the slopes beside the tones
_OWN, _ALIKE = 0.35, 0.57  # the structure's own share in the spread of tones; and the part of that which is alike
_SAMPLES = 48
_FEWEST_VOTES = 0.004
_BROADER, _USUAL, _RAREST = 1.47, 0.16, 0.004  # for the samples: their width, a vote that is no surprise, and the least
_RARE, _BEYOND = 0.68, 2.2  # the weights of a rare look, and of a tone outside the structure's range


class Look:
    """How a structure looks on the frame where it was drawn. Values are (channel, z, y, x), all on one scale."""

    def __init__(self, values: Array, phi: Array, grid: Grid) -> None:
        self.grain = grain = max(-float(phi.min()) / _THICK, 1)
        self._grid, self._voxel, self._axes = grid, grid.voxel / grain**0.5, np.flatnonzero(grid.spanned).tolist()
        self._tones, self._scale = Tones.around(blur(values, _DENOISE / self._voxel), phi < 0), 1.0
        features = self.features(values)
        own, rim = (features[:, part & ~np.isnan(features[0])] for part in (phi < 0, np.abs(phi) < 4 * grain**0.5))
        if not own.size:
            raise BlankError("All data is missing where the structure is drawn.")
        rim = rim if rim.size else own
        self._count = count = len(features) - len(self._axes)
        spread = _OWN * own[:count].var(1).sum() ** 0.5 + (1 - _OWN) * rim[:count].var(1).sum() ** 0.5
        self._scale = float(1 / (_ALIKE * spread + 1e-3))
        own *= self._scale
        self._samples = own[:, :: 1 + own.shape[1] // _SAMPLES].T / _BROADER
        self._range = np.percentile(own[:count], (4, 96), axis=1).astype(np.float32).reshape(2, -1, 1, 1, 1)

    def features(self, values: Array) -> Array:
        """The tones and the slopes of the first of them, in units of what counts as alike."""
        tones = blur(self._tones.of(values), _DENOISE / self._voxel, least=0.5) * self._scale
        slopes = [
            np.nan_to_num(np.gradient(tones[0], float(self._voxel[axis]) / _SLOPE, axis=axis))
            if tones.shape[1 + axis] > 1
            else np.zeros_like(tones[0])
            for axis in self._axes
        ]
        return np.array([*tones, *slopes])

    def votes(self, features: Array, labelled: Array, phi: Array, reach: float, apart: float, fair: float = 1) -> Array:
        """For inside and for outside, from a frame with the features `labelled` and its φ, some voxels `apart`.

        Voxels vote from within about `reach` grains, or farther as the frames lie more than one grain apart. A thin
        part or gap is outnumbered whatever it looks like; `fair`, from 0 to 1, is how far that is made up for.
        """
        reach *= self.grain * max(apart / self.grain, 1) ** _SPREADING
        window = _window(round(reach, 1), tuple(self._grid.voxel.tolist()), tuple(self._axes))
        share = (0.5 - phi).clip(0, 1)
        votes = nearby_votes(features, labelled, share, *window) + _FEWEST_VOTES
        if fair:
            blind = blur(share, reach / self._grid.voxel).clip(_FEWEST_VOTES, 1 - _FEWEST_VOTES)
            outnumbered = (phi < 0) == (blind < 0.5)
            votes[0][outnumbered] *= (1 / blind[outnumbered] - 1) ** fair
        return votes

    def strangeness(self, features: Array) -> Array:
        """In log odds, how unlike the drawn structure each voxel is; zero for most of its own, and for missing data."""
        rarity = np.log(_USUAL / (sample_votes(features / _BROADER, self._samples) + _RAREST)).clip(0)
        (low, high), tones = self._range, features[: self._count]
        beyond = (np.maximum(low - tones, tones - high) / (high - low + 0.02 * self._scale)).max(0).clip(0, 1)
        return np.nan_to_num(_RARE * rarity + _BEYOND * beyond)


@lru_cache(64)
def _window(reach: float, voxel: tuple[float, ...], axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Offsets that sample a Gaussian, about as many whatever its deviation `reach`, and their weights."""
    steps = np.linspace(-1.8, 1.8, 7 if len(axes) < 3 else 5) * reach
    sides = [np.unique(np.rint(steps / size)) if axis in axes else [0] for axis, size in enumerate(voxel)]
    offsets = np.stack(np.meshgrid(*sides, indexing="ij"), -1).reshape(-1, 3)
    weights = np.exp(-0.5 * ((offsets * voxel / reach) ** 2).sum(1))
    kept = weights > 0.08
    return offsets[kept], weights[kept] / weights[kept].sum()
