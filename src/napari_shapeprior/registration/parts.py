"""What two masks say by their shapes alone, if each holds the same part of its image."""

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import sample
from ..model.grid import homogeneous, map_points
from .features import Picture
from .pyramid import Level


def _known(picture: Picture) -> Array:
    return picture.grid.to_physical(np.argwhere(~np.isnan(picture.values[0])))


def joining(level: Level, given: Array, rigid: bool) -> Array:
    """`given`, after what brings together their centres and, unless `rigid`, their spreads along each axis."""
    here, there = _known(level.fixed), map_points(np.linalg.inv(given), _known(level.moving))
    least = level.fixed.grid.finest**2
    scales = np.ones(3) if rigid else np.sqrt((there.var(0) + least) / (here.var(0) + least))
    return given @ homogeneous(np.diag(scales), there.mean(0) - scales * here.mean(0))


def shared(level: Level, matrix: Array) -> float:
    """The smaller of the shares of each that lie within the other."""

    def within(one: Picture, other: Picture, way: Array) -> float:
        positions = other.grid.to_index(map_points(way, _known(one))).T
        return float(np.isfinite(sample(other.values[:1], positions, np.nan)).mean())

    return min(within(level.fixed, level.moving, matrix), within(level.moving, level.fixed, np.linalg.inv(matrix)))
