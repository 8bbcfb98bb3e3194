"""Many objects of one shape, each from a click or a rough mask, at any rotation."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.regions import label_regions
from ..model.volume import Volume, as_volume
from ..segmentation.api import canvas_for, finish
from ..segmentation.canvas import Canvas
from ..segmentation.marks import marked_voxels
from ..segmentation.outline import Factors
from ..segmentation.placement import Placement
from ..segmentation.prior import Prior
from ..segmentation.result import Outline, Segmentation, SegmentationStep
from ..segmentation.runs import Run
from .clicking import at_click, from_image_alone, merit_of
from .editing import labels_for
from .turning import on_mask, upright

MOST_INSTANCES = 10_000
_CONVINCING, _PRECEDENTS = 42.0, 4  # a merit that needs no second opinion; and the upheld results that lower it


def segment_instances(
    image: Any, prior: Prior, seeds: Any, *, earlier: Segmentation | None = None, channel_axis: int | None = None
) -> Segmentation:
    """Outline one object at each seed. The parameters are those of `iter_segment_instances`."""
    steps = iter_segment_instances(image, prior, seeds, earlier=earlier, channel_axis=channel_axis)
    return cast(Segmentation, deque(steps, 1)[0])


def iter_segment_instances(
    image: Any, prior: Prior, seeds: Any, *, earlier: Segmentation | None = None, channel_axis: int | None = None
) -> Iterator[SegmentationStep]:
    """Outline one object at each seed, at any rotation, yielding after each. The last item is the `Segmentation`.

    Parameters
    ----------
    prior
        Usually learned with ``instances=True``. Only its masks are used, each as one shape.
    seeds
        Physical points, which give the ids 1, 2, … in order; or rough labels, whose ids are kept. A rough mask with
        only one id gives one object for each of its pieces.
    earlier
        A result on the same image to add to. The new ids go on from its largest.
    """
    image = as_volume(image, "image", channel_axis)
    canvas = canvas_for(image, prior)
    prior, clicks = upright(prior), None
    outlines, marks = ({}, None) if earlier is None else (dict(earlier.outlines), earlier.marks)
    last = max(outlines, default=0)
    if isinstance(seeds, Volume) or np.shape(seeds) == image.grid.shape:
        rough = canvas.arranged(labels_for(image, seeds).data)
        if len(regions := label_regions(rough)) == 1:
            rough = ndimage.label(rough)[0]
            regions = label_regions(rough)
        ids = [last + label for label in regions]
        placements = (on_mask(prior.shapes.whole, rough[r] == n, canvas.grid.cropped(r)) for n, r in regions.items())
        found: Iterator[Outline] = (_settled(canvas, prior, placement) for placement in placements)
    else:
        index = marked_voxels(seeds, "seed", image.grid).get(None, np.zeros((0, image.grid.ndim)))
        ids = list(range(last + 1, last + len(index) + 1))
        points = canvas.points(index if marks is None else np.r_[index, marks[0]])
        found = _clicked(canvas, prior, points, len(index))
        clicks = dict(zip(ids, image.grid.to_physical(index), strict=True))
    if not 0 < len(ids) <= MOST_INSTANCES:
        raise InputError(f"There are {len(ids):,} seeds. Give from 1 to {MOST_INSTANCES:,}.")

    dtype = np.result_type(*map(np.min_scalar_type, (min(ids), max(ids))))
    for count, (label, outline) in enumerate(zip(ids, found, strict=True), 1):
        outlines[label] = outline
        step = SegmentationStep(count / len(ids), 0, dict(outlines), None, dtype, {}, None)
        yield step
    yield finish(step, image.grid, clicks, marks=marks)


def _settled(canvas: Canvas, prior: Prior, placement: Placement) -> Outline:
    def run(placement: Placement) -> Outline:
        return deque(Run(canvas, prior, Factors()).from_masks(placement), 1)[0].outlines[1]

    first = run(placement)
    if not (inside := first.contour.phi < 0).any():
        return first
    # An outline tells the rotation and the size far better than a seed does.
    return run(replace(on_mask(prior.shapes.whole, inside, first.contour.grid), searched=True))


def _clicked(canvas: Canvas, prior: Prior, clicks: Array, count: int) -> Iterator[Outline]:
    """For each of the first `count` clicks.

    The search keeps near the examples' sizes, so a poor result is set against what the image alone shows. That takes
    long, and in a noisy image all results are poor. So once some have been upheld, only poorer ones are doubted.
    """
    shapes, upheld = prior.shapes.whole, [_CONVINCING] * _PRECEDENTS
    for number, click in enumerate(clicks[:count]):
        first = _settled(canvas, prior, at_click(canvas, shapes, clicks, number))
        if (merit := merit_of(first, shapes, click)) < max(upheld):
            placement = from_image_alone(canvas, shapes, clicks, number)
            if placement and merit_of(second := _settled(canvas, prior, placement), shapes, click) > merit:
                yield second
                continue
            upheld = sorted([*upheld, merit])[:_PRECEDENTS]
        yield first
