"""Moving the seam between structures, so that what one gains the other loses, and nothing more."""

from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid, Region
from ..model.layout import carried
from .contour import Contour
from .islands import strays_in
from .marks import distances_from

_FAR = 1e4  # voxels


def _phi_on(grid: Grid, phi: Array, own: Grid) -> tuple[Region, Array]:
    """The part of `grid` that a level set covers, and its values there."""
    region = grid.region_around(own.corners)
    return region, carried(phi, own, grid.cropped(region), _FAR) * np.float32(own.finest / grid.finest)


class Neighbours:
    """The `others` around a `contour` that must include some `points`. Only those that hold one give way to it.

    `shown` is its φ as the labels show it: where outlines overlap, the deeper one wins.
    """

    def __init__(self, contour: Contour, others: dict[int, Contour], points: Array) -> None:
        self._before, grid = contour, contour.grid
        self._others = {
            label: other for label, other in others.items() if grid.meets(other.grid) and other.grid.meets(grid)
        }
        self.shown, self._firm = contour.phi.copy(), np.full(grid.shape, _FAR, np.float32)
        for other in self._others.values():
            region, phi = _phi_on(grid, other.phi, other.grid)
            np.maximum(self.shown[region], (contour.phi[region] - phi) / 2, out=self.shown[region])
            if (distances_from(other, points) >= 0).all():
                np.minimum(self._firm[region], phi, out=self._firm[region])

    def bodies(self) -> Array:
        """Where the largest piece of any of the others is."""
        inside = np.zeros(self.shown.shape, bool)
        for other in self._others.values():
            pieces, stray = strays_in(other.phi < 0)
            region, phi = _phi_on(self._before.grid, np.where(stray[pieces], 1, other.phi), other.grid)
            inside[region] |= phi < 0
        return inside

    def settled(self, pushed: Contour) -> tuple[Contour, dict[int, Contour]]:
        """A contour that was `pushed` from `shown`, and those of the others that have changed."""
        if not self._others:
            return pushed, {}
        moved, phi = pushed.phi != self.shown, np.maximum(pushed.phi, np.minimum(-self._firm, self.shown))
        claim, changed = np.where(moved, phi, _FAR), {}
        for label, other in self._others.items():
            region, taken = _phi_on(other.grid, claim, pushed.grid)
            if (other.phi[region] < -taken).any():
                changed[label] = replace(other, phi=other.phi.copy())
                np.maximum(other.phi[region], -taken, out=changed[label].phi[region])
        return replace(pushed, phi=np.where(moved, phi, self._before.phi)), changed
