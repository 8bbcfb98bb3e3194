"""Where the examples' shape lies around a cue: a click, a scribble, a dab or a rectangle on one slice."""

from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..model.errors import BlankError
from ..model.grid import Grid, homogeneous, poses_of
from ..model.layout import scale_of
from ..registration.features import Picture
from .appearance import CLOSE, Appearance
from .canvas import OVERVIEW_VOXELS, Canvas
from .cues import Cue, Section, Seeds
from .dictionary import Dictionary, variety
from .distance import mask_distance
from .placement import TYPICAL_VARIETY, UPRIGHT, Placement, surroundings
from .pose_search import deviations_of
from .rim import THICKNESS, Rim, Scores, best_aligned
from .turns import Turns

_TYPICAL_VARIETY, _DEVIATIONS, _SIZE_STEP = 0.1, 2.2, 0.14  # of the size's logarithm
_MOST_SIZES, _ROOM = 15, 1.3
_SPOT_STEP, _MOST_SPOTS = {2: 0.25, 3: 0.33}, 600  # in thicknesses
_SPOT_DEPTH = 0.2  # of the greatest; nobody clicks on the rim
_DAB_VOXELS = 60_000
_UNSEEN, _GROWN = 0.3, 1.25  # the most separation of a dab, and the least factor by which it grows
_POINTS = 150
_TURNS, _TURNED_SIZES = 3, 2  # the turns that are refined, and at how many sizes
_SIFTED_SPOTS = 100
_TURN_COST = 1.5  # times that in a box, which leaves less to chance
_SLACK = 1.5  # times the deviations of a close box


def around_seeds(canvas: Canvas, dictionary: Dictionary, points: Array, turns: Turns) -> Placement:
    return _Search(canvas, dictionary, Seeds.among(points), _sizes(dictionary)).best(turns)[1]


def or_through(canvas: Canvas, dictionary: Dictionary, filling: Placement, drawn: Grid, turns: Turns) -> Placement:
    """What is `drawn` on one slice of a volume may be any section of the structure.

    The size of the shape `filling` it is tried besides the examples', for the image may have another scale.
    """
    if not drawn.spanned.sum() == 2 < canvas.grid.spanned.sum():
        return filling
    sizes, own = _sizes(dictionary), 1 / scale_of(filling.anchor, canvas.grid)
    sizes = sizes if sizes[0] < own < sizes[-1] else np.sort([*sizes, own])
    return _Search(canvas, dictionary, Section.of(drawn), sizes).best(turns)[1]


def or_grown(canvas: Canvas, dictionary: Dictionary, painted: Placement, turns: Turns) -> Placement:
    """A starting mask smaller than the examples, of which the image shows no sign, is a dab within the structure."""
    if painted.start is None:
        return painted
    (mask, grid), logs = painted.start, dictionary.contents[0]
    if np.log(mask.sum() * grid.voxel_content) > logs.mean() - np.sqrt(variety(logs, TYPICAL_VARIETY[0])):
        return painted
    around, size = surroundings(canvas, dictionary, painted, 0.4), 1 / scale_of(painted.anchor, grid)
    points = grid.to_physical(np.argwhere(mask))
    try:
        image = canvas.picture(around, around.within(_DAB_VOXELS))
    except BlankError:
        return around_seeds(canvas, dictionary, points, turns)
    depth = max(-float((phi := mask_distance(mask, grid, image.grid)).min()), 1)
    if Appearance(image.values, image.grid, phi, depth, CLOSE).separation(phi, max(0.4 * depth, 1.5)) > _UNSEEN:
        return painted
    score, grown = _Search(canvas, dictionary, Seeds.among(points), _sizes(dictionary)).best(turns)
    # A wall shows in edges alone.
    rim = Rim(image.resized(image.grid.coarsened(size * dictionary.thickness / THICKNESS)), dictionary, _POINTS)
    larger = size * scale_of(grown.anchor, grid) < 1 / _GROWN
    wins = larger and score > best_aligned(rim.near(painted.anchor), _SLACK * deviations_of(dictionary))[1]
    return grown if wins else painted


