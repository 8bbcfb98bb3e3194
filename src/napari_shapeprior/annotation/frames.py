"""The slices of a volume, or the frames of a movie, and what the labelled ones say about the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from skimage.feature import match_template

from ..kernels.filters import resize
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, Region, bounding_region
from ..model.intensity import intensities
from ..model.layout import solver_grid
from ..model.volume import Volume, as_labels, as_volume
from ..segmentation.distance import quick_distance
from .editing import labels_for

_JUMP_VOXELS, _DISTANCE_VOXELS = 10_000, 100_000
_SHIFT_COST, _WORTH_A_JUMP = 0.15, 0.1  # in correlation: for the longest shift, and for any


@dataclass(frozen=True, eq=False)
class Slice:
    """The new `labels` of the slice or frame at `index`, with those that it had. `progress` is from 0 to 1."""

    index: int
    labels: Array = field(repr=False)
    progress: float


class Frames:
    """Each frame is (z, y, x) on `grid`, however it lies in the user's arrays. Only what is asked for is read."""

    def __init__(self, image: Any, labels: Any, axis: int | None, channel_axis: int | None) -> None:
        """`image` is a volume, or a list of frames. With `axis` None, it is the one that the labels skip most along."""
        self._given, self.gap = labels, 1.0
        if isinstance(image, list | tuple):
            self._frames = [as_volume(frame, "frame", channel_axis) for frame in image]
            self.axis, self._labels = 0, labels if hasattr(labels, "shape") else np.asarray(labels)
            shapes = {(len(image), *frame.grid.shape) for frame in self._frames}
            if shapes != {tuple(self._labels.shape)} or axis:
                raise InputError("The labels must have one slice, along their first axis, of each frame's shape.")
        else:
            volume = as_volume(image, "image", channel_axis)
            if volume.grid.ndim != 3 or axis not in (None, 0, 1, 2):
                raise InputError(
                    "There are no slices along that axis. Give a volume and 0, 1 or 2, or a list of frames."
                )
            self._given = labels_for(volume, labels) if isinstance(labels, Volume) else labels
            data = labels_for(volume, self._given).data
            self.axis = _sparsest_axis(data) if axis is None else axis
            self._labels, self._volume, self._frames = np.moveaxis(data, self.axis, 0), volume, []
            self.gap = max(float(volume.grid.spacing[self.axis] / self._frame(0).grid.finest), 1.0)
        self.grid = solver_grid(self._frame(0).grid, "slice")

    def __len__(self) -> int:
        return len(self._labels)

    def _frame(self, index: int, region: Region = (slice(None),) * 3) -> Volume:
        if not self._frames:
            return self._volume.cropped((*region[1 : self.axis + 1], slice(index, index + 1), *region[self.axis + 1 :]))
        frame = self._frames[index]
        sides = list(region[int((~frame.grid.spanned).any() or frame.grid.ndim == 2) :])
        return frame.cropped(tuple(sides.pop(0) if spans else slice(None) for spans in frame.grid.spanned))

    def labels(self, index: int) -> Array:
        data = np.asarray(self._labels[index]).reshape(self.grid.shape)
        return as_labels(data, "label image").data

    def slice(self, index: int, labels: Array, progress: float) -> Slice:
        return Slice(index, labels.reshape(self._labels.shape[1:]), progress)

    def raw(self, index: int, region: Region) -> Array:
        """The values (z, y, x, channel) as they are stored."""
        return self._frame(index, region).loaded().reshape(*self.grid.cropped(region).shape, -1)

    def values(self, indices: Iterable[int], region: Region) -> Array | None:
        """The intensities (channel, frame, z, y, x) on one scale, or None if they are all alike."""
        shape = self.grid.cropped(region).shape
        stack = np.concatenate([self.raw(index, region) for index in indices])
        try:
            values, _, _ = intensities(Volume.from_array(stack, channel_axis=-1), "image")
        except InputError:
            return None
        return values.reshape(len(values), -1, *shape)

    def with_slices(self, slices: Iterable[Slice]) -> Any:
        """A copy of the labels with these slices: a Volume if they were one, and otherwise an array."""
        data = np.array(self._labels)
        for one in slices:
            data[one.index] = one.labels
        data, given = np.moveaxis(data, 0, self.axis), self._given
        return Volume(data, given.grid, given.segments) if isinstance(given, Volume) else data


def _sparsest_axis(labels: Array) -> int:
    if not labels.any():
        return 0
    marked = labels[bounding_region(labels)] != 0
    used = [marked.any(tuple({0, 1, 2} - {axis})) for axis in range(3)]
    if 1 in marked.shape:
        return marked.shape.index(1)
    # Labelled slices are mostly one voxel thick; objects that merely lie apart are not.
    return int(np.argmin([(each[1:] & each[:-1]).sum() / each.sum() for each in used]))


def distance_to(mask: Array, grid: Grid) -> Array:
    """φ of a mask, which goes on past the frame's edges where it touches them."""
    return (
        np.full(mask.shape, -max(mask.shape), np.float32)
        if mask.all()
        else quick_distance(mask, grid, _DISTANCE_VOXELS)
    )


def jump(before: Array, after: Array, mask: Array) -> Array:
    """The shift in voxels that takes the surroundings of `mask` from one frame to the next; zero unless it is clear."""
    small = Grid.regular(mask.shape).within(_JUMP_VOXELS).shape
    if not (core := resize(mask, small) > 0.25).any():
        return np.zeros(3, int)
    region, zoom = bounding_region(core, 2), np.divide(mask.shape, small)
    before, after = (resize(np.nan_to_num(frame.mean(0)), small) for frame in (before, after))
    room = np.subtract(small, before[region].shape) + 1
    if room.prod() == 1:
        return np.zeros(3, int)
    plane = 0 if small[0] == 1 else slice(None)
    scores = match_template(after[plane], before[region][plane]).reshape(room)
    home = tuple(side.start for side in region)
    lengths = np.linalg.norm(np.indices(scores.shape) - np.reshape(home, (3, 1, 1, 1)), axis=0)
    scores = scores - _SHIFT_COST * lengths / lengths.max()
    best = np.unravel_index(scores.argmax(), scores.shape)
    return np.subtract(best, home) * zoom * (scores[best] > max(scores[home] + _WORTH_A_JUMP, 0.5))


def paint(labels: Array, shapes: Sequence[tuple[int, Region, Array]]) -> Array:
    """A copy of `labels` in which each empty voxel takes the id whose φ, on its region, is most negative there."""
    out, depth = labels.copy(), np.where(labels == 0, np.float32(0), np.float32(-np.inf))
    for label, region, phi in shapes:
        out[region][phi < depth[region]] = label
        np.minimum(depth[region], phi, out=depth[region])
    return out
