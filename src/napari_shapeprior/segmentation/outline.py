"""Outlining one structure from example masks and a placement, from coarse to fine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.contrast import blur
from ..kernels.filters import resize
from ..kernels.jit import Array
from ..kernels.levelset import CLEARANCE, redistance
from ..model.grid import Grid
from ..model.layout import carried
from .appearance import CLOSE, Appearance
from .canvas import Canvas
from .contour import BAND, Contour, evolve
from .dictionary import Dictionary
from .distance import signed_distance
from .placement import Placement, surroundings
from .pose_search import search_pose
from .shape import PosedShapes
from .weights import SPARSITY

_MARGIN = 0.15  # of the structure's size, on each side of where it is placed
_MOST_VOXELS = 1_500_000
_ROUNDS = 8  # at most, at each level
_COARSEST_THICKNESS = 14.0  # voxels
_PULL = 0.165
_LEAST_SPREAD = 0.36  # voxels
_SPREAD_POWER = 1.65
_BETA = 1.7  # for a thickness of six voxels
_BETA_POWER = 1.15
_MOST_BETA = 12.0
_CAUTION = 0.36  # at most
_SWELLING, _MOST_SWELLING = 0.14, 0.8  # the force for each deviation from the expected volume, and its limit
_STRAY = 0.8, 0.17  # how far the first guess is off: times the spread, and times the thickness
_LEAP, _LEAP_BLUR = 3.0, 0.06  # how far the image may move it at once, in spreads; and in thicknesses


@dataclass(frozen=True)
class Factors:
    """λ, γ and β, each relative to a strength that follows from the examples' size and variety."""

    shape_weight: float = 1.0
    sparsity: float = SPARSITY
    smoothness: float = 1.0


@dataclass(eq=False)
class _Wary:
    """The appearance with an even inward force, as a share of the image's mean force on the contour.

    It is `caution`, and more or less where the volume is off its expected `content`.
    """

    appearance: Appearance
    grid: Grid
    caution: float
    content: tuple[float, float] | None

    @property
    def edges(self) -> Array:
        return self.appearance.edges

    def speed(self, phi: Array) -> Array:
        force, share = self.appearance.speed(phi), self.caution
        if self.content is not None:
            excess = np.log(max(int(np.count_nonzero(phi < 0)), 1) * self.grid.voxel_content) - self.content[0]
            share += np.clip(_SWELLING * excess / self.content[1], -_MOST_SWELLING, _MOST_SWELLING)
        if (near := force[np.abs(phi) < 2]).size:
            np.add(force, np.float32(share) * np.abs(near).mean(), out=force, where=np.abs(phi) < BAND)
        return force


def outline(
    canvas: Canvas, dictionary: Dictionary, placement: Placement, factors: Factors
) -> Iterator[tuple[float, Contour, Array, Appearance]]:
    """Yield the progress, the contour, the pose and the appearance."""
    region = surroundings(canvas, dictionary, placement, _MARGIN)
    region = region.padded(CLEARANCE * region.spanned)
    shapes = PosedShapes(dictionary, placement, region, factors.shape_weight, factors.sparsity)
    grids = [region.within(_MOST_VOXELS)]
    while grids[0].finest * 1.5 < shapes.thickness / _COARSEST_THICKNESS:
        grids.insert(0, region.coarsened(grids[0].finest * 2))
    images = [canvas.picture(region, grids[-1])]
    for grid in reversed(grids[:-1]):
        images.insert(0, images[0].resized(grid))

    previous = grids[0]
    if placement.start is None:
        if not placement.searched:
            grey = blur(images[0].grey, 0.5 / previous.voxel, least=0.5)
            shapes.pose = search_pose(grey, previous, dictionary, placement.anchor)
        phi = shapes.on(previous)
    else:
        mask, on = placement.start
        small = on.coarsened(previous.finest, least=2)
        share = carried(resize(mask, small.shape), small, previous, 0)
        phi = signed_distance(share, previous)

    rounds = round(_ROUNDS / np.clip(factors.shape_weight, 1 / 3, 1))  # a freer contour has farther to go
    for level, (grid, image) in enumerate(zip(grids, images, strict=True)):
        phi = redistance(resize(phi, grid.shape) * np.float32(previous.finest / grid.finest), grid.voxel, 4)
        thickness, spread = shapes.thickness / grid.finest, shapes.spread / grid.finest
        # Neighbours can look like the structure, so a contour that may roam leaks more often than it stops short.
        caution = _CAUTION * min(1, max(spread - 0.5, 0) / 1.5)
        appearance = Appearance(image.values, grid, phi, thickness, CLOSE)
        data = _Wary(appearance, grid, caution, placement.content if factors.shape_weight else None)
        if level == 0:
            # The local mixtures would learn the first guess's mistakes, and then keep them.
            force = blur(
                appearance.unmixed(phi, np.dot(_STRAY, (spread, thickness))), _LEAP_BLUR * thickness / grid.voxel
            )
            phi = redistance(phi + np.float32(_LEAP * spread) * force, grid.voxel, 12)
        # The more the examples vary, the farther the image may pull the contour from their mix.
        pull = (factors.shape_weight + factors.sparsity) * _PULL / ((_LEAST_SPREAD + spread) / 2) ** _SPREAD_POWER
        beta = factors.smoothness * min(_BETA * (thickness / 6) ** _BETA_POWER, _MOST_BETA)
        for number, contour in enumerate(evolve(phi, grid, data, shapes, beta, pull, rounds), 1):
            yield (level + number / rounds) / len(grids), contour, shapes.pose, appearance
        phi, previous = contour.phi, grid
