"""Slips in hand-drawn examples that would spoil a prior: stray dabs, skipped slices and careless ids."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import bounding_region
from ..model.regions import label_regions
from ..model.volume import Volume

_SPECK, _DAB = 0.02, 0.2  # of a structure's voxels: a stray in any case; and one if most examples have none
_APART = 0.15  # of the structure's length; a nearer piece hardly changes its bounding box
_FEWEST_DRAWN, _LEAST_SLICE = 3, 30  # lone slices, and their usual voxels, that show a skipping hand
_MOST_IDS = 200  # so many leave no room around them, or are no labels at all
_MANY_PIECES = 4  # of one id, that are objects rather than the parts of one
_WHITES = {1, 255, 65535}  # what programs save a binary mask as


def _others(array: Array, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)


def _profile(mask: Array, axis: int) -> Array:
    return np.count_nonzero(mask, _others(mask, axis))


def _has_gaps(labels: Array) -> bool:
    """Whether any slice within its bounding box is empty. Most examples have none, and this is quick to tell."""
    part = labels[bounding_region(labels)]
    return not all(part.any(_others(part, axis)).all() for axis in range(part.ndim))


def _body(counts: Array, share: float) -> Array:
    """The first and the last slice of a profile, without outlying pieces of up to that `share` at each end."""
    used = np.flatnonzero(counts)
    first, last = np.searchsorted(counts[used].cumsum() / counts.sum(), (share, 1 - share))
    gaps = np.flatnonzero(np.diff(used) > max(_APART * (used[last] - used[first]), 2))
    return used[[gaps[gaps < first].max(initial=-1) + 1, gaps[gaps >= last].min(initial=len(used) - 1)]]


def _trimmed(volume: Volume, share: float) -> Volume:
    """Without what lies beyond the box around the bodies of all ids. An island among other structures is real."""
    if not _has_gaps(volume.data) or len(regions := label_regions(volume.data)) > _MOST_IDS:
        return volume
    ends = []
    for label, region in regions.items():
        mask = volume.data[region] == label
        ends.append([side.start + _body(_profile(mask, axis), share) for axis, side in enumerate(region)])
    box = tuple(map(slice, np.min(ends, (0, 2)), np.max(ends, (0, 2)) + 1))
    if all(a.start <= b.start and b.stop <= a.stop for own in regions.values() for a, b in zip(box, own, strict=True)):
        return volume
    data = np.zeros_like(volume.data)
    data[box] = volume.data[box]
    return replace(volume, data=data) if data.any() else volume


def without_strays(volumes: Sequence[Volume]) -> list[Volume]:
    """A stray dab would stretch the bounding box, by which examples are aligned."""
    trimmed = [_trimmed(volume, _DAB) for volume in volumes]
    if 2 * sum(new is not old for new, old in zip(trimmed, volumes, strict=True)) < len(volumes):
        return trimmed
    return [_trimmed(volume, _SPECK) for volume in volumes]


def told_apart(volume: Volume) -> Volume:
    """Instances with an id each, where several were drawn with one. Fragments beside them are left out."""
    regions, pieces = label_regions(volume.data), {}
    if len(regions) > _MOST_IDS:
        return volume
    for label, region in regions.items():
        parts = ndimage.label(volume.data[region] == label, np.ones((3,) * volume.grid.ndim))[0]
        sizes = np.bincount(parts[parts > 0])
        pieces[label] = parts, np.flatnonzero(sizes >= _DAB * sizes.max())
    counts = [len(kept) for _, kept in pieces.values()]
    if 1 < np.median(counts) < _MANY_PIECES or all(parts.max() == 1 for parts, _ in pieces.values()):
        return volume
    data, last = np.zeros(volume.data.shape, np.int32), 0
    for label, (parts, kept) in pieces.items():
        ids = np.zeros(parts.max() + 1, np.int32)
        ids[kept], last = last + 1 + np.arange(len(kept)), last + len(kept)
        data[regions[label]] += ids[parts]
    return Volume(data, volume.grid)


def check_filled(volume: Volume, name: str) -> None:
    """Refuse a volume that is drawn on lone slices, since those would be learned as a stack of plates."""
    if volume.grid.spanned.sum() < 3 or not _has_gaps(volume.data):
        return
    mask = volume.data[bounding_region(volume.data)]
    for axis in range(3):
        counts = _profile(mask, axis)
        drawn = np.flatnonzero(counts)
        if len(drawn) >= _FEWEST_DRAWN and np.diff(drawn).min() > 1 and np.median(counts[drawn]) >= _LEAST_SLICE:
            raise InputError(
                f"Example {name} is drawn on only {len(drawn)} of the {len(counts)} slices that it spans. "
                "Fill the others first, with Fill between in Annotate, or fill_between."
            )


def with_one_id(volumes: Sequence[Volume], names: Sequence[str], known: set[int]) -> list[Volume]:
    """Binary masks get the `known` id, or their commonest, whether they were saved with 1 or with 255."""
    ids = [int(volume.data.max() or volume.data.min()) for volume in volumes]
    if len(every := known.union(ids)) == 1 or len(known) > 1:
        return list(volumes)
    if any(len(label_regions(volume.data)) > 1 for volume in volumes):
        return list(volumes)
    if every <= _WHITES:
        label = min(known) if known else mode(ids)
        white = np.min_scalar_type(label).type(label)
        return [
            one if label == own else Volume((one.data != 0) * white, one.grid)
            for one, own in zip(volumes, ids, strict=True)
        ]
    if not known:  # one that is added may be the first of a case that is still being drawn
        other = next(number for number, own in enumerate(ids) if own != ids[0])
        raise InputError(
            f"Example {names[0]} has only the id {ids[0]}, and example {names[other]} only {ids[other]}. "
            "If they show the same structure, give it one id or use instances=True. Otherwise learn a prior for each."
        )
    return list(volumes)
