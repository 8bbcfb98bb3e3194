"""The level set for one object without examples, held to a first guess."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..registration.features import Picture
from ..segmentation.appearance import BROAD, CLOSE, Appearance
from ..segmentation.canvas import Canvas
from ..segmentation.contour import DataTerm, FixedShape, evolve
from ..segmentation.distance import regridded, signed_distance
from ..segmentation.pose import sample_band
from ..segmentation.result import Outline, SegmentationStep
from ..segmentation.wall import Wall
from .guesses import Guess
from .patches import LARGE, pieces

_MOST_VOXELS = 1_500_000
_HOLD = 1.2  # of the first guess, beside the image's force
_CLEAR, _GAIN = 0.85, 0.05  # the separation that relabelling must reach, and what it must add
_PULL, _BETA = 0.5, 2.5
_ROUNDS = 4
_LOCALITY = replace(CLOSE, calmest=BROAD.calmest)  # on the scale of tones that relabelled the guess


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


def settled(canvas: Canvas, guess: Guess) -> Iterator[SegmentationStep]:
    """Yield after each round."""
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
        data = appearance = Appearance(picture.values, grid, phi, thickness / grid.finest / 2, _LOCALITY)
        if wall:
            appearance.speed(phi)  # fits the mixtures that the result reports
            data = wall.force(picture, phi)
        for number, contour in enumerate(evolve(phi, grid, data, FixedShape(phi), _BETA, _PULL, _ROUNDS), 1):
            energy -= contour.gain
            outlines = {1: Outline.of(contour, canvas, contour.weights, appearance)}
            progress = (level + number / _ROUNDS) / len(pictures)
            yield SegmentationStep(progress, energy, outlines, None, np.dtype(np.uint8), {}, None)
        phi = contour.phi
