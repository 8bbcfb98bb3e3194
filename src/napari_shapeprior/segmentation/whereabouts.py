"""Where in their images the examples lie. It decides between places that look alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import polar

from ..kernels.jit import Array, as_float32
from ..model.grid import Grid
from .dictionary import variety

_TYPICAL_PLACE, _TYPICAL_EXTENT = 0.1, 0.13  # deviations: as a share of the extent, and of the extent's logarithm
_WIDTH = 1.7  # of the favour, in deviations
_FAVOUR = 0.18  # at most, in the filter's response; so a clearly better match wins wherever it lies


def view_from(point: Array, image: Grid) -> Array:
    """Where the image begins and ends (2, 3) along each physical axis, measured from `point`."""
    return np.array([image.corners.min(0), image.corners.max(0)]) - point


@dataclass(frozen=True, eq=False)
class Whereabouts:
    """Where in `image` the structures usually lie, along each physical axis, and how much that counts there."""

    usual: Array
    widths: Array
    weight: float
    centre: Array  # of the image

    @classmethod
    def of(cls, views: Sequence[Array], image: Grid) -> Self:
        """`views` are from each example's centre. In a field of view of another size, their places say little."""
        (lows, highs), (low, high) = np.transpose(views, (1, 2, 0)), view_from(np.zeros(3), image)
        places, extents = lows / (lows - highs), np.log(highs - lows)
        oddness = (np.log(high - low) - extents.mean(1)) ** 2 / variety(extents, _TYPICAL_EXTENT)
        weight = _FAVOUR * np.exp(-0.5 * np.maximum(oddness[image.spanned] - 1, 0).sum())
        widths = _WIDTH * np.sqrt(variety(places, _TYPICAL_PLACE)) * (high - low)
        return cls(
            low + places.mean(1) * (high - low), np.where(image.spanned, widths, np.inf), float(weight), image.centre
        )

    def upright(self, point: Array, linear: Array) -> Array:
        """Where a point would lie if the turn in a `linear` map were undone for the whole image."""
        return self.centre + (point - self.centre) @ polar(linear)[0]

    def favour_at(self, pose: Array) -> float:
        """A turn may be the whole image's, or the structures' alone."""
        to_image = np.linalg.inv(pose)
        places = to_image[:3, 3], self.upright(to_image[:3, 3], to_image[:3, :3])
        return max(self.favour(place[:, None]).item() for place in places)

    def favour(self, positions: Iterable[Array]) -> Array:
        """What to add to the filter's response (z, y, x), for the physical `positions` along each axis."""
        sides = zip(positions, self.usual, self.widths, strict=True)
        z, y, x = np.ix_(*(as_float32(np.exp(-0.5 * ((at - usual) / width) ** 2)) for at, usual, width in sides))
        return np.float32(self.weight) * z * y * x
