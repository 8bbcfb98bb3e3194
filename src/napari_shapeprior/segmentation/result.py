"""What a segmentation shows while it runs, and what it returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..kernels.sampling import warp
from ..model.grid import Grid, Region, bounding_region, is_empty, matrix_in_3d
from ..model.mixture import Mixture
from ..model.transform import Transform
from ..model.volume import Segment, Volume
from ..registration.features import Picture
from .appearance import Appearance
from .canvas import Canvas
from .confidence import confidence
from .contour import Contour
from .fusion import Draft

_FAR = np.inf
_SLAB = 2**19  # voxels that are labelled at a time, so that the temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Outline:
    """One structure. Its volumes are on a grid around it, in the image's space.

    Attributes
    ----------
    weights
        w, for each example in the order given. Where weights vary over the image, it is their mean on the boundary.
    inside, outside
        The mixtures over the compressed intensities.
    grey, draft
        The image as the contour saw it, and the fused examples if it came from those. Both serve the confidence.
    expected
        False if most examples have other structures in its place. It is then empty until a click brings it in.
    """

    contour: Contour = field(repr=False)
    canvas: Canvas = field(repr=False)
    weights: Array
    inside: Mixture = field(repr=False)
    outside: Mixture = field(repr=False)
    grey: Picture = field(repr=False)
    draft: Draft | None = field(default=None, repr=False)
    expected: bool = True

    @classmethod
    def of(
        cls, contour: Contour, canvas: Canvas, weights: Array, appearance: Appearance, draft: Draft | None = None
    ) -> Self:
        inside, outside = appearance.mixtures
        return cls(contour, canvas, weights, inside, outside, appearance.grey, draft)

    def _distance(self, values: Array) -> Volume:
        return self.canvas.volume(values * np.float32(self.contour.grid.finest), self.contour.grid)

    @cached_property
    def level_set(self) -> Volume:
        """φ as a physical distance, negative inside."""
        return self._distance(self.contour.phi)

    @cached_property
    def prior(self) -> Volume:
        """ψ, in the same way."""
        return self._distance(self.contour.psi)

    @cached_property
    def _probability(self) -> Array:
        """From the image's force and the depth in the contour, so it is near a half where the two conflict."""
        return expit(-self.contour.speed - self.contour.phi.clip(-4, 4))

    @cached_property
    def uncertainty(self) -> Volume:
        """From 0, where a voxel is surely inside or outside, to 1."""
        doubt = (4 * self._probability * (1 - self._probability) - 0.071).clip(0) / np.float32(0.929)
        return self.canvas.volume(doubt, self.contour.grid)

    @cached_property
    def confidence(self) -> float:
        """From 0 to 1: how well the outline agrees with the image and with the examples."""
        return confidence(self.contour, self.grey, self.draft)


def region_of(outlines: Iterable[Outline], grid: Grid) -> Region:
    """The part of `grid` that holds all their level sets. It may be empty."""
    corners = [outline.level_set.grid.corners for outline in outlines]
    return grid.region_around(np.concatenate(corners)) if corners else (slice(0, 0),) * grid.ndim


def _overlap(volume: Volume, grid: Grid, fill: float) -> tuple[Region, Array] | None:
    """The part of `grid` that a volume covers, and its values there."""
    region = grid.region_around(volume.grid.corners)
    if is_empty(region):
        return None
    part = grid.cropped(region)
    values = warp(volume.channels(), matrix_in_3d(part.index_map(volume.grid)), part.shape_3d, fill=fill)
    return region, values.reshape(part.shape)


