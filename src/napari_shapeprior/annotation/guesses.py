"""A first mask when there are no examples: of many patches, the one that best suits the image and what was drawn."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..kernels.distances import distance_across
from ..kernels.filters import resize
from ..kernels.jit import Array
from ..kernels.levelset import CLEARANCE
from ..model.errors import BlankError, InputError
from ..model.grid import Grid, bounding_region
from ..model.layout import carried
from ..model.scores import overlap
from ..segmentation.canvas import Canvas
from ..segmentation.distance import margins, signed_distance
from .editing import pasted
from .merit import Patch, judged
from .patches import Scene

_VOXELS = {2: 110**2, 3: 40**3}
_MARGIN = 0.25  # of a view, on each side of the object
_TIGHT, _SLACK = 0.8, 9.5  # an object fills this share of its box's extent; and the cost of less
_LIKE_LASSO, _ON_LASSO = 27.0, 15.0  # for a patch's overlap with the shrunken lasso, and against touching the lasso
_COVERING, _CENTRED = 4.0, 18.0  # for holding all of a scribble, and for having it in the middle
_BULKY, _CRAMPED = 4.5, 25.0  # against the log of a patch's depth, and against its share of the view
_CUT, _MOST_CUT = 8.0, 0.25  # against a rim on the view's border; and the share of the border that it may lie on
_VIEWS, _WIDENING = 4, 2.5
_RADII = np.array([0.7, 0.5, 0.35, 0.25, 0.17, 0.12])  # around a scribble, as shares of the view's reach


@dataclass(frozen=True, eq=False)
class Guess:
    """A first `mask` and the `bound` within which the object lies, both on `grid`, which is a coarser `view`."""

    view: Grid
    grid: Grid
    mask: Array
    bound: Array


def view_around(canvas: Canvas, part: Grid, margin: Array | None = None) -> tuple[Grid, Grid]:
    """The canvas around `part`, as it is and coarse enough to guess on."""
    around = canvas.clipped(part, margins(part, _MARGIN, canvas.grid.spanned) if margin is None else margin)
    view = around.padded(CLEARANCE * around.spanned)
    return view, view.within(_VOXELS[int(view.spanned.sum())])


def in_box(canvas: Canvas, mask: Array, drawn: Grid) -> Guess:
    view, grid, bound = _enclosed(canvas, np.ones_like(mask), drawn)
    index = drawn.to_index(grid.to_physical(np.argwhere(bound)))
    radii, oval = ((2 * (index + 0.5) / drawn.shape - 1) ** 2).sum(1), bound.copy()
    oval[bound] = radii <= max(0.9, radii.min())
    distance, extent = signed_distance(oval, grid), np.count_nonzero(bound)

    def fit(patch: Patch) -> float:
        return _SLACK * np.log(min(patch.mask[bounding_region(patch.mask)].size / extent / _TIGHT, 1))

    spans = max(-distance.min(), 1) * np.array([(0.3, 0.3), (0.65, 0.45)])
    scene = Scene(canvas.picture(view, grid))
    return Guess(view, grid, _best_within(scene, bound, distance, spans, (0.2, 0.35, 0.5, 0.65, 0.8), fit), bound)


def in_lasso(canvas: Canvas, mask: Array, drawn: Grid) -> Guess:
    view, grid, bound = _enclosed(canvas, mask, drawn)
    room, size = signed_distance(bound, grid), bound.sum() ** (1 / grid.spanned.sum())
    distance = room - np.float32(max(-0.08 * size, room.min() / 2))
    shrunken = distance < 0

    def fit(patch: Patch) -> float:
        return _LIKE_LASSO * overlap(patch.mask, shrunken) - _ON_LASSO * np.mean(room.take(patch.rim) > -1)

    spans = size * np.array([(0.1, 0.08), (0.25, 0.06)])
    scene = Scene(canvas.picture(view, grid))
    return Guess(view, grid, _best_within(scene, bound, distance, spans, (0.5, 0.65, 0.8), fit), bound)


def _enclosed(canvas: Canvas, mask: Array, drawn: Grid) -> tuple[Grid, Grid, Array]:
    view, grid = view_around(canvas, drawn)
    share = resize(pasted(mask, drawn, view), grid.shape)
    return view, grid, share >= share.max() / 2


def _best_within(
    scene: Scene, bound: Array, distance: Array, spans: Array, shares: tuple[float, ...], fit: Callable[[Patch], float]
) -> Array:
    """`distance` is of the plainest guess. Loops lie within `spans` of it, and patches fill `shares` of `bound`."""
    usable, plain = bound & scene.known, distance < 0
    regions = [scene.basin(distance < core * distance.min(), ~bound) for core in (0.2, 0.5, 0.8)]
    for rank in (0.05, 0.25, 0.5, 0.75, 0.95) if usable.any() else ():
        unlike = scene.unlikeness(usable, rank)
        for limit in np.quantile(unlike[usable], shares):
            regions += scene.parts((unlike <= limit) & usable, usable)
    loops = [plain, *(loop & bound for span in spans for loop in scene.loops(distance, *span))]
    best = max(judged(scene, regions, loops), key=lambda patch: patch.merit + fit(patch), default=None)
    return plain if best is None else best.mask


def around_scribble(canvas: Canvas, mask: Array, drawn: Grid) -> Guess:
    """A scribble says little about the size, so ever wider views are tried."""
    spanned, found, shapes = canvas.grid.spanned, [], list[tuple[int, ...]]()
    first = 0.3 * (drawn.spacing * drawn.shape)[spanned].max() + 20 * canvas.grid.finest
    for reach in first * _WIDENING ** np.arange(_VIEWS):
        view, grid = view_around(canvas, drawn, np.ceil(reach / drawn.spacing) * spanned)
        if view.shape in shapes[1:]:
            break
        # The smallest radii of a wider view have been tried in the one before.
        radii = reach / grid.finest * _RADII[: 4 if shapes else None]
        shapes.append(view.shape)
        with suppress(BlankError):
            seeds = resize(pasted(mask, drawn, view), grid.shape) > 0
            found += [(*one, grid) for one in _around(Scene(canvas.picture(view, grid)), seeds, radii)]
    if not found:
        raise InputError("No object stands out there. Draw a box or a lasso around it.")
    _, patch, seen_on = max(found, key=lambda one: one[0])
    view, grid = view_around(canvas, canvas.clipped(seen_on.cropped(bounding_region(patch)), 1))
    share = carried(patch, seen_on, grid, 0)
    return Guess(view, grid, share >= share.max() / 2, np.ones(grid.shape, bool))


def _around(scene: Scene, seeds: Array, radii: Array) -> Iterator[tuple[float, Array]]:
    """Patches that hold some of the `seeds`, each after its merit and with all of them added."""
    if not (usable := seeds & scene.known).any():
        return
    voxel, unlike = scene.grid.voxel, scene.unlikeness(usable, 0.5)
    distance = distance_across(seeds, voxel) * ~seeds
    marks, border = np.flatnonzero(seeds), np.flatnonzero(scene.border)
    limits = np.nanmax(unlike) * np.geomspace(0.04, 0.6, 12)
    regions = [part for limit in limits for part in scene.parts(unlike <= limit, seeds)]
    regions += [scene.basin(seeds, distance > 1.4 * radius) for radius in radii]
    loops = [loop for radius in radii for loop in scene.loops(distance - radius, 0.55 * radius, 0.7 * radius)]

    def possible(mask: Array) -> bool:
        return bool(mask.take(marks).any() and mask.take(border).sum() < _MOST_CUT * len(border))

    for patch in judged(scene, filter(possible, regions), filter(possible, loops)):
        deepest, depths = patch.depth.max(), patch.depth.take(marks)
        fit = _COVERING * np.mean(depths > 0) + _CENTRED * depths.mean() / deepest
        cost = _BULKY * np.log(deepest * scene.grid.finest) + _CRAMPED * patch.mask.mean() + _CUT * patch.cut
        yield patch.merit + fit - cost, patch.mask | seeds
