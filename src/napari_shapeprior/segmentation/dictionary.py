"""One structure's examples as signed distance functions in a common frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.contrast import blur
from ..kernels.filters import resize
from ..kernels.jit import Array, as_float32
from ..kernels.pool import run_each
from ..kernels.sampling import sample_posed, sampling_step, warp
from ..model.grid import Grid, bounding_region, homogeneous, map_points
from ..model.layout import scale_of
from .distance import margins, signed_distance
from .pose import Band, fit_pose, misfits, sample_band, unevenness
from .weights import SPARSITY, weights_for

_FRAME_VOXELS = {2: 200**2, 3: 56**3}
_MARGIN = 0.2  # of the structure's size, on each side
_TIE = 0.05  # of each example's pose to its bounding box
_TYPICAL_SPREAD = 0.04  # of the structure's size
_OUTLINE_POINTS = 1200
_MOST_LEFT_OUT = 12
_FEW, _THINNED = 6, 5  # examples, and the step through their points
_LEEWAY_BLUR, _LEEWAY_RANGE = 0.3, (0.4, 2.5)  # in thicknesses; and as factors


def variety(values: Array, typical: ArrayLike) -> Array:
    """The variance along the last axis. A few examples say little, so a `typical` deviation counts as two more."""
    count = values.shape[-1]
    return (values.var(-1) * count + 2 * np.square(typical)) / (count + 1)


@dataclass(frozen=True, eq=False)
class _Trace:
    """One example's physical signed distance, on a grid around it."""

    distance: Array
    grid: Grid
    band: Band

    @classmethod
    def of(cls, mask: Array, grid: Grid) -> Self:
        region = bounding_region(mask)
        widths = margins(grid.cropped(region), _MARGIN, grid.spanned)
        around = grid.cropped(region).padded(widths).within(_FRAME_VOXELS[int(grid.spanned.sum())])
        phi = signed_distance(resize(np.pad(mask[region], widths[:, None]), around.shape), around)
        return cls(phi * np.float32(around.finest), around, sample_band(phi, around))

    def in_frame(self, frame: Grid, pose: Array) -> Array:
        to_index = np.linalg.solve(pose @ self.grid.affine, frame.affine)
        return warp(self.distance[None], to_index, frame.shape)[0] * np.float32(scale_of(pose, self.grid))


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The matrix D of the method.

    Attributes
    ----------
    shapes
        The examples' signed distances ψₗ, as (m, z, y, x), in the frame's physical lengths.
    frame
        Their grid, centred on the origin, at the examples' mean size.
    poses
        The matrices from each example's physical space to the frame.
    outlines
        Points of each example's surface, as (m, n, 3), with its bounding box scaled to the mean one.
    spread
        How far an unseen example's surface lies from the best mix of the others, in the frame's lengths.
    boxes
        The physical volume, or area, of each example's bounding box.
    seams
        If it holds several structures, where they meet within it.
    """

    shapes: Array = field(repr=False)
    frame: Grid
    poses: Array = field(repr=False)
    outlines: Array = field(repr=False)
    spread: float
    boxes: Array = field(repr=False)
    seams: Band | None = field(default=None, repr=False)

    @classmethod
    def learn(cls, masks: Sequence[tuple[Array, Grid]]) -> Self:
        """From masks (z, y, x), none empty, on flattened solver grids."""
        spanned = masks[0][1].spanned
        traces = run_each(lambda example: _Trace.of(*example), masks)
        surfaces = [trace.band.surface for trace in traces]
        lows, highs = (np.array([end(points, 0) for points in surfaces]) for end in (np.min, np.max))
        sizes = np.where(spanned, np.maximum(highs - lows, min(trace.grid.finest for trace in traces)), 1)
        size = np.exp(np.log(sizes).mean(0))
        boxed = [homogeneous(k, -k * middle) for k, middle in zip(size / sizes, (lows + highs) / 2, strict=True)]
        spacing = float(
            np.median([t.grid.finest * scale_of(pose, t.grid) for t, pose in zip(traces, boxed, strict=True)])
        )
        shape = np.where(spanned, np.maximum(np.ceil(size / spacing), 2), 1).astype(int)
        box = Grid.regular(shape, spacing, -spacing * (shape - 1) / 2)
        frame = box.padded(margins(box, _MARGIN, spanned)).within(_FRAME_VOXELS[int(spanned.sum())])

        def carried(poses: Sequence[Array]) -> Array:
            return np.array([trace.in_frame(frame, pose) for trace, pose in zip(traces, poses, strict=True)])

        poses = list(boxed)
        for _ in range(2):
            reference = carried(poses).mean(0, keepdims=True)
            for number, trace in enumerate(traces):
                for _ in range(3):
                    misfit = misfits(trace.band, reference, frame, poses[number], trace.grid)[0]
                    # A mean of distances is thinner than its parts; that must not shrink them.
                    misfit -= misfit.mean()
                    poses[number] = fit_pose(trace.band, misfit, poses[number], boxed[number], _TIE, trace.grid)
        shapes = carried(poses)

        errors = []
        for number, trace in enumerate(traces[:_MOST_LEFT_OUT] if len(traces) > 1 else []):
            others = np.delete(misfits(trace.band, shapes, frame, poses[number], trace.grid), number, 0)
            left = weights_for(others, 1, SPARSITY) @ others
            errors.append(np.sqrt(np.mean(left**2)) * scale_of(poses[number], trace.grid))
        # A few examples say little about the variety, so a typical value counts as half of one more.
        spread = (sum(errors) + 0.5 * _TYPICAL_SPREAD * size[spanned].mean()) / (len(errors) + 0.5)
        outlines = [
            map_points(pose, points[np.linspace(0, len(points) - 1, _OUTLINE_POINTS).astype(int)])
            for pose, points in zip(boxed, surfaces, strict=True)
        ]
        return cls(shapes, frame, np.array(poses), np.array(outlines), float(spread), sizes.prod(1))

    def only(self, kept: Array) -> Self:
        """With only the examples where `kept` is true."""
        if kept.all():
            return self
        return replace(
            self, shapes=self.shapes[kept], poses=self.poses[kept], outlines=self.outlines[kept], boxes=self.boxes[kept]
        )

    @cached_property
    def size(self) -> float:
        """The longest side of a typical example."""
        return max(float(np.ptp(self.outlines[0], axis=0).max()), self.frame.finest)

    @cached_property
    def thickness(self) -> float:
        """The radius of the largest ball inside a typical example."""
        return max(-float(self.shapes.min((1, 2, 3)).mean()), self.frame.finest / 2)

    @cached_property
    def _shares(self) -> Array:
        return (self.shapes < 0).mean((1, 2, 3))

    @property
    def typical_content(self) -> float:
        """The volume, or area, of a typical example in the frame."""
        return max(float(self._shares.mean()) * self.frame.size, 1) * self.frame.voxel_content

    @cached_property
    def scales(self) -> Array:
        """By how much each example's pose enlarges it."""
        return np.array([scale_of(pose, self.frame) for pose in self.poses])

    @cached_property
    def stretch(self) -> float:
        """How unevenly a typical example's pose enlarges it."""
        return float(np.sqrt(np.mean(unevenness(self.poses, self.frame) ** 2)))

    @cached_property
    def contents(self) -> Array:
        """The logarithms (2, m) of each example's volume, and of the share of its bounding box that it fills."""
        frame, ndim = self.frame, self.frame.spanned.sum()
        own = np.log(np.maximum(self._shares * frame.size, 1) * frame.voxel_content / self.scales**ndim)
        return np.array([own, own - np.log(self.boxes)])

    @cached_property
    def overlaps(self) -> Array:
        """Each example's Dice with what most of them cover, in the frame."""
        inside = self.shapes.reshape(len(self.shapes), -1)[:, :: sampling_step(self.frame.size, 10_000)] < 0
        usual = inside.mean(0) >= 0.5
        return 2 * (inside & usual).sum(1) / np.maximum(inside.sum(1) + usual.sum(), 1)

    @cached_property
    def mean_shape(self) -> Array:
        """ψ₀, as (1, z, y, x)."""
        return self.mix(np.full(len(self.shapes), 1 / len(self.shapes)))

    @cached_property
    def rim(self) -> Band:
        """Of the mean shape."""
        return sample_band(self.mean_shape[0] / self.frame.finest, self.frame)

    @cached_property
    def leeway(self) -> Array:
        """How much the examples differ about each place, as (1, z, y, x). It is 1 on average along the boundary."""
        near = np.abs(self.mean_shape[0]) < self.frame.finest
        deviations = blur(self.shapes.std(0), _LEEWAY_BLUR * self.thickness / self.frame.spacing)
        if not near.any() or not (usual := deviations[near].mean()):
            return np.ones_like(self.mean_shape)
        # A few examples agree here and there by chance, so an even leeway counts as two more.
        count = len(self.shapes) - 1
        return ((count * deviations / usual + 2) / (count + 2)).clip(*_LEEWAY_RANGE)[None]

    def core(self, share: float) -> Array:
        """Where the mean shape is at least that `share` of its greatest depth. It is never empty."""
        deepest = self.mean_shape.min()
        return self.mean_shape[0] <= max(share * deepest, deepest)

    def depths(self, poses: Array, points: Array) -> Array:
        """The mean shape's φ (m, n), in thicknesses, at physical `points` (n, 3) under each of the `poses`."""
        return sample_posed(self.mean_shape, self.frame.inverse @ poses, points)[0] / self.thickness

    def mix(self, weights: Array) -> Array:
        """``Dw`` as (1, z, y, x), offset to keep the mixed volume: mixing distances alone thins a shape."""
        used = np.flatnonzero(weights)
        mixed = np.einsum("l,lzyx->zyx", as_float32(weights[used]), self.shapes[used])[None]
        some = mixed.reshape(-1)[:: sampling_step(mixed.size, 10_000)]
        rank = int(weights @ self._shares * len(some))
        return mixed - np.partition(some, rank)[rank]

    def extent(self, direction: Array) -> tuple[Array, Array]:
        """Where a typical example begins and ends along the axes in the columns of `direction`, or of a stack."""
        points = self._measured[direction.ndim > 2]
        along = np.linalg.inv(direction).reshape(-1, 3) @ points.reshape(3, -1)
        along = along.reshape(*direction.shape[:-1], *points.shape[1:])
        return along.min(-1).mean(-1), along.max(-1).mean(-1)

    @cached_property
    def _measured(self) -> list[Array]:
        """Points (3, m, n) of the outlines; and fewer, for many directions at once."""
        some = self.outlines[:_MOST_LEFT_OUT], self.outlines[:_FEW, ::_THINNED]
        return [np.ascontiguousarray(points.transpose(2, 0, 1)) for points in some]
