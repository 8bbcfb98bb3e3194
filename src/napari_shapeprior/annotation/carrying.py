"""Carrying labels from one slice or frame to the next, until each structure ends."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, TypedDict, Unpack

from ..kernels.jit import Array
from ..model.errors import BlankError, InputError
from ..model.options import check_range
from ..model.regions import label_regions
from .frames import Frames, Slice, paint
from .tracking import Track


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

    A structure is carried until it ends, or reaches a slice that already has its id. A blank slice is passed
    over.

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
    for way in filter(None, ways):
        tracks: dict[int, tuple[Track, Array]] = {}  # each with the latest labels that have it
        for label in chosen:
            with suppress(BlankError):
                tracks[label] = Track(frames, start, drawn == label), drawn
        for count, index in enumerate(way, done + 1):
            own, shapes, waiting = frames.labels(index), [], {}
            for label in sorted(set(tracks) - set(label_regions(own))):
                track, last = tracks[label]
                try:
                    if step := track.advance(last == label, index):
                        shapes.append((label, *step))
                except BlankError:
                    waiting[label] = track, last
            painted = paint(own, shapes)
            kept = {label: (tracks[label][0], painted) for label, part, _ in shapes if (painted[part] == label).any()}
            if kept:
                yield frames.slice(index, painted, count / total)
            if not (tracks := kept | waiting):
                break
        done += len(way)
