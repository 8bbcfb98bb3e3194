"""What a segmentation shows while it runs, and what it returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid, Region, matrix_in_3d
from ..model.mixture import Mixture
from ..model.volume import Volume

_FAR = np.inf


@dataclass(frozen=True, eq=False)
class Outline:
    """One structure.

    Attributes
    ----------
    level_set, prior
        φ and ψ as physical distances, negative inside, on a grid around the structure.
    weights
        w, for each example in the order given.
    inside, outside
        The mixtures over the compressed intensities.
    """

    level_set: Volume = field(repr=False)
    prior: Volume = field(repr=False)
    weights: Array
    inside: Mixture = field(repr=False)
    outside: Mixture = field(repr=False)


def _overlap(distance: Volume, grid: Grid) -> tuple[Region, Array] | None:
    """The part of `grid` that a distance function covers, and its values there."""
    region = grid.region_around(distance.grid.corners)
    if any(side.stop <= side.start for side in region):
        return None
    part = grid.cropped(region)
    values = warp(distance.channels(), matrix_in_3d(part.index_map(distance.grid)), part.shape_3d, fill=_FAR)
    return region, values.reshape(part.shape)


@dataclass(frozen=True, eq=False)
class SegmentationStep:
    """The state after one round. Later rounds do not change it.

    Attributes
    ----------
    progress
        From 0 to 1.
    energy
        How far the energy has changed since the start, for each voxel of contour.
    outlines
        By id. While several structures are still being placed together, the only key is the first id.
    """

    progress: float
    energy: float
    outlines: dict[int, Outline] = field(repr=False)
    dtype: np.dtype = field(repr=False)
    whole: Volume | None = field(repr=False)

    def _lowest(self, distances: Iterator[Volume], grid: Grid) -> Volume:
        lowest = np.full(grid.shape, _FAR, np.float32)
        for region, values in filter(None, (_overlap(distance, grid) for distance in distances)):
            np.minimum(lowest[region], values, out=lowest[region])
        return Volume(lowest, grid)

    def level_set_on(self, grid: Grid) -> Volume:
        """The least φ of any structure, on any grid in the image's space; infinite far from them."""
        return self._lowest((outline.level_set for outline in self.outlines.values()), grid)

    def prior_on(self, grid: Grid) -> Volume:
        """The same for ψ."""
        return self._lowest((outline.prior for outline in self.outlines.values()), grid)

    def labels_on(self, grid: Grid) -> Volume:
        """The labels on any grid in the image's space. Where structures overlap, the one that is deeper in wins."""
        labels = np.zeros(grid.shape, self.dtype)
        around = grid.region_around(
            np.concatenate([outline.level_set.grid.corners for outline in self.outlines.values()])
        )
        if any(side.stop <= side.start for side in around):
            return Volume(labels, grid)
        part, ids = grid.cropped(around), labels[around]
        first, second = np.full((2, *part.shape), _FAR, np.float32)
        for label, outline in self.outlines.items():
            if (found := _overlap(outline.level_set, part)) is not None:
                region, values = found
                ids[region][values < first[region]] = label
                np.minimum(second[region], np.maximum(values, first[region]), out=second[region])
                np.minimum(first[region], values, out=first[region])
        outside = first >= 0
        if self.whole is not None:
            # A voxel of the whole that lies in a narrow gap between two structures goes to the nearer.
            outside &= (first + second > 3 * self.whole.grid.spacing.max()) | (
                self._lowest(iter([self.whole]), part).data >= 0
            )
        ids[outside] = 0
        return Volume(labels, grid)


@dataclass(frozen=True, eq=False)
class Segmentation(SegmentationStep):
    """The last step, with `labels` on the image's grid, in the examples' ids and dtype."""

    labels: Volume = field(repr=False)

    @property
    def weights(self) -> Array:
        """Each example's share of the result, averaged over the structures."""
        return np.mean([outline.weights for outline in self.outlines.values()], 0)

    @property
    def level_set(self) -> Volume:
        return self.level_set_on(self.labels.grid)

    @property
    def prior(self) -> Volume:
        return self.prior_on(self.labels.grid)
