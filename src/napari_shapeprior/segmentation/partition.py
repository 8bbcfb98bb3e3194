"""Sharing an image out between structures that touch, from example masks alone.

On its own, each would take its neighbours for background, and its first guess for what it looks like.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..kernels.filters import smooth
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import warp
from ..model.grid import bounding_region
from ..registration.features import Picture
from .appearance import CLOSE, Appearance
from .canvas import Canvas
from .placement import Placement, on_start, surroundings
from .pose_search import search_parts
from .shape import PosedShapes
from .shapes import Shapes

_VOXELS, _MOST_CHANCES = {2: 12_000, 3: 60_000}, 1_500_000  # of the grid; and of that for all structures together
_ANYWHERE, _TEMPERING = 0.001, 0.7  # the chance of a structure where no example has it; a few are too sure
_ROUNDS = 12
_NEIGHBOURHOOD, _ALONE = 0.1, 0.02  # in thicknesses of the whole; and the support of a voxel unlike all around it
_LEAST_DEVIATION, _FREEDOM = 0.04, 4.0  # of a structure's t distribution
_LEAST_VOXELS, _ISLAND = 12, 0.2  # of a start; and the share of its largest piece below which one is dropped


def placed_parts(canvas: Canvas, shapes: Shapes, placement: Placement, pose: Array) -> Iterator[tuple[int, Placement]]:
    """Where each structure starts, if the whole was placed so and then outlined at `pose`."""
    starts: dict[int, Placement] = {}
    if shapes.are_packed:
        region = surroundings(canvas, shapes.whole, placement, 0.15)
        grid = region.within(min(_VOXELS[shapes.ndim], _MOST_CHANCES // len(shapes.structures)))
        image, (frame, chances) = canvas.picture(region, grid), shapes.chart
        pose = search_parts(image, shapes.whole, chances.argmax(0), frame, placement.anchor, pose)
        starts = dict(_starts(image, shapes, pose))
    for label, structure in shapes.structures.items():
        yield label, starts.get(label) or Placement(structure.link @ pose)


def _starts(image: Picture, shapes: Shapes, pose: Array) -> Iterator[tuple[int, Placement]]:
    grid, (frame, chances) = image.grid, shapes.chart
    whole = PosedShapes(shapes.whole, Placement(pose), grid, 1, 0)
    appearance = Appearance(image.values, grid, whole.on(grid), thickness := whole.thickness / grid.finest, CLOSE)
    owners = _shared_out(appearance, warp(chances, frame.inverse @ pose @ grid.affine, grid.shape), thickness)
    for number, (label, structure) in enumerate(shapes.structures.items(), 1):
        pieces = ndimage.label(owners == number)[0]
        if (sizes := np.bincount(pieces[pieces > 0], minlength=1)).max() >= _LEAST_VOXELS:
            own = bounding_region(mask := (sizes >= _ISLAND * sizes.max())[pieces])
            yield label, on_start(structure.dictionary, mask[own], grid.cropped(own), grid.spanned, pose)


def _shared_out(appearance: Appearance, chances: Array, thickness: float) -> Array:
    """The likeliest class of each voxel by EM, from the examples' `chances` (classes, z, y, x). 0 is the background.

    That may look like anything. A structure has one mode, or it would keep whatever its first guess got wrong.
    """
    codes, centres, grid = appearance.codes, appearance.centres, appearance.grid
    chances = (chances + np.float32(_ANYWHERE)) ** np.float32(_TEMPERING)
    shares, trust = chances / chances.sum(0), np.ones(1)
    for number in range(_ROUNDS):
        counts = np.array(
            [np.bincount(codes.reshape(-1), one.reshape(-1), centres.shape[1] + 1)[:-1] for one in shares]
        )
        weights = counts[1:] * trust + 1e-9
        weights /= weights.sum(1, keepdims=True)
        squares = (centres - (weights @ centres.T)[..., None]) ** 2
        variances = np.einsum("kfn,kn->kf", squares, weights) + _LEAST_DEVIATION**2
        trust = 1 / (1 + (squares / variances[..., None]).sum(1) / _FREEDOM)
        densities = np.vstack([appearance.nearness @ counts[0] + 1e-9, trust ** ((_FREEDOM + len(centres)) / 2)])
        densities = densities / densities.sum(1, keepdims=True) + 1e-3 / centres.shape[1]
        support = smooth(shares, _NEIGHBOURHOOD * thickness / grid.voxel) + np.float32(_ALONE) if number else 1
        shares = chances * support * as_float32(np.c_[densities, np.ones(len(shares))]).take(codes, 1)
        shares /= shares.sum(0)
    return shares.argmax(0)
