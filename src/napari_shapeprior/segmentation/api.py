"""`segment` and `iter_segment`: checking the input, and running the structures in turn."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.options import check_range
from ..model.volume import as_volume
from .canvas import Canvas
from .dictionary import Dictionary
from .distance import margins
from .outline import Factors, outline
from .placement import Placement, bounds, in_box, on_start
from .prior import Prior
from .result import Outline, Segmentation, SegmentationStep
from .weights import SPARSITY

_MARGIN = 0.15  # of the structure's size, on each side of where it is placed


class SegmentOptions(TypedDict, total=False):
    box: Any
    start: Any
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
        From `learn`.
    box
        A mask whose bounding box lies around the structures.
    start
        Instead of a box, a rough mask of the structures, from which the contour starts.
    shape_weight
        λ: how firmly the contour keeps to the mix of examples. 1 suits how much they vary, and 0 frees it.
    sparsity
        γ: the larger, the fewer examples are mixed. A large value picks the nearest one.
    smoothness
        β: the cost of the contour's length away from edges, relative to the default.
    channel_axis
        The axis of a bare array that holds channels.
    """
    if not isinstance(prior, Prior):
        raise InputError(f"The prior is a {type(prior).__name__}. Make one with `learn`.")
    factors = Factors(shape_weight, sparsity, smoothness)
    check_range("shape_weight", shape_weight, 0)
    check_range("sparsity", sparsity, 0)
    check_range("smoothness", smoothness, 0, 100)
    image = as_volume(image, "image", channel_axis)
    canvas = Canvas(image)
    if (ndim := canvas.grid.spanned.sum()) != prior.ndim:
        raise InputError(
            f"The examples are {prior.ndim}D but the image is {ndim}D, with shape {image.grid.shape}. "
            "Use examples of the same kind, or name the axis of the image's channels with channel_axis=."
        )
    if (box is None) == (start is None):
        raise InputError("Example masks do not say where the structure is. Give either a box or a starting mask.")
    if box is not None:
        placement = in_box(prior.whole, canvas.marked(box, "box")[1], canvas.grid)
    else:
        mask, region = canvas.marked(start, "starting mask")
        placement = on_start(prior.whole, mask, canvas.grid.cropped(region), canvas.grid.spanned)

    several, energy = len(prior.ids) > 1, 0.0
    parts = 1 + several * len(prior.ids)

    def rounds(dictionary: Dictionary, place: Placement, examples: Array) -> Iterator[tuple[float, Outline, Array]]:
        nonlocal energy
        covered = bounds(dictionary, place, canvas.grid)
        around = covered.padded(margins(covered, _MARGIN, canvas.grid.spanned))
        for progress, contour, pose, appearance in outline(canvas.read(around), around, dictionary, place, factors):
            energy -= contour.gain
            weights = np.zeros(prior.count)
            weights[examples] = contour.weights
            phi, psi = (
                canvas.volume(f * np.float32(contour.grid.finest), contour.grid) for f in (contour.phi, contour.psi)
            )
            yield progress, Outline(phi, psi, weights, *appearance.mixtures), pose

    # All structures together come first: the box is around them all, and their pose then places each one.
    for progress, whole, pose in rounds(prior.whole, placement, np.arange(prior.count)):  # noqa: B007
        step = SegmentationStep(progress / parts, energy, {prior.ids[0]: whole}, prior.dtype, None)
        yield step
    done: dict[int, Outline] = {}
    for number, (label, structure) in enumerate(prior.structures.items() if several else (), 1):
        for progress, done[label], _ in rounds(
            structure.dictionary, Placement(structure.link @ pose), structure.examples
        ):
            step = SegmentationStep((number + progress) / parts, energy, dict(done), prior.dtype, whole.level_set)
            yield step
    yield Segmentation(**vars(replace(step, progress=1.0)), labels=step.labels_on(image.grid))
