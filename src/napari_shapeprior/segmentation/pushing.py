"""Moving a contour past one mark."""

import numpy as np

from ..kernels.contrast import blur
from ..kernels.distances import distance_across
from ..kernels.filters import resize, smooth
from ..kernels.jit import Array, as_float32
from ..kernels.levelset import descend, redistance
from ..kernels.paths import cheapest_way
from ..kernels.sampling import sample
from ..model.errors import BlankError
from ..model.grid import Grid, Region
from ..model.layout import carried
from .canvas import Canvas
from .contour import Contour
from .marks import nearest_voxels

# How far a push goes at most and how wide it is, in depths of its mark, and then its least width in voxels.
# People click in the middle of a mistake, so the true boundary lies beyond. A scribble shows the mistake's extent
# itself, and may run right up to that boundary.
_CLICK, _SCRIBBLE = (2.3, 0.6, 4.0), (1.2, 0.25, 3.5)
_BROADER, _MOST_BROADER = 0.35, 15.0  # a thick structure has long mistakes: a share of its depth, up to so many voxels
_TOLL, _UNLIKE_TOLL = 0.165, 4.0  # for each depth of the click that a way is long
_BARRIER = 3.6  # a cost at which the push dies out, so that a clear edge stops it
_MOST_LOOKED_AT = 60_000  # voxels
_DENOISE = 0.75  # voxels
_TRUST = 0.25  # what is left of the image's force near a mark, where it has just been proved wrong
_HOLD, _MOST_BETA = 0.56, 2.0  # the pull towards the pushed contour, and the cost of its length
_SHELTER = 0.6  # around a mark of the other kind


def push_for_click(contour: Contour, position: Array, depth: float, sign: int, canvas: Canvas, opposed: Array) -> None:
    """Move the boundary past `position`, which is `depth` on the wrong side of it, in place. `sign` is 1 to include.

    It goes as far as the image looks as it does at the click, and spares the `opposed` physical points.
    """
    push, spread, least = _CLICK
    width = spread * depth + least + np.clip(-_BROADER * contour.phi.min(), 0, _MOST_BROADER)
    around = _Around(contour, position, float(width))
    cost = _unlikeness(canvas, around.part, np.sqrt(around.squares), depth)
    around.window *= np.exp(-((cost / _BARRIER) ** 2)) / (1 + cost)
    around.spare(opposed)
    around.move(push * depth, depth, sign)


def push_for_scribble(contour: Contour, position: Array, depth: float, sign: int) -> None:
    """The same for one mark of a scribble, whose reach does not depend on the image."""
    push, spread, least = _SCRIBBLE
    _Around(contour, position, spread * depth + least).move(push * depth, depth, sign)


class _Around:
    """The part of a contour near a mark. `window`, from 0 to 1, is each voxel's share of the push."""

    def __init__(self, contour: Contour, position: Array, width: float) -> None:
        self._contour, grid = contour, contour.grid
        self._region: Region = grid.region_around(grid.to_physical([position]), 2.5 * width / grid.voxel)
        self.part, self._centre = grid.cropped(self._region), position - [side.start for side in self._region]
        offsets = zip(np.indices(self.part.shape, sparse=True), self._centre, grid.voxel, strict=True)
        self.squares = as_float32(sum(as_float32((index - middle) * size) ** 2 for index, middle, size in offsets))
        self.window = ((np.exp(self.squares / np.float32(-2 * width**2)) - 0.05) / 0.95).clip(0)
        self.window *= _facing(contour.phi[self._region], self.part, self._centre)

    def spare(self, points: Array) -> None:
        """Pushing past an earlier mark would only set off a push back."""
        if (marked := nearest_voxels(points, self.part)).any():
            squares = (distance_across(marked, self._contour.grid.voxel) * ~marked) ** 2
            self.window *= squares / (squares + _SHELTER * self.squares + np.float32(1e-6))

    def move(self, length: float, depth: float, sign: int) -> None:
        """The level set then resumes, held near the pushed contour."""
        contour, region, window, voxel = self._contour, self._region, self.window, self._contour.grid.voxel
        before, shift = contour.phi[region].copy(), np.float32(sign * (length + 0.1)) * window
        target, edges, hold = before - shift, as_float32(contour.edges[region]), _HOLD / (1 + depth / 2)
        speed, phi = _TRUST * (1 - window) * contour.speed[region], redistance(target, voxel, 3)
        beta = min(contour.beta, _MOST_BETA)
        for _ in range(3):
            phi = redistance(descend(phi, speed, edges, target, voxel, beta, hold, 1.0, 3), voxel, 2)
        phi = before + np.minimum(4 * window, 1) * (phi - before)
        if (miss := sign * float(sample(phi[None], self._centre[:, None])[0, 0])) > -0.25:
            bump = (1 - self.squares / (2 * (1 + max(miss, 0) + voxel.max())) ** 2).clip(0) ** 2
            phi -= as_float32(sign * (miss + 0.5) * bump)
        contour.phi[region] = phi
        contour.speed[region] *= 1 - window
        contour.psi[region] -= shift


def _facing(phi: Array, part: Grid, centre: Array) -> Array:
    """1 where the boundary faces the same way as at `centre`, and 0 on the far side of a thin structure."""
    gentle, axes = smooth(phi, 1 / part.voxel), np.flatnonzero(part.spanned)
    slopes = as_float32([np.gradient(gentle, float(part.voxel[axis]), axis=axis) for axis in axes])
    own = sample(slopes, centre[:, None])[:, 0]
    # Midway between two sides there is no normal, and both move.
    lengths = np.sqrt((slopes * slopes).sum(0)) * np.linalg.norm(own)
    return ((np.einsum("a,azyx->zyx", own, slopes) + 0.1) / (lengths + 0.1)).clip(0, 1)


def _unlikeness(canvas: Canvas, part: Grid, apart: Array, depth: float) -> Array:
    """The cost of the way from a click to each voxel. Voxels unlike the click's own, beyond their noise, cost more."""
    grid, length = part.within(_MOST_LOOKED_AT), depth + 2
    apart, tones = resize(apart, grid.shape), _tones(canvas, grid)
    known = ~np.isnan(tones[0])
    radii = 0.7 * depth**0.5, 1.5 * length**0.5, 5 * (length + 1)  # for its tone, its noise, and the contrast around it
    clicked, own, around = (apart <= max(radius, apart.min()) for radius in radii)
    tolls = np.full(grid.shape, _TOLL, np.float32)
    if (clicked & known).any():
        squares = ((tones - tones[:, clicked & known].mean(1).reshape(-1, 1, 1, 1)) ** 2).sum(0)
        squares -= np.median(squares[own & known])
        tolls += np.fmax(squares, 0) * (_UNLIKE_TOLL / (tones[:, around & known].var(1).sum() + 1e-6))
    return resize(cheapest_way(clicked, tolls / length, grid.voxel * grid.finest / part.finest), part.shape)


def _tones(canvas: Canvas, grid: Grid) -> Array:
    """The image on any small grid, gently smoothed. It is NaN where it has nothing to show."""
    try:
        own = canvas.clipped(grid, 1)
        picture = canvas.picture(own, own.coarsened(grid.finest))
    except BlankError:
        return np.full((1, *grid.shape), np.nan, np.float32)
    return blur(carried(picture.values, picture.grid, grid, np.nan), _DENOISE / grid.voxel, least=0.5)
