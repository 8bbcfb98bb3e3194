"""Filling the slices between labelled ones."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypedDict, Unpack

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from ..kernels.contrast import blur
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import warp
from ..model.errors import BlankError, InputError
from ..model.grid import Grid, Region, homogeneous, widened
from ..model.regions import label_regions
from .frames import Frames, Slice, distance_to, jump, paint
from .likeness import Look

_TAPER = 1.3  # a structure's depth, by which it is shrunk on the slice after its last
_BULGE = 0.45  # voxels; structures are convex more often than not
_BEND = 2.0  # voxels by which the outer slices may bend the straight line between two
_REACH, _ROUNDING = 1.4, 0.45  # in the grain of the structure's look
_TRUST, _TRUST_APART = 0.7, 0.35  # grains for each unit of the log odds; and voxels for each that the two differ
_SLIDES = 0.1  # outlines that overlap less than this are taken to move, not to grow


class FillOptions(TypedDict, total=False):
    axis: int | None
    ids: Collection[int] | None
    channel_axis: int | None


def fill_between(image: Any, labels: Any, **options: Unpack[FillOptions]) -> Any:
    """A copy of `labels` with the slices between labelled ones filled. The options are those of `iter_fill_between`."""
    frames = Frames(image, labels, options.get("axis"), options.get("channel_axis"))
    return frames.with_slices(_slices(frames, options.get("ids")))


def iter_fill_between(
    image: Any,
    labels: Any,
    *,
    axis: int | None = None,
    ids: Collection[int] | None = None,
    channel_axis: int | None = None,
) -> Iterator[Slice]:
    """Fill each structure between the slices that have it, yielding each new slice. Labelled voxels never change.

    The parameters are those of `iter_carry`.
    """
    return _slices(Frames(image, labels, axis, channel_axis), ids)


def _slices(frames: Frames, ids: Collection[int] | None) -> Iterator[Slice]:
    regions = {index: found for index in range(len(frames)) if (found := label_regions(frames.labels(index)))}
    drawn: dict[int, list[int]] = {}
    for index, found in regions.items():
        for label in found if ids is None else set(ids) & set(found):
            drawn.setdefault(label, []).append(index)
    gaps: dict[int, list[tuple[int, list[int], int]]] = {}
    for label, own in drawn.items():
        keys = _keys(own, list(regions))
        for number, (low, high) in enumerate(pairwise(keys)):
            if high > low + 1:
                gaps.setdefault(low + 1, []).append((label, keys[max(number - 1, 0) : number + 3], high))
    if not gaps:
        raise InputError("There is nothing to fill. Outline the same id on two slices, with some empty ones between.")

    pending: dict[int, list[tuple[int, Region, Array]]] = {}
    for index in range(min(gaps), len(frames)):
        for label, keys, high in gaps.get(index, ()):
            boxes = np.array(
                [[(s.start, s.stop) for s in regions[key][label]] for key in keys if label in regions[key]]
            )
            region = tuple(map(slice, boxes[..., 0].min(0), boxes[..., 1].max(0)))
            for between, shape in enumerate(_fill_gap(frames, label, keys, index - 1, high, region), index):
                pending.setdefault(between, []).append(shape)
        if index in pending:
            yield frames.slice(index, paint(frames.labels(index), pending.pop(index)), index / max(regions))


def _keys(own: list[int], labelled: list[int]) -> list[int]:
    """A structure's slices, and the labelled one past each end if the rhythm shows it to be empty on purpose."""
    first, last = labelled.index(own[0]), labelled.index(own[-1])
    if last - first + 1 != len(own) or len(labelled) < 2:
        return own
    usual = np.median(np.diff(own if len(own) > 1 else labelled))
    return [key for key in labelled[max(first - 1, 0) : last + 2] if own[0] - usual <= key <= own[-1] + usual]


