"""Telling from the image when a structure does not fill its box: the box is loose, or the image's edge cuts it."""

from dataclasses import dataclass

import numpy as np

from ..kernels.contrast import blur, edge_directions
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample_posed
from ..model.grid import Grid, homogeneous, map_points
from ..model.layout import scale_of
from ..registration.features import Picture
from .canvas import Canvas
from .dictionary import Dictionary
from .placement import Placement, box_oddness, filling, surroundings
from .pose import sample_band
from .pose_search import best_motion, deviations_of

_SHRINKS = 0.86, 0.73, 0.62
_LOOSE = 0.92  # a structure that is smaller, beside its box, does not fill it
_AT_EDGE = 0.06  # of the box's side
_CUT = 1.12  # times the length that is in view
_CUT_TIE = 1.0  # part of an outline holds a pose poorly, and would let the rest swing into view
_SHRINKING, _CONTINUING = 0.09, 0.04  # the costs of another box than the drawn one, in alignment
_SIZE_WEIGHT, _OTHER_SCALE = 0.015, 0.01  # of the log likelihood of a size; and its floor, for images at another scale
_THICKNESS = 10  # voxels
_GRAIN_WINDOW, _QUIET = 1.2, 0.7
_PENALTY, _DRAWS, _ROUNDS = 0.005, 96, 4
_POINTS = 250


@dataclass(frozen=True, eq=False)
class _Rim:
    """Finds where the image's edges run along the mean shape's surface, whichever side is brighter."""

    dictionary: Dictionary
    directions: Array
    grid: Grid
    points: Array
    normals: Array

    @classmethod
    def on(cls, image: Picture, dictionary: Dictionary) -> "_Rim":
        grid, frame = image.grid, dictionary.frame
        band = sample_band(dictionary.mean_shape[0] / frame.finest, frame)
        some = slice(None, None, 1 + len(band.points) // _POINTS)
        directions = edge_directions(blur(image.grey, 0.5 / grid.voxel, least=0.5), grid.voxel, _GRAIN_WINDOW, _QUIET)
        return cls(dictionary, directions, grid, band.surface[some], band.normals[some])

    def near(self, box: Grid, slack: Array) -> tuple[float, Grid]:
        """The best alignment, up to 1, and the box that it fills. `slack` widens the search along each axis."""
        anchor, spanned = filling(self.dictionary, box).anchor, self.grid.spanned
        normals = (self.normals @ anchor[:3, :3] @ self.grid.direction)[:, spanned]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        rows, columns = np.triu_indices(spanned.sum())
        weights, to_index = (
            as_float32((normals[:, rows] * normals[:, columns]).T),
            np.linalg.inv(anchor @ self.grid.affine),
        )

        def scores(motions: Array) -> Array:
            seen = sample_posed(self.directions, to_index @ motions, self.points, fill=0)
            return np.einsum("fdn,fn->d", seen, weights) / len(normals)

        slack = np.abs(box.direction) @ slack
        deviations = deviations_of(self.dictionary) * (1 + slack[:, None] * np.c_[1.5 * np.eye(3), np.full(3, 3)])
        motion, score = best_motion(scores, deviations, _PENALTY, _DRAWS, _ROUNDS, np.random.default_rng(0))
        moved, middle = box.inverse @ np.linalg.solve(anchor, motion @ anchor) @ box.affine, box.to_index(box.centre)
        return score, _stretched(box, moved.diagonal()[:3], map_points(moved, middle) - middle)


def _stretched(box: Grid, factors: Array, shift: Array | float = 0.0) -> Grid:
    """About its centre, which then moves by `shift` voxels."""
    middle = (np.array(box.shape) - 1) / 2
    factors = np.where(box.spanned, factors, 1)
    return Grid(box.shape, box.affine @ homogeneous(factors, (1 - factors) * middle + shift * box.spanned), box.unit)


def _uncut(dictionary: Dictionary, box: Grid, image: Grid) -> Grid | None:
    """The box continued past the image's edges until it has the examples' proportions, if it reaches any."""
    ends, sides = image.to_index(box.corners), box.spacing * box.shape
    reach = 1 + _AT_EDGE * sides / image.spacing
    before, after = box.spanned & [ends.min(0) < reach, ends.max(0) > np.subtract(image.shape, 1) - reach]
    low, high = dictionary.extent(box.direction)
    shares, whole = sides / np.maximum(high - low, dictionary.frame.finest), box.spanned & ~before & ~after
    factors = (np.exp(np.log(shares[whole]).mean()) if whole.any() else 1) / shares
    if not (cut := (before | after) & (factors > _CUT)).any():
        return None
    factors = np.where(cut, factors, 1)
    return _stretched(box, factors, (factors - 1) * box.shape * (1.0 * after - before) / 2)


def reboxed(canvas: Canvas, dictionary: Dictionary, drawn: Placement) -> Placement:
    """The `drawn` placement, unless the image's edges clearly speak for a smaller box or for a cut structure."""
    if (box := drawn.box) is None:
        return drawn

    def plausibility(one: Grid) -> float:
        return float(_SIZE_WEIGHT * np.log(np.exp(-box_oddness(dictionary, one) / 2) + _OTHER_SCALE))

    # Something within the structure may have edges as clear, so only sizes more like the examples' are tried.
    rivals = [(_stretched(box, np.full(3, shrink)), np.full(3, 1 - shrink)) for shrink in _SHRINKS]
    rivals = [one for one in rivals if box_oddness(dictionary, one[0]) < box_oddness(dictionary, box) + 1]
    if whole := _uncut(dictionary, box, canvas.grid):
        rivals.append((whole, 1 - box.spacing / whole.spacing))
    if not rivals:
        return drawn
    around = surroundings(canvas, dictionary, drawn, 0.2)
    spacing = dictionary.thickness / scale_of(drawn.anchor, around) / _THICKNESS
    rim = _Rim.on(canvas.picture(around, around.coarsened(spacing)), dictionary)
    merits = []
    for start, slack in (box, np.zeros(3)), *rivals:
        score, found = rim.near(start, slack)
        if start is whole:
            merits.append(
                (score + plausibility(found) - _CONTINUING, Placement(filling(dictionary, found).anchor, tie=_CUT_TIE))
            )
        elif found.voxel_content < _LOOSE ** box.spanned.sum() * box.voxel_content:
            merits.append((score + plausibility(found) - _SHRINKING, filling(dictionary, found)))
        else:
            merits.append((score + plausibility(box), drawn))
    return max(merits, key=lambda pair: pair[0])[1]
