"""`segment` and `iter_segment`: checking the input, and choosing how to start."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.memory import check_memory
from ..model.options import check_range
from ..model.volume import Volume, as_volume
from .canvas import Canvas
from .correction import correct
from .marks import marked_voxels
from .outline import Factors
from .placement import Placement, in_box, on_start
from .prior import Prior
from .reboxing import or_turned, reboxed
from .result import Segmentation, SegmentationStep
from .runs import Run
from .seeding import around_seeds, or_grown, or_through
from .turns import Turns
from .weights import SPARSITY


class SegmentOptions(TypedDict, total=False):
    box: Any
    start: Any
    include: Any
    exclude: Any
    shape_weight: float
    sparsity: float
    smoothness: float
    channel_axis: int | None


def segment(image: Any, prior: Prior, **options: Unpack[SegmentOptions]) -> Segmentation:
    """Outline the structures of `prior` in `image`. The options are those of `iter_segment`."""
    return cast(Segmentation, deque(iter_segment(image, prior, **options), 1)[0])


def iter_segment(
    image: Any,
    prior: Prior,
    *,
    box: Any = None,
    start: Any = None,
    include: Any = None,
    exclude: Any = None,
    shape_weight: float = 1.0,
    sparsity: float = SPARSITY,
    smoothness: float = 1.0,
    channel_axis: int | None = None,
) -> Iterator[SegmentationStep]:
    """Outline the structures of `prior` in `image`, yielding after each round. The last item is the `Segmentation`.

    Parameters
    ----------
    image
        A Volume or an array. NaN is missing data.
    prior
        From `learn`. One learned without images needs a box, a start or a point to include.
    box
        A mask whose bounding box lies around the structures.
    start
        Instead of a box, a rough mask of the structures.
    include, exclude
        Clicks or scribbles, as for `correct`. Without a box or a start, what is to be included places the prior.
    shape_weight
        λ: how firmly the contour keeps to the mix of examples. 1 suits how much they vary, and 0 frees it.
    sparsity
        γ: the larger, the fewer examples are mixed. A large value picks the nearest one.
    smoothness
        β: the cost of the contour's length away from edges, relative to the default.
    channel_axis
        The axis of a bare array that holds channels.
    """
    check_range("shape_weight", shape_weight, 0)
    check_range("sparsity", sparsity, 0)
    check_range("smoothness", smoothness, 0, 100)
    image = as_volume(image, "image", channel_axis)
    canvas = canvas_for(image, prior)
    marked_voxels(exclude, "exclude", image.grid)
    run = Run(canvas, prior, Factors(shape_weight, sparsity, smoothness))
    placement = _placement(canvas, prior, box, start, include)
    if prior.atlas is not None:
        steps = run.from_images(prior.atlas, placement)
    elif placement is not None:
        steps = run.from_masks(placement)
    else:
        raise InputError("Example masks do not say where the structure is. Give a box, a starting mask or a click.")
    for step in steps:
        yield step
    yield finish(step, image.grid, include, exclude, run.problem, run.likeness)


def finish(
    step: SegmentationStep,
    grid: Grid,
    include: Any = None,
    exclude: Any = None,
    problem: str | None = None,
    likeness: float | None = None,
    marks: tuple[Array, Array, Array] | None = None,
) -> Segmentation:
    """The last step as a result on `grid` that obeys the marks."""
    found = Segmentation(
        **vars(replace(step, progress=1.0)),
        labels=step.labels_on(grid),
        problem=problem,
        likeness=likeness,
        marks=marks,
    )
    found = correct(found, include=include, exclude=exclude)
    if problem or any((outline.contour.phi < 0).any() for outline in found.outlines.values()):
        return found
    return replace(found, problem="nothing was found. Check that the structure is in view, and where you placed it.")


def canvas_for(image: Volume, prior: Prior) -> Canvas:
    """The image in the examples' unit, if it is of their kind."""
    if not isinstance(prior, Prior):
        raise InputError(
            f"The prior is a {type(prior).__name__}. Make one with `learn`, or open one with `read_prior`."
        )
    check_memory(image.grid.size * prior.dtype.itemsize, "The label image")
    canvas = Canvas(image.in_unit(prior.shapes.examples[0].grid.unit), image.grid)
    if (ndim := canvas.grid.spanned.sum()) != prior.ndim:
        raise InputError(
            f"The examples are {prior.ndim}D but the image is {ndim}D, with shape {image.grid.shape}. "
            "Use examples of the same kind, or name the axis of the image's channels with channel_axis=."
        )
    return canvas


def _placement(canvas: Canvas, prior: Prior, box: Any, start: Any, include: Any) -> Placement | None:
    whole, clicks = prior.shapes.whole, marked_voxels(include, "include", canvas.home)
    if box is not None and start is not None:
        raise InputError("Both a box and a starting mask were given. Choose one.")
    if box is None and start is None and not clicks:
        return None
    turns = Turns.of(prior.shapes, canvas.grid)
    if box is not None:
        region = canvas.marked(box, "box")[1]
        # Example images tell a turn, or a loose box, better than edges alone do.
        boxed = reboxed(canvas, whole, in_box(whole, region, canvas.grid), None if prior.has_images else turns)
        return or_through(canvas, whole, boxed, canvas.grid.cropped(region), turns)
    if start is not None:
        mask, region = canvas.marked(start, "starting mask")
        drawn = canvas.grid.cropped(region)
        painted = or_turned(canvas, whole, on_start(whole, mask, drawn, canvas.grid.spanned), turns)
        painted = or_grown(canvas, whole, painted, turns)
        return or_through(canvas, whole, painted, drawn, turns)
    return around_seeds(canvas, whole, canvas.points(np.concatenate(list(clicks.values()))), turns)
