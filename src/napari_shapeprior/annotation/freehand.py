"""An outline from the level set alone, for when there are no examples yet."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np
from scipy import ndimage

from ..kernels.filters import resize, smooth
from ..kernels.jit import Array, as_float32
from ..kernels.levelset import CLEARANCE, redistance
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.memory import check_memory
from ..model.volume import Volume, as_volume
from ..registration.features import Picture
from ..segmentation.api import finish
from ..segmentation.appearance import Appearance
from ..segmentation.canvas import Canvas
from ..segmentation.contour import FixedShape, evolve
from ..segmentation.distance import margins, signed_distance
from ..segmentation.marks import marked_voxels
from ..segmentation.result import Outline, Segmentation, SegmentationStep
from .carrying import iter_carry
from .editing import pasted, reopen
from .guesses import LARGE, Guesser

_GUESS_VOXELS = {2: 110**2, 3: 40**3}
_MOST_VOXELS = 1_500_000
_HOLD = 1.5  # of the first guess, beside the image's force
_PULL, _BETA = 0.05, 3.0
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


def _window(canvas: Canvas, drawn: Grid, margin: Array) -> tuple[Picture, Picture]:
    """The image around `drawn`, as it is and coarse enough to guess on."""
    around = canvas.clipped(drawn, margin)
    picture = canvas.picture(around.padded(CLEARANCE * around.spanned))
    return picture, picture.resized(picture.grid.within(_GUESS_VOXELS[int(around.spanned.sum())]))


def _share(mask: Array, drawn: Grid, fine: Grid, coarse: Grid) -> Array:
    return resize(pasted(mask, drawn, fine), coarse.shape)


def _guess(canvas: Canvas, kind: str, mask: Array, drawn: Grid) -> tuple[Picture, Picture, Array, Array]:
    """The two windows, a first mask on the coarse one, and where on it the object may be."""
    spanned = canvas.grid.spanned
    if kind != "include":
        fine, coarse = _window(canvas, drawn, margins(drawn, 0.25, spanned))
        bound = _share(mask | (kind == "box"), drawn, fine.grid, coarse.grid)
        bound = bound >= bound.max() / 2
        if kind == "lasso":
            depth = signed_distance(bound, coarse.grid)
            return fine, coarse, depth < max(-0.08 * bound.sum() ** (1 / spanned.sum()), depth.min() / 2), bound
        index = drawn.to_index(coarse.grid.to_physical(np.argwhere(bound)))
        radii, oval = ((2 * (index + 0.5) / drawn.shape - 1) ** 2).sum(1), bound.copy()
        oval[bound] = radii <= max(0.9, radii.min())
        return fine, coarse, Guesser(coarse).in_box(bound, oval), bound

    # A scribble says little about the size, so the view widens until a patch lies well within it.
    reach, guesses = 1.5 * (drawn.spacing * drawn.shape)[spanned].max() + 24 * canvas.grid.finest, []
    for factor in 1, 3, 9:
        fine, coarse = _window(canvas, drawn, np.ceil(factor * reach / drawn.spacing) * spanned)
        seeds, known = _share(mask, drawn, fine.grid, coarse.grid) > 0, ~np.isnan(coarse.values[0])
        frame = known & ~ndimage.binary_erosion(known, axes=tuple(np.flatnonzero(spanned).tolist()))
        if (best := (guesser := Guesser(coarse)).around(seeds, frame)) is not None:
            guesses.append((best[0], fine, coarse, best[1] | seeds, known))
            if best[0] > guesser.chance and 30 < best[1].sum() < 0.15 * known.sum():
                break
    if not guesses:
        raise InputError("No object stands out there. Draw a box or a lasso around it.")
    return max(guesses, key=lambda guess: guess[0])[1:]


def _rounds(canvas: Canvas, kind: str, mask: Array, drawn: Grid) -> Iterator[SegmentationStep]:
    fine, picture, start, bound = _guess(canvas, kind, mask, drawn)
    grid, guesser = picture.grid, Guesser(picture)
    phi = signed_distance(start, grid)
    thickness = max(-float(phi.min()), 1.5)
    appearance = Appearance(picture.values, grid, phi, thickness / 2)

    # The contour moves slowly, so the whole region is first relabelled a few times.
    held = _HOLD * (phi / thickness).clip(-1, 1) + 2 * (signed_distance(bound, grid) / (0.15 * thickness) + 0.5).clip(0)
    for _ in range(3):
        force = smooth(appearance.speed(phi, np.inf), max(0.12 * thickness, 0.5) / grid.voxel)
        if (inside := guesser.pieces(force + held < 0, start, LARGE)) is not None:
            phi = signed_distance(inside, grid)

    energy, pictures = 0.0, [picture]
    if (finest := fine.grid.within(_MOST_VOXELS)).size > 1.5 * grid.size:
        pictures.append(fine.resized(finest))
    for level, picture in enumerate(pictures):
        if level:
            zoom = grid.finest / picture.grid.finest
            grid = picture.grid
            phi = redistance(as_float32(resize(phi, grid.shape) * zoom), grid.voxel, 4)
            appearance = Appearance(picture.values, grid, phi, thickness * zoom / 2)
        for number, contour in enumerate(evolve(phi, grid, appearance, FixedShape(phi), _BETA, _PULL, _ROUNDS), 1):
            energy, outlines = (
                energy - contour.gain,
                {1: Outline(contour, canvas, contour.weights, *appearance.mixtures)},
            )
            progress = (level + number / _ROUNDS) / len(pictures)
            yield SegmentationStep(progress, energy, outlines, None, np.dtype(np.uint8), {}, None)
        phi = contour.phi