def _merged(volumes: Iterable[Volume], grid: Grid, combine: np.ufunc = np.minimum, fill: float = _FAR) -> Volume:
    merged = np.full(grid.shape, fill, np.float32)
    for region, values in filter(None, (_overlap(volume, grid, fill) for volume in volumes)):
        combine(merged[region], values, out=merged[region])
    return Volume(merged, grid)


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
    deformation
        The registration of the example with the most weight, if examples were registered.
    """

    progress: float
    energy: float
    outlines: dict[int, Outline] = field(repr=False)
    deformation: Transform | None = field(repr=False)
    dtype: np.dtype = field(repr=False)
    segments: Mapping[int, Segment] = field(repr=False)
    whole: Volume | None = field(repr=False)  # negative where gaps between structures may be closed

    def level_set_on(self, grid: Grid) -> Volume:
        """The least φ of any structure, on any grid in the image's space; infinite far from them."""
        return _merged((outline.level_set for outline in self.outlines.values()), grid)

    def prior_on(self, grid: Grid) -> Volume:
        """The same for ψ."""
        return _merged((outline.prior for outline in self.outlines.values()), grid)

    def uncertainty_on(self, grid: Grid) -> Volume:
        """The largest uncertainty of any structure."""
        return _merged((outline.uncertainty for outline in self.outlines.values()), grid, np.maximum, 0)

    def labels_on(self, grid: Grid) -> Volume:
        """The labels on any grid in the image's space. Where structures overlap, the one that is deeper in wins."""
        labels = Volume(np.zeros(grid.shape, self.dtype), grid, self.segments)
        around = region_of(self.outlines.values(), grid)
        if is_empty(around):
            return labels
        rows = max(_SLAB * (around[0].stop - around[0].start) // grid.cropped(around).size, 1)
        starts = range(around[0].start, around[0].stop, rows)
        slabs = [(slice(start, min(start + rows, around[0].stop)), *around[1:]) for start in starts]
        run_each(lambda slab: self._fill(labels.data[slab], grid.cropped(slab)), slabs)
        return labels

    def _fill(self, ids: Array, part: Grid) -> None:
        if len(self.outlines) == 1:
            ((label, outline),) = self.outlines.items()
            if (found := _overlap(outline.level_set, part, _FAR)) is not None:
                np.multiply(found[1] < 0, ids.dtype.type(label), out=ids[found[0]])
            return
        first, second = np.full((2, *part.shape), _FAR, np.float32)
        for label, outline in self.outlines.items():
            if (found := _overlap(outline.level_set, part, _FAR)) is not None:
                region, values = found
                np.copyto(ids[region], ids.dtype.type(label), where=values < first[region])
                np.minimum(second[region], np.maximum(values, first[region]), out=second[region])
                np.minimum(first[region], values, out=first[region])
        outside = first >= 0
        # A voxel of the whole that lies in a narrow gap between two structures goes to the nearer.
        if self.whole is not None and (gaps := outside & (first + second <= 4 * self.whole.grid.finest)).any():
            near = bounding_region(gaps)
            outside[near] &= ~gaps[near] | (_merged([self.whole], part.cropped(near)).data >= 0)
        ids *= ~outside


@dataclass(frozen=True, eq=False)
class Segmentation(SegmentationStep):
    """The last step.

    Attributes
    ----------
    labels
        On the image's grid, with the examples' ids, dtype, names and colours.
    problem
        Why the result should not be trusted, or None.
    likeness
        The correlation of the image with the examples' mean image, if they had images.
    marks
        The voxels that clicks and scribbles have fixed: indices (n, ndim), the id of each, and whether it includes.
    """

    labels: Volume = field(repr=False)
    problem: str | None
    likeness: float | None
    marks: tuple[Array, Array, Array] | None = field(default=None, repr=False)

    @property
    def _counted(self) -> list[Outline]:
        return [one for one in self.outlines.values() if one.expected or one.contour.phi.min() < 0]

    @property
    def weights(self) -> Array:
        """Each example's share of the result, averaged over the structures."""
        return np.mean([outline.weights for outline in self._counted], 0)

    @property
    def confidence(self) -> float:
        """From 0 to 1, for ranking the results of one prior; 0 if there is a `problem`."""
        return 0.0 if self.problem else float(np.mean([outline.confidence for outline in self._counted]))

    @property
    def level_set(self) -> Volume:
        return self.level_set_on(self.labels.grid)

    @property
    def prior(self) -> Volume:
        return self.prior_on(self.labels.grid)

    @property
    def uncertainty(self) -> Volume:
        return self.uncertainty_on(self.labels.grid)
