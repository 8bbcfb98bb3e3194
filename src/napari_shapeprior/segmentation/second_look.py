"""Outlining a structure again from its shape alone, for when it does not look as it does in the example images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.errors import BlankError
from ..model.grid import bounding_region
from ..model.layout import carried, scale_of
from .appearance import Appearance
from .canvas import Canvas
from .contour import Contour
from .dictionary import Dictionary
from .outline import Factors, outline
from .placement import Placement, on_start

_DOUBTFUL = 0.4  # doublings of the usual doubt
_MOST_UNTUNED = 16  # structures; more are usually parts of one organ, which the registration places better
_LEAST_VOXELS = 20  # of an outline that can serve as a start
_MOST_TAKEN = 0.15  # the share of an outline that may lie in other structures
_RIM = 0.25  # on each side of a boundary, in thicknesses
_ODD_SIZE = 0.15  # the cost in separation of each e-fold from the expected volume
_ASTRAY = 0.9  # of lying wholly beside the posed shape
_AFRESH = 0.04  # of ignoring the first outline
_FAINT, _VISIBLE = 0.2, 0.42  # the least separation that overrules a doubtful outline, and an untuned one
_CREDIBLE, _PLAIN = 0.5, 0.7  # the merit that clears a doubtful outline, and that needs no fresh start

Look = tuple[Contour, Appearance]


@dataclass(frozen=True, eq=False)
class SecondLook:
    """At the structure of `dictionary`, which is expected at `pose`, between its `neighbours`."""

    canvas: Canvas
    dictionary: Dictionary
    pose: Array
    neighbours: Sequence[Contour]

    def run(self, first: Look, doubt: float | None, factors: Factors) -> Iterator[Look | None]:
        """Go on from the `first` outline, and then start afresh.

        Yields None after each round, and an outline whenever it has more merit than all before it. Many boundaries are
        conventions that no image shows, so a tuned outline is only questioned if its `doubt` is unusual.
        """
        old, best = first[0], 0.0
        if len(self.neighbours) >= _MOST_UNTUNED if doubt is None else doubt < _DOUBTFUL:
            return
        old_oddness = self._oddness(old)
        if doubt is not None and self._separation(old, first[1]) - old_oddness > _CREDIBLE:
            return
        for placement, cost in self._starts(old):
            try:
                for _, contour, _, appearance in outline(self.canvas, self.dictionary, placement, factors):  # noqa: B007
                    yield None
            except BlankError:
                continue
            if self._trespasses(contour):
                continue
            separation = self._separation(contour, appearance)
            merit = separation - self._oddness(contour)
            gain = merit - cost - (self._separation(old, appearance) - old_oddness)
            if gain > best and separation > (_VISIBLE if doubt is None else _FAINT):
                best = gain
                yield contour, appearance
            if merit > _PLAIN:
                return

    def _starts(self, old: Contour) -> Iterator[tuple[Placement, float]]:
        """Each with its cost."""
        if (inside := old.phi < 0).sum() >= _LEAST_VOXELS:
            grid = old.grid.cropped(region := bounding_region(inside))
            yield on_start(self.dictionary, inside[region], grid, self.canvas.grid.spanned, self.pose), 0
        yield Placement(self.pose), _AFRESH

    def _trespasses(self, contour: Contour) -> bool:
        grid, inside = contour.grid, contour.phi < 0
        others = (carried(other.phi, other.grid, grid, np.inf) for other in self.neighbours if grid.meets(other.grid))
        return bool(sum((phi[inside] < 0).sum() for phi in others) > _MOST_TAKEN * inside.sum())

    def _separation(self, contour: Contour, seen_by: Appearance) -> float:
        """How well it parts the intensities. Its merit is this, less its oddness."""
        grid, seen = contour.grid, seen_by.grid
        rim = max(_RIM * self.dictionary.thickness / scale_of(self.pose, grid), 2 * seen.finest)
        return seen_by.separation(carried(contour.phi, grid, seen, np.inf), rim / grid.finest)

    def _oddness(self, contour: Contour) -> float:
        """The cost of its size and its place."""
        dictionary, grid, inside = self.dictionary, contour.grid, contour.phi < 0
        size = int(inside.sum()) + 1
        expected = dictionary.typical_content / scale_of(self.pose, grid) ** grid.spanned.sum() / grid.voxel_content
        typical = warp(dictionary.mean_shape, dictionary.frame.inverse @ self.pose @ grid.affine, grid.shape)[0]
        overlap = 2 * (inside & (typical < 0)).sum() / (size + expected)
        return float(_ODD_SIZE * abs(np.log(size / expected)) + _ASTRAY * (1 - overlap) ** 6)
