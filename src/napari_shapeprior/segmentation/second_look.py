"""Outlining a structure again from its shape alone, for when it does not look as it does in the example images."""

from collections.abc import Iterator

import numpy as np

from ..kernels.sampling import warp
from ..model.grid import bounding_region
from .appearance import Appearance
from .atlas import Tuning
from .canvas import Canvas
from .contour import Contour
from .dictionary import Dictionary
from .outline import Factors, outline
from .placement import Placement, bounds, on_start
from .pose import scale_of

_DOUBTFUL = 0.4  # doublings of the usual doubt
_LEAST_VOXELS = 20  # of an outline that can serve as a start
_RIM = 0.25  # on each side of a boundary, in thicknesses
_ODD_SIZE = 0.15  # the cost in separation of each e-fold from the expected volume
_ASTRAY = 0.9  # of lying wholly beside the posed shape
_AFRESH = 0.04  # of ignoring the first outline
_FAINT, _VISIBLE = 0.2, 0.42  # the least separation that overrules a doubtful outline, and an untuned one
_CREDIBLE, _PLAIN = 0.5, 0.7  # the merit that clears a doubtful outline, and that needs no fresh start

Look = tuple[Contour, Appearance]


def second_look(
    canvas: Canvas, dictionary: Dictionary, posed: Placement, first: Look, tuning: Tuning, factors: Factors
) -> Iterator[Look | None]:
    """Go on from the `first` outline, and then start afresh where the structure is `posed`.

    Yields None after each round, and an outline whenever it separates the intensities better than all before it. Many
    boundaries are conventions that no image shows, so a tuned outline is only questioned if it is in unusual doubt.
    """
    scale, old = scale_of(posed.anchor, canvas.grid), first[0]
    rim, expected = _RIM * dictionary.thickness / scale, dictionary.content / scale ** canvas.grid.spanned.sum()

    def separation(contour: Contour, seen_by: Look) -> float:
        grid = seen_by[0].grid
        phi = warp(contour.phi[None], grid.index_map(contour.grid), grid.shape, fill=np.inf)[0]
        return seen_by[1].separation(phi, max(rim, 2 * grid.finest) / contour.grid.finest)

    def oddness(contour: Contour) -> float:
        """What its size and its place cost, in separation."""
        grid, inside = contour.grid, contour.phi < 0
        size = (int(inside.sum()) + 1) * grid.voxel_content
        typical = warp(dictionary.mean_shape, dictionary.frame.inverse @ posed.anchor @ grid.affine, grid.shape)[0]
        overlap = 2 * (inside & (typical < 0)).sum() * grid.voxel_content / (size + expected)
        return float(_ODD_SIZE * abs(np.log(size / expected)) + _ASTRAY * (1 - overlap) ** 6)

    doubt = tuning.doubt(old.confidence)
    if doubt is not None and (doubt < _DOUBTFUL or separation(old, first) - oddness(old) > _CREDIBLE):
        return
    best, least = 0.0, _VISIBLE if doubt is None else _FAINT
    for placement, cost in _starts(canvas, dictionary, posed, old):
        for _, contour, _, appearance in outline(canvas, dictionary, placement, factors):
            look = contour, appearance
            yield None
        before, after = separation(old, look), separation(contour, look)
        merit = after - oddness(contour)
        if (gain := merit - cost - (before - oddness(old))) > best and after > least:
            best = gain
            yield look
        if merit > _PLAIN:
            return


def _starts(canvas: Canvas, dictionary: Dictionary, posed: Placement, old: Contour) -> list[tuple[Placement, float]]:
    """Each with its cost."""
    starts, inside = [(posed, _AFRESH)], old.phi < 0
    if inside.sum() >= _LEAST_VOXELS:
        region = bounding_region(inside)
        starts.insert(0, (on_start(dictionary, inside[region], old.grid.cropped(region), canvas.grid.spanned), 0))
    return [start for start in starts if canvas.overlaps(bounds(dictionary, start[0], canvas.grid))]
