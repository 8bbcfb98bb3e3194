"""Where the user says the structure is, as a pose for the examples."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import polar

from ..kernels.jit import Array
from ..model.grid import Grid, Region, homogeneous, poses_of
from .canvas import Canvas
from .cues import Cue
from .dictionary import Dictionary, variety
from .distance import margins

TYPICAL_VARIETY = 0.2, 0.1  # of a structure's volume, and of the share of its box that it fills
UPRIGHT = np.eye(3)
_BOX_ERROR = 0.06  # of each side
_OTHER_SIZE = 3.0  # deviations
_LOOSENESS = 1.05  # people draw a box a little larger than what is in it


@dataclass(frozen=True, eq=False)
class Placement:
    """The fit is tied to the pose `anchor`, by `tie`. `box` bounds the structure; `start` is a first mask on a grid.

    A pose that has been `searched` for in the image already needs no other look around. `content` is the mean
    and the deviation of the logarithm of the volume to expect.
    """

    anchor: Array
    box: Grid | None = None
    start: tuple[Array, Grid] | None = field(default=None, repr=False)
    searched: bool = False
    content: tuple[float, float] | None = None
    cue: Cue | None = field(default=None, repr=False)  # what the pose was searched for from
    tie: float = 0.01  # a free pose follows leaks


def pose_filling(dictionary: Dictionary, box: Grid, turn: Array = UPRIGHT) -> Array:
    """The pose at which a typical example fills `box`, once it has been given a `turn`, or each of a stack of them.

    Along an axis on which the box is one voxel thick it keeps its proportions.
    """
    axes = turn.swapaxes(-1, -2) @ box.direction
    low, high = dictionary.extent(axes)
    stretch = np.maximum(high - low, dictionary.frame.finest) / (box.spacing * box.shape)
    typical = np.exp(np.log(stretch[..., box.spanned]).sum(-1, keepdims=True) / max(box.spanned.sum(), 1))
    stretch = np.where(box.spanned, stretch, np.where(dictionary.frame.spanned, typical, 1))
    linear = axes * stretch[..., None, :] @ np.linalg.inv(box.direction)
    return poses_of(linear, np.einsum("...ij,...j", axes, (low + high) / 2) - linear @ box.centre)


def turned_back(grid: Grid, turn: Array) -> Grid:
    return replace(grid, affine=homogeneous(turn.T) @ grid.affine)


def in_box(dictionary: Dictionary, region: Region, grid: Grid) -> Placement:
    """Along an axis on which the box is one voxel thick, the shape is centred on it and keeps its proportions."""
    drawn = grid.cropped(region)
    box = Grid(drawn.shape, homogeneous([1 / _LOOSENESS] * 3, drawn.centre * (1 - 1 / _LOOSENESS)) @ drawn.affine)
    if (box.spanned != grid.spanned).any():
        return Placement(pose_filling(dictionary, box))
    return filling(dictionary, box)


def filling(dictionary: Dictionary, box: Grid, turn: Array = UPRIGHT) -> Placement:
    content = _expected_content(dictionary, turned_back(box, turn))
    return Placement(pose_filling(dictionary, box, turn), box, content=content)


def _two_contents(dictionary: Dictionary, box: Grid) -> tuple[Array, Array]:
    """The means and the variances of the volume's logarithm: by the examples' own volumes, and by the box."""
    logs = dictionary.contents
    means, variances = logs.mean(1), variety(logs, TYPICAL_VARIETY)
    means[1] += np.log(box.size * box.voxel_content)
    if np.abs(box.direction).max(0).min() < 1 - 1e-6:  # askew to the examples' own, it holds more or less besides
        low, high = dictionary.extent(np.array([UPRIGHT, box.direction]))
        means[1] -= np.diff(np.log(np.maximum(high - low, dictionary.frame.finest)).sum(1)).item()
    variances[1] += box.spanned.sum() * _BOX_ERROR**2
    return means, variances


def box_oddness(dictionary: Dictionary, box: Grid) -> float:
    """How unlike the examples' size a box is, in squared deviations."""
    (own, boxed), variances = _two_contents(dictionary, box)
    return float((own - boxed) ** 2 / variances.sum())


def _expected_content(dictionary: Dictionary, box: Grid) -> tuple[float, float]:
    """The mean and the deviation of the volume's logarithm, from both."""
    (own, boxed), variances = _two_contents(dictionary, box)
    # A box of quite another size overrules the examples: the image may have another scale.
    share = variances[1] / variances.sum() * np.exp(-((box_oddness(dictionary, box) / _OTHER_SIZE**2) ** 2))
    return float(boxed + share * (own - boxed)), float(np.sqrt(variances[1] * (1 - share)))


def on_start(dictionary: Dictionary, mask: Array, grid: Grid, spanned: Array, pose: Array = UPRIGHT) -> Placement:
    """`mask` fills its `grid`, which is cut from an image whose axes are `spanned`. The shape lies as at `pose`."""
    turn = polar(pose[:3, :3])[0].T
    # A mask painted on one slice places the shape, but is no start for the contour.
    whole = (grid.spanned == spanned).all()
    return Placement(pose_filling(dictionary, grid, turn), None, (mask, grid) if whole else None)


def bounds(dictionary: Dictionary, placement: Placement, grid: Grid) -> Grid:
    """The voxels that a typical example covers at the placement, continuing `grid` past its edges if need be."""
    if placement.box is not None:
        points = placement.box.corners
    else:
        points = dictionary.outlines[:, ::8].reshape(-1, 3)
        points = (points - placement.anchor[:3, 3]) @ np.linalg.inv(placement.anchor[:3, :3]).T
    index = grid.to_index(points) * grid.spanned
    return grid.between(np.rint(index.min(0)), np.rint(index.max(0)))


def surroundings(canvas: Canvas, dictionary: Dictionary, placement: Placement, share: float) -> Grid:
    """The image's voxels at the placement, with a margin of `share` of the structure's size."""
    covered = bounds(dictionary, placement, canvas.grid)
    return canvas.clipped(covered, margins(covered, share, canvas.grid.spanned))
