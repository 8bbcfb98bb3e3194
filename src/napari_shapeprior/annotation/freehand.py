"""An outline from what the user drew, for when there are no examples yet."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from ..kernels.filters import resize
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, Region, bounding_region
from ..model.memory import check_memory
from ..model.scores import dice
from ..model.volume import Volume, as_volume
from ..segmentation.api import finish
from ..segmentation.canvas import Canvas
from ..segmentation.marks import marked_voxels, nearest_voxels
from ..segmentation.result import Segmentation, SegmentationStep
from .carrying import iter_carry
from .editing import reopen
from .guesses import Guess, around_scribble, in_box, in_lasso
from .settling import settled

_GUESSES = {"box": in_box, "lasso": in_lasso, "include": around_scribble}
_SLICED_VOXELS = 250_000
_MOST_OBLONG = 4.0  # a slice's voxels, for it to be worth outlining
_AGREED = 0.85  # a Dice that passes the check


class OutlineOptions(TypedDict, total=False):
    box: Any
    lasso: Any
    include: Any
    exclude: Any
    channel_axis: int | None


def outline(image: Any, **options: Unpack[OutlineOptions]) -> Segmentation:
    """Outline one object without examples. The options are those of `iter_outline`."""
    return cast(Segmentation, deque(iter_outline(image, **options), 1)[0])


def iter_outline(
    image: Any,
    *,
    box: Any = None,
    lasso: Any = None,
    include: Any = None,
    exclude: Any = None,
    channel_axis: int | None = None,
) -> Iterator[SegmentationStep]:
    """Outline one object, as id 1, yielding after each round. The last item is the `Segmentation`.

    What is drawn on one slice of a volume is outlined there, and then carried through the other slices.

    Parameters
    ----------
    box
        A mask whose bounding box lies closely around the object.
    lasso
        Instead of a box, a mask that is a little larger than the object.
    include, exclude
        Clicks or scribbles, as for `correct`. Without a box or a lasso, what is to be included marks the object.
    """
    image = as_volume(image, "image", channel_axis)
    check_memory(image.grid.size, "The label image")
    canvas, clicks = Canvas(image), marked_voxels(include, "include", image.grid)
    if box is not None and lasso is not None:
        raise InputError("Both a box and a lasso were given. Choose one.")
    if box is not None or lasso is not None:
        kind = "box" if lasso is None else "lasso"
        mask, region = canvas.marked(box if lasso is None else lasso, kind)
        drawn = canvas.grid.cropped(region)
    elif clicks:
        points = canvas.points(np.concatenate(list(clicks.values())))
        kind, drawn = "include", canvas.grid.cropped(canvas.grid.region_around(points))
        mask = nearest_voxels(points, drawn)
    else:
        raise InputError("Nothing says which object is meant. Give a box, a lasso or a scribble to include.")

    if canvas.grid.spanned.all() and not drawn.spanned.all():
        steps = _through_slices(canvas, kind, mask, drawn)
    elif canvas.grid.spanned.all() and kind == "box":
        steps = _in_solid_box(canvas, in_box(canvas, mask, drawn))
    else:
        steps = settled(canvas, _GUESSES[kind](canvas, mask, drawn))
    for step in steps:
        yield step
    yield finish(step, image.grid, include, exclude)


def _through_slices(canvas: Canvas, kind: str, mask: Array, drawn: Grid) -> Iterator[SegmentationStep]:
    labels = np.zeros(canvas.image.grid.shape, np.uint8)
    shown = yield from _carry_into(labels, canvas, kind, mask, drawn)
    yield replace(shown, progress=1, outlines=reopen(canvas.image, labels).outlines)


def _carry_into(
    labels: Array, canvas: Canvas, kind: str, mask: Array, drawn: Grid
) -> Generator[SegmentationStep, None, SegmentationStep]:
    """Outline the drawn slice and carry it through the empty `labels`. Each step shows that first outline."""
    image, axis = canvas.image, int(np.argmax(drawn.spacing * ~drawn.spanned))
    index = round(canvas.grid.to_index(drawn.origin)[axis])
    plane = image.cropped(_slice_at(axis, index))
    prompt: dict[str, Any] = {kind: Volume(mask, drawn)}
    slices = np.moveaxis(labels, axis, 0)
    first = outline(plane, **prompt)
    slices[index], shown = (
        first.labels.data.squeeze(axis),
        SegmentationStep(0, 0, first.outlines, None, first.dtype, {}, None),
    )
    if not slices[index].any():
        raise InputError("No object was found there. Draw closely around it, on a slice where it is clear.")
    for carried in iter_carry(image, labels, start=index, axis=axis):
        slices[carried.index] = carried.labels
        yield replace(shown, progress=carried.progress)
    return shown


def _in_solid_box(canvas: Canvas, guess: Guess) -> Iterator[SegmentationStep]:
    """A box says less in a volume than in a plane, so the outline is checked against a middle slice, carried.

    If the two disagree, the middle slices along all axes vote.
    """
    for step in settled(canvas, guess):
        yield replace(step, progress=0.2 * step.progress)
    grid = guess.view.within(_SLICED_VOXELS)
    small = Canvas(Volume.from_channels(canvas.picture(guess.view, grid).values, grid))
    share, own = resize(guess.bound, grid.shape), resize(step.outlines[1].contour.phi, grid.shape) < 0
    bound, votes = share >= share.max() / 2, []
    for done, middle in enumerate(middles := _middle_slices(grid.cropped(bounding_region(bound)), canvas.grid.spacing)):
        with suppress(InputError):  # a slice that shows no object has no vote
            labels = np.zeros(grid.shape, np.uint8)
            for carried in _carry_into(labels, small, "box", np.ones(middle.shape, bool), middle):
                yield replace(step, progress=0.2 + 0.7 * (done + carried.progress) / len(middles))
            votes.append((labels != 0) & bound)
        if len(votes) == 1 and dice(votes[0], own).get(1, 0) > _AGREED:
            return
    if votes and (mask := resize(np.mean(votes, 0), guess.grid.shape) >= 0.5).any():
        for step in settled(canvas, replace(guess, mask=mask)):
            yield replace(step, progress=0.9 + 0.1 * step.progress)


def _middle_slices(box: Grid, spacing: Array) -> list[Grid]:
    """Along each axis, those with the squarest pixels first. The image's voxels measure `spacing`."""
    oblong = [max(sides) / min(sides) for sides in (np.delete(spacing, axis) for axis in range(3))]
    axes = [axis for axis in np.argsort(np.round(oblong, 3), kind="stable") if oblong[axis] < _MOST_OBLONG]
    return [box.cropped(_slice_at(axis, box.shape[axis] // 2)) for axis in axes]


def _slice_at(axis: int, index: int) -> Region:
    return tuple(slice(index, index + 1) if each == axis else slice(None) for each in range(3))
