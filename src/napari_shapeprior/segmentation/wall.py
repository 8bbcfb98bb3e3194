"""Structures that are bounded by a thin bright wall, such as a skull or a stained membrane.

Both sides of a wall look alike, so mixtures put the contour on either face. A dark line is as likely to be the gap
between two objects, which belongs to neither, and is left to the mixtures.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.ndimage import minimum_filter1d

from ..kernels.contrast import blur
from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..kernels.sampling import sample
from ..registration.features import Picture
from .pose import Band

_LEAST_THICKNESS = 7  # voxels; around anything thinner, a wall cannot be told from a neighbouring tissue
_REACH, _LEAST_REACH = 0.3, 5  # of the profile on each side: in thicknesses, and in voxels
_DEPTHS = np.linspace(-1, 1, 41)
_NEAR = np.abs(_DEPTHS) < 0.5
_LEAST_HEIGHT = 0.7  # above both sides, in deviations of the intensities there
_LEAST_EVENNESS = 0.5  # the lower flank over the higher; a step has none
_BROAD, _LEAST_LEAD = 1.75, 0.65  # in widths; and by how many heights a wall outshines anything so broad
_SCALES = 0.4, 1.0  # of the two blurs whose difference shows the ridge, in widths
_CENTRING = 1.5  # the weight of the ridge's slope
_STEEPNESS, _STRENGTH = 2.0, 3.0  # of the force, and its limit
_G = 0.5


@dataclass(frozen=True, eq=False)
class WallForce:
    """The data term along a wall."""

    force: Array = field(repr=False)
    edges: Array = field(repr=False)

    def speed(self, phi: Array) -> Array:
        return self.force.copy()


@dataclass(frozen=True)
class Wall:
    """Its `height` in intensity, its physical `width`, and the `offset` from the contour to its outer face."""

    height: float
    width: float
    offset: float

    @classmethod
    def along(cls, band: Band, image: Picture, thickness: float) -> Self | None:
        """The wall near a contour, if its median profile has one."""
        if thickness < _LEAST_THICKNESS * image.grid.finest:
            return None
        depths = _DEPTHS * max(_REACH * thickness, _LEAST_REACH * image.grid.finest)
        points = band.surface[::3] + depths[:, None, None] * band.normals[::3]
        values = sample(image.grey[None], image.grid.to_index(points).reshape(-1, 3).T).reshape(len(depths), -1)
        if not (values := values[:, ~np.isnan(values).any(0)]).size:
            return None
        profile = np.median(values, 1)
        crest = int(np.where(_NEAR, profile, -np.inf).argmax())
        flanks = profile[crest] - profile[crest::-1], profile[crest] - profile[crest:]
        height, higher = sorted(float(flank.max()) for flank in flanks)
        if height <= max(_LEAST_HEIGHT * values.std(), _LEAST_EVENNESS * higher):
            return None
        # Clutter can widen one flank, so the narrower stands for both.
        steps = 2 * min(int((flank > flank.max() / 2).argmax()) for flank in flanks) - 1
        # A bright background between packed objects makes lines too, but it is as bright where it widens.
        broad = minimum_filter1d(values, round(_BROAD * (steps + 1)), 0).max(0)
        if np.percentile(values[_NEAR].max(0), 90) - np.percentile(broad, 95) < _LEAST_LEAD * height:
            return None
        width = float(steps * (depths[1] - depths[0]))
        return cls(height, width, float(depths[crest]) + width / 2)

    def force(self, image: Picture, phi: Array) -> WallForce:
        """For a contour that runs about as that of `phi` does.

        The ridge alone would lead it to the outer face, and the ridge's slope to the crest. It settles between the
        two, because a wall may be the structure's own or shared with the next.
        """
        grid = image.grid
        narrow, wide = (size * max(self.width / grid.finest, 1.25) for size in _SCALES)
        ridge = np.nan_to_num(blur(image.grey, narrow / grid.voxel) - blur(image.grey, wide / grid.voxel))
        gentle = smooth(phi, 2 / grid.voxel)
        slope = sum(
            np.gradient(ridge, axis=axis) * np.gradient(gentle, axis=axis) / float(grid.voxel[axis]) ** 2
            for axis in np.flatnonzero(grid.spanned).tolist()
        )
        force = -_STRENGTH * np.tanh(_STEEPNESS / self.height * (ridge + _CENTRING * narrow * slope))
        return WallForce(force, np.full_like(force, _G))