def _fill_gap(
    frames: Frames, label: int, keys: list[int], low: int, high: int, region: Region
) -> Iterator[tuple[int, Region, Array]]:
    """φ for each slice between `low` and `high`, which are among `keys`."""
    masks = {key: frames.labels(key) == label for key in keys}
    a, b = masks[low], masks[high]
    slides = (a & b).sum() < _SLIDES * min(a.sum(), b.sum())
    region = widened(region, np.ceil((32 if slides else 8) / frames.grid.voxel), frames.grid.shape)
    grid, values = frames.grid.cropped(region), frames.values(range(low, high + 1), region)
    phi = {key: distance_to(mask[region], grid) for key, mask in masks.items() if mask.any()}
    for key in set(keys) - set(phi):
        nearest = phi[min(phi, key=lambda other: abs(other - key))]
        phi[key] = nearest - _TAPER * nearest.min()
    voters = None if values is None else _Voters.of(values, (phi[low], phi[high]), grid, frames.gap)
    path = _path(values, phi[low] < 0, phi[high] < 0, high - low) if slides else None
    spline = CubicSpline(keys, np.eye(len(keys)), bc_type="natural")

    for step in range(1, high - low):
        t, ends = step / (high - low), [phi[low], phi[high]]
        if path is not None:
            ends = [_shifted(end[None], path[step] - at)[0] for end, at in zip(ends, path[[0, -1]], strict=True)]
        psi = (1 - t) * ends[0] + t * ends[1]
        if path is None:
            psi += (sum(w * phi[key] for w, key in zip(spline(low + step).tolist(), keys, strict=True)) - psi).clip(
                -_BEND, _BEND
            )
        room, apart = 4 * t * (1 - t), np.abs(ends[0] - ends[1]).clip(0, 8)
        psi -= _BULGE * room * apart.clip(0, 1)
        if voters is not None:
            psi += voters.odds(step, ends, path) * room**0.5 * (_TRUST * voters.look.grain + _TRUST_APART * apart)
        rounding = _ROUNDING * (1 if voters is None else voters.look.grain)
        yield label, region, np.where(apart == 0, psi, blur(as_float32(psi), rounding / grid.voxel))


@dataclass(frozen=True, eq=False)
class _Voters:
    """The two outlined frames at the ends of `values` (channel, frame, z, y, x), whose frames lie `gap` apart."""

    look: Look
    values: Array
    features: tuple[Array, Array]
    gap: float

    @classmethod
    def of(cls, values: Array, ends: tuple[Array, Array], grid: Grid, gap: float) -> "_Voters | None":
        """None if neither frame has data."""
        for end in sorted((0, -1), key=lambda end: ends[end].min()):
            with suppress(BlankError):
                look = Look(values[:, end], ends[end], grid)
                return cls(look, values, (look.features(values[:, 0]), look.features(values[:, -1])), gap)
        return None

    def odds(self, step: int, ends: list[Array], path: Array | None) -> Array:
        """The log odds for outside on one frame. The nearer of the two has more votes."""
        own, last, votes = self.look.features(self.values[:, step]), self.values.shape[1] - 1, np.zeros((), np.float32)
        for end, phi, features in zip((0, last), ends, self.features, strict=True):
            features = features if path is None else _shifted(features, path[step] - path[end])
            apart = abs(step - end)
            votes = votes + (1 - apart / last) * self.look.votes(own, features, phi, _REACH, apart * self.gap)
        return np.log(votes[1] / votes[0])


def _shifted(values: Array, shift: Array) -> Array:
    return warp(values, homogeneous(np.ones(3), -shift), values.shape[1:])


def _path(values: Array | None, first: Array, last: Array, steps: int) -> Array:
    """Where a moving structure is on each frame: followed in the image, and corrected to end where it was drawn."""
    path = np.zeros((steps + 1, 3))
    for step in range(steps if values is not None else 0):
        if values is not None and (here := ndimage.shift(first, path[step], order=0)).any():
            path[step + 1] = jump(values[:, step], values[:, step + 1], here)
        path[step + 1] += path[step]
    moved = np.argwhere(last).mean(0) - np.argwhere(first).mean(0)
    return path + np.linspace(0, 1, steps + 1)[:, None] * (moved - path[-1])
