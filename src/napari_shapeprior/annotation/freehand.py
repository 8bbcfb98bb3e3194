"""An outline from the level set alone, for when there are no examples yet."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.memory import check_memory
from ..model.volume import Volume, as_volume
from ..registration.features import Picture
from ..segmentation.api import finish
from ..segmentation.appearance import CLOSE, Appearance
from ..segmentation.canvas import Canvas
from ..segmentation.contour import DataTerm, FixedShape, evolve
from ..segmentation.distance import regridded, signed_distance
from ..segmentation.marks import marked_voxels
from ..segmentation.pose import sample_band
from ..segmentation.result import Outline, Segmentation, SegmentationStep
from ..segmentation.wall import Wall
from .carrying import iter_carry
from .editing import reopen
from .guesses import Guess, around_scribble, in_box, in_lasso
from .patches import LARGE, pieces

_GUESSES = {"box": in_box, "lasso": in_lasso, "include": around_scribble}
_MOST_VOXELS = 1_500_000
_HOLD = 1.2  # of the first guess, beside the image's force
_CLEAR, _GAIN = 0.85, 0.05  # the separation that relabelling must reach, and what it must add
_PULL, _BETA = 0.5, 2.5
_ROUNDS = 4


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
        mask = np.zeros(drawn.shape, bool)
        mask[tuple(np.rint(drawn.to_index(points)).astype(int).T)] = True
    else:
        raise InputError("Nothing says which object is meant. Give a box, a lasso or a scribble to include.")

    on_one_slice = canvas.grid.spanned.all() and not drawn.spanned.all()
    for step in _through_slices(canvas, kind, mask, drawn) if on_one_slice else _rounds(canvas, kind, mask, drawn):
        yield step
    yield finish(step, image.grid, include, exclude)


def _through_slices(canvas: Canvas, kind: str, mask: Array, drawn: Grid) -> Iterator[SegmentationStep]:
    image, axis = canvas.image, int(np.argmax(drawn.spacing * ~drawn.spanned))
    index = round(canvas.grid.to_index(drawn.origin)[axis])
    plane = image.cropped((slice(None),) * axis + (slice(index, index + 1),) + (slice(None),) * (2 - axis))
    prompt: dict[str, Any] = {kind: Volume(mask, drawn)}
    labels = np.zeros(image.grid.shape, np.uint8)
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
    found = reopen(image, labels)
    yield replace(shown, outlines=found.outlines)


def _relabelled(picture: Picture, guess: Guess, first: Array, thickness: float) -> Array:
    """φ of all that looks like the guess, if intensity alone tells that from its surroundings; or else `first`.

    The contour moves too slowly to fill a long arm or to leave a deep bay.
    """
    grid, phi = guess.grid, first
    appearance, rim = Appearance(picture.values, grid, phi, thickness / 2), max(thickness / 2, 2)
    beyond = (signed_distance(guess.bound, grid) / (0.15 * thickness) + 0.5).clip(0)
    held = _HOLD * (phi / thickness).clip(-1, 1) + 2 * beyond
    for _ in range(3):
        force = smooth(appearance.speed(phi, np.inf), max(0.06 * thickness, 0.5) / grid.voxel)
        if (inside := pieces(force + held < 0, guess.mask, LARGE)).any():
            phi = signed_distance(inside, grid)
    return phi if appearance.separation(phi, rim) > max(_CLEAR, appearance.separation(first, rim) + _GAIN) else first


def _rounds(canvas: Canvas, kind: str, mask: Array, drawn: Grid) -> Iterator[SegmentationStep]:
    guess = _GUESSES[kind](canvas, mask, drawn)
    fine, grid = canvas.picture(guess.view, guess.view.within(_MOST_VOXELS)), guess.grid
    pictures = [fine.resized(grid), fine] if fine.grid.size > 1.5 * grid.size else [fine.resized(grid)]
    phi, energy = signed_distance(guess.mask, grid), 0.0
    thickness = max(-float(phi.min()), 1.5) * grid.finest
    if wall := Wall.along(sample_band(phi, grid), fine, thickness):
        phi = phi - np.float32(wall.offset / grid.finest)
    else:
        phi = _relabelled(pictures[0], guess, phi, thickness / grid.finest)
    for level, picture in enumerate(pictures):
        if level:
            phi, grid = regridded(phi, grid, picture.grid), picture.grid
        data: DataTerm
        data = appearance = Appearance(picture.values, grid, phi, thickness / grid.finest / 2, CLOSE)
        if wall:
            appearance.speed(phi)  # fits the mixtures that the result reports
            data = wall.force(picture, phi)
        for number, contour in enumerate(evolve(phi, grid, data, FixedShape(phi), _BETA, _PULL, _ROUNDS), 1):
            energy -= contour.gain
            outlines = {1: Outline(contour, canvas, contour.weights, *appearance.mixtures)}
            progress = (level + number / _ROUNDS) / len(pictures)
            yield SegmentationStep(progress, energy, outlines, None, np.dtype(np.uint8), {}, None)
        phi = contour.phi
