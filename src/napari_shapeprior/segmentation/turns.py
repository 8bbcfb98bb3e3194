"""The ways round that a structure may lie beside its examples, and what each must gain to be believed."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array
from ..model.grid import Grid, poses_of
from ..registration.search import tilts, turns_about
from .dictionary import Dictionary
from .shapes import Shapes
from .template import is_thick

_ANY, _FAR, _MIRRORED = 0.03, 0.05, 0.04  # costs in alignment: of any turn, of one of 45° or more, and of a mirror
_SWAPPING = 0.08  # for several structures: of a mirror, and more for a turn past 100°, since those may swap their ids
_ANY_WAY = 0.2  # times the others, if the examples themselves lay any way round
_TELLING, _THINNED = 0.7, 4  # times the examples' spread; and the step through the rim's points
_STEP, _TILTS, _RANDOM = 15, (17, 34), 800  # degrees; and the rotations that cover a volume's
_FINALISTS, _BEHIND = 5, {2: 0.02, 3: 0.0}  # and how far the rough merit of one may be below that of no turn


@lru_cache(4)
def _about_axes(spanned: tuple[bool, ...], thick: int | None, any_way: bool) -> Array:
    """About an image's own axes, from the identity on. Thick slices are planned along the anatomy, so seldom tilted."""
    axes = np.eye(3)
    if not all(spanned):
        turns = turns_about(axes[0], _STEP)
        return np.r_[turns, turns * [1, 1, -1]]
    near = np.concatenate([tilts(degrees) for degrees in _TILTS])
    if thick is not None:
        turns = turns_about(axes[thick], _STEP)
        return np.r_[turns, turns * (1 - 2 * axes[thick - 1]), near, np.diag(1 - 2 * axes[thick])[None]]
    turns = np.concatenate([axes[None], near, *(turns_about(axis, 1.5 * _STEP)[1:] for axis in axes)])
    turns = np.r_[turns, axes * (1 - 2 * axes[:, None])]
    return np.r_[turns, Rotation.random(_RANDOM, rng=np.random.default_rng(0)).as_matrix()] if any_way else turns


def ways_round(grid: Grid, any_way: bool = False) -> Array:
    """Orthogonal matrices (n, 3, 3) in physical space, from the identity on. A volume gets far more if `any_way`."""
    own = _about_axes(tuple(grid.spanned), int(grid.voxel.argmax()) if is_thick(grid) else None, any_way)
    left, _, right = np.linalg.svd(grid.direction)
    return left @ right @ own @ (left @ right).T


def angles_of(turns: Array) -> Array:
    """In radians. That of a mirror image is from the nearest reflection along an axis."""
    traces = turns.trace(0, 1, 2) - np.where(np.linalg.det(turns) < 0, 2 * turns.diagonal(0, 1, 2).min(1), 0)
    return np.arccos(((traces - 1) / 2).clip(-1, 1))


def _change(dictionary: Dictionary, turns: Array) -> Array:
    """How far each turn moves the mean shape's rim off itself. A turn that changes little is chosen by chance."""
    poses, points = poses_of(turns), dictionary.rim.surface[::_THINNED]
    return np.sqrt((dictionary.depths(poses, points) ** 2).sum(1) / max(len(points), 1)) * dictionary.thickness


@dataclass(frozen=True, eq=False)
class Turns:
    """Those `matrices` of `ways_round` that can be told from none, and their `costs` in alignment."""

    matrices: Array
    costs: Array
    ndim: int

    @classmethod
    def of(cls, shapes: Shapes, grid: Grid) -> Self:
        turns = ways_round(grid, shapes.lie_any_way)
        share = _ANY_WAY if shapes.lie_any_way else 1
        angles, several = np.degrees(angles_of(turns)), len(shapes.structures) > 1
        costs = share * (_ANY + _FAR * np.minimum(angles / 45, 1) + several * _SWAPPING * (angles > 100))
        costs[np.linalg.det(turns) < 0] += _SWAPPING if several else share * _MIRRORED
        costs[0] = 0
        if not several:  # the seams between several tell a turn, even if their rim is round
            telling = _change(shapes.whole, turns) > _TELLING * shapes.whole.spread
            telling[0] = True
            turns, costs = turns[telling], costs[telling]
        return cls(turns, costs, shapes.ndim)

    def promising(self, scores: Array) -> Array:
        """The numbers of the few that are worth refining, by their rough `scores`."""
        merits = scores - self.costs
        best = 1 + np.argsort(-merits[1:], kind="stable")[:_FINALISTS]
        return best[merits[best] > merits[0] - _BEHIND[self.ndim]]
