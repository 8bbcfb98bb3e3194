"""A large mistake as the image shows it: the basin around a click, between the contour and clear edges."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..kernels.distances import distance_across
from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.paths import UNREACHED, cheapest_way
from ..kernels.rims import depth_in, rim_of
from ..model.errors import BlankError
from ..model.grid import Grid
from ..model.layout import carried
from .canvas import Canvas
from .contour import Contour
from .marks import Marks, nearest_voxels
from .relief import Relief

LEAST_DEPTH = 2.5  # voxels; a push mends a shallower mistake as well
_VOXELS = {2: 120**2, 3: 40**3}
_REACH, _LEAST_REACH = 3.0, 10.0  # of the view: in depths of the click, and in voxels
_NARROWING, _NARROWEST = 2.5, 40.0  # a far click may be on a small piece, so closer views follow
_CLOSE, _BLURRY = 1.4, 1.3  # a last view, beside the basin; and the size of voxel that calls for it
_RADII = 0.95, 0.7, 0.5, 0.35, 0.22  # beyond which the rest begins, as shares of the reach
_POWER, _FLAT = 3, 0.015  # of an edge's toll; and the toll where there is none
_SPOT, _SHORE, _ROUNDING = 1.5, 1.5, 0.6  # voxels
_ABOVE_NOISE = 1.6  # a rim's edges, beside the usual ones; noise has ridges to follow too
_MOST_REMOVED = 0.5  # of the structure; the larger part is likelier to be what was meant
# Merits are in units of the rim's alignment with the edges, which is 0 by chance and at most 1.
_STRENGTH, _CENTRED = 0.2, 0.55  # for the log of those edges, and for having the click in the middle
_DETACHED, _THIN = 0.5, 0.5  # against the share of the rim that is new, and over the basin's depth
_LARGER, _MOST_LARGER = 0.1, 2.0  # against the log of its size beside the structure's, up to a limit
_SPRAWLING = 0.2  # against the log of its reach beside the click's depth
_CLEAR, _SHALLOW = 0.5, 1.2  # the merit that beats a push, and more over the click's depth
_FAR, _DAB = 1.5, 0.3  # in depths of the structure: of a click that is too far to push to, and the radius of its dab
_FAINT, _TRACE = 1e-6, 0.1


@dataclass(frozen=True, eq=False)
class Basin:
    """`share` is above a half within it."""

    share: Array
    grid: Grid
    merit: float

    @property
    def points(self) -> Array:
        return self.grid.to_physical(np.argwhere(self.share > _TRACE))

    def on(self, grid: Grid) -> Array:
        return carried(self.share, self.grid, grid, 0) > 0.5


def basin_at(contour: Contour, marks: Marks, number: int, depth: float, canvas: Canvas) -> Basin | None:
    """Around the mark with that `number`, which is `depth` on the wrong side. None if a push would do better."""
    own, (click,), widest = contour.grid, marks.points[[number]], _REACH * depth + _LEAST_REACH
    spot = canvas.grid.cropped(canvas.grid.region_around([click]))

    def clearest(reaches: Iterable[float]) -> Basin | None:
        found: list[Basin] = []
        for reach in reaches:
            with suppress(BlankError):
                view = canvas.clipped(spot, reach / spot.spacing)
                grid = view.coarsened(own.finest).within(_VOXELS[int(view.spanned.sum())])
                least = found[-1].merit if found else _CLEAR + _SHALLOW / (depth + 1)
                found += _basins(Relief(canvas.picture(view, grid)), contour, marks, number, reach / grid.finest, least)
        return found[-1] if found else None

    views = 1 + max(int(np.log(widest / _NARROWEST) / np.log(_NARROWING)), 0)
    if best := clearest(widest * own.finest / _NARROWING ** np.arange(views)):
        reach = _CLOSE * float(np.linalg.norm(best.points - click, axis=1).max())
        is_blurry = best.grid.finest > _BLURRY * own.finest and reach < np.ptp(best.grid.corners, axis=0).max() / 2
        return (clearest([reach]) if is_blurry else None) or best
    thickness = max(-float(contour.phi.min()), 0)
    if depth > _FAR * thickness + _LEAST_REACH:
        return _dab(spot, max(_DAB * thickness, LEAST_DEPTH) * own.finest, canvas.grid.spanned)
    return None


def _dab(spot: Grid, radius: float, spanned: Array) -> Basin:
    """For a click so far off that a push would flood all that lies between."""
    grid = spot.padded(np.ceil(radius / spot.spacing + 1).astype(int) * spanned).coarsened(radius / 8)
    apart = np.linalg.norm(grid.to_physical(np.indices(grid.shape).reshape(3, -1).T) - spot.centre, axis=1)
    return Basin(as_float32(0.5 + (radius - apart.reshape(grid.shape)) / grid.finest).clip(0, 1), grid, 0)


def _basins(relief: Relief, contour: Contour, marks: Marks, number: int, reach: float, least: float) -> Iterator[Basin]:
    """Each has the voxels that are cheaper to reach from the click than from opposed marks or beyond some radius.

    Each has more merit than the one before, and than `least`.
    """
    grid, voxel, sign = relief.grid, relief.grid.voxel, marks.signs[number]
    wrong = relief.known & (sign * carried(contour.phi, contour.grid, grid, 1) > 0)
    click, opposed = (nearest_voxels(marks.points[some], grid) for some in ([number], marks.signs != sign))
    if not (click & wrong).any():
        return
    apart, edges = distance_across(click, voxel) * ~click, relief.edges / (relief.edges[wrong].mean() + _FAINT)
    tolls = np.where(wrong, edges**_POWER + _FLAT, UNREACHED)
    near = cheapest_way(wrong & (apart < _SPOT), tolls, voxel)
    # Along the contour and the view's border, the rim has no edge to lie on.
    shore, ndim = depth_in(wrong, voxel) <= _SHORE * voxel.max(), grid.spanned.sum()
    structure = (np.count_nonzero(contour.phi < 0) or 1) * contour.grid.voxel_content / grid.voxel_content
    faintest = _ABOVE_NOISE * np.median(edges[wrong])
    for radius in _RADII:
        rest = cheapest_way(wrong & ((apart > radius * reach) | opposed), tolls, voxel)
        mask = wrong & (near < np.minimum(rest, UNREACHED))
        if sign < 0 and np.count_nonzero(mask) > _MOST_REMOVED * structure:
            continue
        depths = depth_in(mask, voxel)
        rim = rim_of(depths)
        if len(new := rim[~shore.take(rim)]) < 3 or (strength := edges.take(new).mean()) <= faintest:
            continue
        merit = (
            (ndim * relief.crossing(depths, new)[1] - 1) / (ndim - 1)
            + _STRENGTH * np.log(strength)
            + (_CENTRED * depths[click].max() - _THIN) / depths.max()
            - _SPRAWLING * max(np.log(_REACH * apart[mask].max() / reach), 0)
            - _DETACHED * len(new) / len(rim)
            - _LARGER * np.clip(np.log(np.count_nonzero(mask) / structure), 0, _MOST_LARGER)
        )
        if merit > least:
            total, weight = smooth(np.array([mask, wrong]), _ROUNDING / voxel)
            yield Basin(total / (weight + np.float32(_FAINT)), grid, least := float(merit))
