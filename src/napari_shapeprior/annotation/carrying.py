"""Carrying labels from one slice or frame to the next, until each structure ends."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
from scipy import ndimage

from ..kernels.contrast import blur
from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..kernels.rims import holes_in
from ..model.errors import InputError
from ..model.grid import Grid, Region, bounding_region, homogeneous
from ..model.options import check_range
from ..model.regions import label_regions
from ..registration.features import Picture
from ..segmentation.fusion import align
from .frames import Frames, Slice, borrowed_force, distance_to, jump, paint
from .patches import filled

_GAIN = 1.5  # voxels for each unit of the image's force
_DEEPEST = 2.0  # voxels; deeper inside counts no more, so that a structure can end at once
_CAUTION = 0.45  # the inward force for each unit by which the image's force has changed
_MOMENTUM = 0.3  # the share of its shrinking that a structure is expected to keep up
_NOVELTY = 2.0  # the inward force on an intensity that the drawn structure never had
_ROUNDING = 0.03  # of the radius
_LEAST_VOXELS = 4


class CarryOptions(TypedDict, total=False):
    start: int | None
    axis: int | None
    direction: int
    ids: Collection[int] | None
    channel_axis: int | None


def carry(image: Any, labels: Any, **options: Unpack[CarryOptions]) -> Any:
    """A copy of `labels`, carried through the image. The options are those of `iter_carry`."""
    frames = Frames(image, labels, options.pop("axis", None), options.pop("channel_axis", None))
    return frames.with_slices(_slices(frames, options.get("start"), options.get("direction", 0), options.get("ids")))


def iter_carry(
    image: Any,
    labels: Any,
    *,
    start: int | None = None,
    axis: int | None = None,
    direction: int = 0,
    ids: Collection[int] | None = None,
    channel_axis: int | None = None,
) -> Iterator[Slice]:
    """Carry the labels of one slice onwards, yielding each new slice. Labelled voxels never change.

    A structure is carried until it ends, or reaches a slice that already has its id.

    Parameters
    ----------
    image
        A volume, or a list of 2D or 3D frames.
    labels
        On the volume, or with the frames along the first axis.
    start
        The slice to carry from. It may be left out if only one is labelled.
    axis
        The volume's axis to go along. By default, the one across the labelled slices.
    direction
        1 for later slices, −1 for earlier ones, or 0 for both.
    ids
        Carry only these.
    """
    return _slices(Frames(image, labels, axis, channel_axis), start, direction, ids)


@dataclass(frozen=True, eq=False)
class _Track:
    """One structure on the frame it was drawn on and on the latest one, and how far its boundary last moved in."""

    first: Array
    last: Array
    shrinking: float = 0.0


def _slices(frames: Frames, start: int | None, direction: int, ids: Collection[int] | None) -> Iterator[Slice]:
    if direction not in (-1, 0, 1):
        raise InputError(f"direction is {direction!r}. Use 1, -1, or 0 for both.")
    if start is None:
        labelled = [index for index in range(len(frames)) if frames.labels(index).any()]
        if len(labelled) != 1:
            raise InputError(f"{len(labelled)} slices have labels. Label one, or name the one to carry with start=.")
        (start,) = labelled
    check_range("start", start, 0, len(frames) - 1)
    drawn = frames.labels(start)
    if not (chosen := [label for label in label_regions(drawn) if ids is None or label in ids]):
        raise InputError(f"Slice {start} has no label to carry. Outline the structure on it first.")
    ways = [range(start + step, len(frames) if step > 0 else -1, step) for step in (1, -1) if step != -direction]
    done, total = 0, sum(map(len, ways))
    for way in ways:
        before, last, shrinking = start, drawn, dict.fromkeys(chosen, 0.0)
        for count, index in enumerate(way, done + 1):
            own, shapes = frames.labels(index), []
            ended, regions = label_regions(own), label_regions(last)
            for label in [label for label in shrinking if label in regions and label not in ended]:
                track = _Track(drawn == label, last == label, shrinking[label])
                if (step := _advance(frames, track, (start, before, index))) is not None:
                    region, phi, shrinking[label] = step
                    shapes.append((label, region, phi))
            if not shapes:
                break
            shrinking = {label: shrinking[label] for label, _, _ in shapes}
            before, last = index, paint(own, shapes)
            yield frames.slice(index, last, count / total)
        done += len(way)


def _radius(mask: Array) -> float:
    return float(mask.sum() ** (1 / sum(size > 1 for size in mask.shape))) / 1.8


def _advance(frames: Frames, track: _Track, indices: tuple[int, int, int]) -> tuple[Region, Array, float] | None:
    """From the second of `indices` to the third: φ on a region, and how much it shrank. None if it ends."""
    if not track.last.any():
        return None
    radius = _radius(track.last)
    region = bounding_region(track.first | track.last, np.ceil((10 + min(radius, 20)) / frames.grid.voxel))
    grid, values = frames.grid.cropped(region), frames.values(indices, region)
    if values is None or np.isnan(values[:, 2]).all():
        return None
    first, last = distance_to(track.first[region], grid, 4000), distance_to(track.last[region], grid)
    forces = borrowed_force(values, grid, {0: first, 1: last}, 1.0)

    before, after = (Picture(np.ascontiguousarray(values[:, number]), grid) for number in (1, 2))
    shift = grid.affine[:3, :3] @ jump(before.values, after.values, last < 0)
    (aligned,) = align(after, {0: (before, homogeneous(np.ones(3), -shift))}, True)
    everywhere, to_index = (slice(None),) * 3, grid.inverse
    psi, earlier = (aligned.carry(side[None], to_index, grid, everywhere) for side in (last, forces[1]))
    psi += _MOMENTUM * max(track.shrinking - (radius - _radius(psi < 0)), 0)

    # Where the outline went against the image on the last frame, that was meant: only a change of force counts there.
    force, near = forces[2] - earlier * ((earlier > 0) == (psi < 0)), np.abs(psi) < 3
    force += _CAUTION * (np.abs(force - earlier * ((earlier > 0) != (psi < 0)))[near].mean() if near.any() else 0)
    force += _NOVELTY * _strangeness(values, first < 0, last < 0, grid)
    phi = smooth(
        np.maximum(psi / frames.gap**0.5, -_DEEPEST) + _GAIN * force, min(_ROUNDING * radius, 1.5) / grid.voxel
    )
    parts, _ = ndimage.label(phi < 0)
    inside = np.isin(parts, np.setdiff1d(parts[psi < -0.25], 0))
    if not holes_in(last < 0)[1].any():
        inside = filled(inside)
    if inside.sum() < min(_LEAST_VOXELS, track.first.sum()):
        return None
    return region, np.where(inside, np.minimum(phi, -0.1), 1), radius - _radius(inside)


def _strangeness(values: Array, first: Array, last: Array, grid: Grid) -> Array:
    """From 0 to 1: how far the third frame's intensities lie outside those of the structure as it was drawn.

    The mixtures also learn from the last frame, so by themselves they would adopt whatever the outline leaks into.
    """
    values = blur(values, 0.7 / grid.voxel)
    if np.isnan(values[0, 0, first]).all() or np.isnan(values[0, 1, last]).all():
        return np.zeros(grid.shape, np.float32)
    low, middle, high = np.nanpercentile(values[:, 0, first], (4, 50, 96), axis=1).reshape(3, -1, 1, 1, 1)
    drift = np.nanmedian(values[:, 1, last], 1).reshape(middle.shape) - middle
    beyond = np.maximum(low + np.minimum(drift, 0) - values[:, 2], values[:, 2] - high - np.maximum(drift, 0))
    return np.nan_to_num((beyond / (high - low + 0.02)).max(0)).clip(0, 1)
