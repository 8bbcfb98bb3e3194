"""Outlining one structure from example masks and a placement, from coarse to fine."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.levelset import CLEARANCE, redistance
from ..model.grid import Grid
from ..registration.features import Picture
from .appearance import CLOSE, Appearance
from .canvas import Canvas
from .contour import BAND, Contour, DataTerm, evolve
from .dictionary import Dictionary
from .distance import mask_distance, regridded
from .placement import Placement, surroundings
from .pose import sample_band
from .pose_search import search_pose
from .shape import PosedShapes
from .wall import Wall
from .weights import SPARSITY

_MARGIN = 0.15  # of the structure's size, on each side of where it is placed
_MOST_VOXELS = 1_500_000
_ROUNDS = 8  # at most, at each level
_PLAIN_ROUNDS = 2
_COARSEST_THICKNESS = 14.0  # voxels
_WALL_VOXELS = 2.5  # across a wall; more add nothing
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
    """A data term with an even inward force, as a share of the image's mean force on the contour.

    It is `caution`, and more or less where the volume is off its expected `content`. The sum counts for more where the
    examples leave more `leeway`.
    """

    data: DataTerm
    grid: Grid
    caution: float
    content: tuple[float, float] | None
    leeway: Array

    @property
    def edges(self) -> Array:
        return self.data.edges

    def speed(self, phi: Array) -> Array:
        force, share = self.data.speed(phi), self.caution
        if self.content is not None:
            excess = np.log(max(int(np.count_nonzero(phi < 0)), 1) * self.grid.voxel_content) - self.content[0]
            share += np.clip(_SWELLING * excess / self.content[1], -_MOST_SWELLING, _MOST_SWELLING)
        if (near := force[np.abs(phi) < 2]).size:
            np.add(force, np.float32(share) * np.abs(near).mean(), out=force, where=np.abs(phi) < BAND)
        return np.multiply(force, self.leeway, out=force)


@dataclass(eq=False)
class _Descent:
    """The level set as it goes from grid to grid, with strengths that suit the examples' size and variety on each."""

    shapes: PosedShapes
    factors: Factors
    placement: Placement
    phi: Array
    grid: Grid

    @property
    def thickness(self) -> float:
        return self.shapes.thickness / self.grid.finest

    @property
    def spread(self) -> float:
        return self.shapes.spread / self.grid.finest

    def move_to(self, grid: Grid, outwards: float = 0) -> None:
        self.phi, self.grid = regridded(self.phi, self.grid, grid, outwards), grid

    def leap(self, appearance: Appearance) -> None:
        """Away from the first guess's mistakes, which the local mixtures would learn and then keep."""
        force = appearance.unmixed(self.phi, np.dot(_STRAY, (self.spread, self.thickness)))
        force = blur(force, _LEAP_BLUR * self.thickness / self.grid.voxel)
        self.phi = redistance(self.phi + np.float32(_LEAP * self.spread) * force, self.grid.voxel, 12)

    def wall_in(self, image: Picture) -> Wall | None:
        return Wall.along(sample_band(self.phi, self.grid), image, self.shapes.thickness)

    def try_texture(self, appearance: Appearance, finest: Picture) -> None:
        """If the `finest` image shows no wall, and a few rounds without texture leave the two sides alike.

        Roughness also marks the boundary itself, so it would hold a contour that is still far off where it is.
        """
        if appearance.needs_texture(self.phi, self.thickness) and not self.wall_in(finest):
            deque(islice(self.run(appearance), _PLAIN_ROUNDS), 0)
            if appearance.needs_texture(self.phi, self.thickness):
                appearance.add_texture()

    def run(self, data: DataTerm) -> Iterator[tuple[float, Contour]]:
        """Yield the share of the rounds that is done, and the contour."""
        factors, spread = self.factors, self.spread
        # Neighbours can look like the structure, so a contour that may roam leaks more often than it stops short.
        caution = _CAUTION * min(1, max(spread - 0.5, 0) / 1.5)
        content = self.placement.content if factors.shape_weight else None
        data = _Wary(data, self.grid, caution, content, self.shapes.leeway_on(self.grid))
        # The more the examples vary, the farther the image may pull the contour from their mix.
        pull = (factors.shape_weight + factors.sparsity) * _PULL / ((_LEAST_SPREAD + spread) / 2) ** _SPREAD_POWER
        beta = factors.smoothness * min(_BETA * (self.thickness / 6) ** _BETA_POWER, _MOST_BETA)
        rounds = round(_ROUNDS / np.clip(factors.shape_weight, 1 / 3, 1))  # a freer contour has farther to go
        for number, contour in enumerate(evolve(self.phi, self.grid, data, self.shapes, beta, pull, rounds), 1):
            self.phi = contour.phi
            yield number / rounds, contour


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

    descent = _Descent(shapes, factors, placement, _first_guess(images[0], dictionary, shapes, placement), grids[0])
    for level, image in enumerate(images):
        descent.move_to(image.grid)
        appearance = Appearance(image.values, image.grid, descent.phi, descent.thickness, CLOSE)
        if level == 0:
            descent.leap(appearance)
            descent.try_texture(appearance, images[-1])
        for done, contour in descent.run(appearance):
            yield (level + done) / (len(images) + 1), contour, shapes.pose, appearance
        if level == 0 and (wall := descent.wall_in(images[-1])):
            fine = next((one for one in images if wall.width >= _WALL_VOXELS * one.grid.finest), images[-1])
            descent.move_to(fine.grid, wall.offset)
            for done, contour in descent.run(wall.force(fine, descent.phi)):
                yield (1 + done * len(images)) / (len(images) + 1), contour, shapes.pose, appearance
            return


def _first_guess(image: Picture, dictionary: Dictionary, shapes: PosedShapes, placement: Placement) -> Array:
    """φ of the user's mask, or of the mean shape. That is first given the best pose nearby."""
    grid = image.grid
    if placement.start is not None:
        shapes.align(phi := mask_distance(*placement.start, grid), grid)
        return phi
    if not placement.searched:
        shapes.pose = search_pose(image, dictionary, placement.anchor)
    return shapes.on(grid)