class _Search:
    """Every spot within the shape is laid on the cue's middle, at each of the rising `sizes`."""

    def __init__(self, canvas: Canvas, dictionary: Dictionary, cue: Cue, sizes: Array) -> None:
        self._dictionary, self._cue, self._spots = dictionary, cue, _spots(dictionary)
        self._shrinks = np.where(canvas.grid.spanned, 1 / sizes[:, None], 1)
        reaches = [_reach(canvas, dictionary, cue.middle, size) for size in sizes]
        spacings = sizes * dictionary.thickness / THICKNESS
        image = canvas.picture(reaches[-1], reaches[-1].coarsened(spacings[0]).within(OVERVIEW_VOXELS))
        self._rims = []
        for reach, spacing in zip(reaches, spacings, strict=True):
            region = image.grid.region_around(reach.corners)
            part = Picture(image.values[:, *region], image.grid.cropped(region))
            self._rims.append(Rim(part.resized(part.grid.coarsened(spacing)), dictionary, _POINTS))

    def best(self, turns: Turns) -> tuple[float, Placement]:
        """The turns are sifted at the middle size."""
        steps, some = range(len(self._rims)), self._spots[:: 1 + len(self._spots) // _SIFTED_SPOTS]
        found = [self._refined(step, self._laid(step, UPRIGHT, self._spots)[1], 0) for step in steps]
        rough = np.array([self._laid(len(steps) // 2, turn, some)[0] for turn in turns.matrices])
        turns = replace(turns, costs=_TURN_COST * turns.costs)
        for number in turns.promising(rough)[:_TURNS]:
            laid = [(*self._laid(step, turns.matrices[number], self._spots), step) for step in steps]
            for _, anchor, step in sorted(laid, key=lambda one: -one[0])[:_TURNED_SIZES]:
                found.append(self._refined(step, anchor, turns.costs[number]))
        return max(found, key=lambda pair: pair[0])

    def _near(self, step: int, anchor: Array) -> Scores:
        edges, cue = self._rims[step].near(anchor), self._cue
        return lambda motions: edges(motions) - cue.misfits(self._dictionary, np.linalg.inv(motions) @ anchor)

    def _laid(self, step: int, turn: Array, spots: Array) -> tuple[float, Array]:
        """The score and the pose with the best of the `spots`."""
        linear = turn.T * self._shrinks[step]
        anchor = homogeneous(linear, -linear @ self._cue.middle)
        scores = self._near(step, anchor)(spots)
        return scores.max(), np.linalg.solve(spots[scores.argmax()], anchor)

    def _refined(self, step: int, anchor: Array, cost: float) -> tuple[float, Placement]:
        motion, score = best_aligned(self._near(step, anchor), _SLACK * deviations_of(self._dictionary))
        return score - cost, Placement(np.linalg.solve(motion, anchor), cue=self._cue)


def room_around(canvas: Canvas, dictionary: Dictionary, seed: Array, pose: Array) -> Grid:
    """In which to search for a structure that holds `seed`, at the size of `pose` or any other likely one."""
    return _reach(canvas, dictionary, seed, _ROOM * max(_sizes(dictionary)[-1], 1 / scale_of(pose, canvas.grid)))


def _reach(canvas: Canvas, dictionary: Dictionary, point: Array, size: float) -> Grid:
    """All that a structure can cover, at any turn, if it holds `point` and is `size` times as large as in the frame."""
    grid = canvas.grid
    spot = Grid((1, 1, 1), homogeneous(grid.affine[:3, :3], point))
    return canvas.clipped(spot, 2 + size * (dictionary.size + 0.3 * dictionary.thickness) / grid.spacing)


def _sizes(dictionary: Dictionary) -> Array:
    logs = -np.log(dictionary.scales)
    reach = _DEVIATIONS * np.sqrt(variety(logs, _TYPICAL_VARIETY))
    return np.exp(logs.mean() + np.linspace(-reach, reach, min(1 + 2 * int(np.ceil(reach / _SIZE_STEP)), _MOST_SIZES)))


def _spots(dictionary: Dictionary) -> Array:
    """The motions that bring each of a lattice of points within the mean shape to the frame's origin."""
    frame = dictionary.frame
    steps = np.maximum(np.rint(_SPOT_STEP[int(frame.spanned.sum())] * dictionary.thickness / frame.spacing), 1)
    index = np.argwhere(dictionary.core(_SPOT_DEPTH))
    index = index[((index - index[len(index) // 2]) % steps == 0).all(1)]
    motions = poses_of(UPRIGHT, -frame.to_physical(index))
    return motions[:: 1 + len(motions) // _MOST_SPOTS]
