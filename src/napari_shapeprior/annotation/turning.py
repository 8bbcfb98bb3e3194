"""Laying shapes on each other when they may lie at any rotation."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array
from ..model.grid import Grid, homogeneous
from ..registration.search import turns_about
from ..segmentation.dictionary import Dictionary
from ..segmentation.examples import Example
from ..segmentation.placement import Placement
from ..segmentation.prior import Prior
from ..segmentation.shapes import Shapes

_POINTS = 2000  # that stand for a mask


def even_turns(spanned: Array, group: str) -> Array:
    """Rotations: every 15° in a plane, and in a volume those of a symmetry `group`."""
    if spanned.all():
        return Rotation.create_group(group).as_matrix()
    return turns_about(np.eye(3)[0], 15)


def _moments(mask: Array, grid: Grid, spanned: Array) -> tuple[Array, Array, float]:
    """Some of a mask's physical points, the rigid matrix that centres them along their principal axes, and its size."""
    index = np.argwhere(mask)
    points = grid.to_physical(index)
    axes = np.eye(3)
    axes[np.ix_(spanned, spanned)] = np.linalg.eigh(np.cov(points[:, spanned].T, ddof=0))[1].T
    axes[-1] *= np.linalg.det(axes)
    size = (len(index) * grid.spacing[spanned].prod()) ** (1 / spanned.sum())
    return points[:: 1 + len(points) // _POINTS], homogeneous(axes, -axes @ points.mean(0)), size


def _turned_to(dictionary: Dictionary, mask: Array, grid: Grid) -> tuple[Array, float]:
    """The similarity that lays a mask best on the mean shape, and its scale."""
    frame = dictionary.frame
    points, centred, size = _moments(mask, grid, frame.spanned)
    own, own_size = _lie_of(dictionary)
    turns = np.tile(np.eye(4), (24, 1, 1))
    turns[:, :3, :3] = even_turns(frame.spanned, "O") * np.where(frame.spanned, own_size / size, 1)
    poses = np.linalg.inv(own) @ turns @ centred
    # Only the rim tells one end from the other.
    return poses[dictionary.depths(poses, points).clip(-0.2).mean(1).argmin()], own_size / size


@lru_cache(1)
def _lie_of(dictionary: Dictionary) -> tuple[Array, float]:
    return _moments(dictionary.core(0), dictionary.frame, dictionary.frame.spanned)[1:]


@lru_cache(1)
def upright(prior: Prior) -> Prior:
    """The prior's masks, all turned the same way."""
    examples = [Example((one.labels != 0).view(np.uint8), one.grid, None) for one in prior.shapes.examples]
    first = examples[0]
    lying = _moments(first.labels, first.grid, first.grid.spanned)[1]
    reference = Dictionary.learn([(first.labels != 0, replace(first.grid, affine=lying @ first.grid.affine))])
    for number, one in enumerate(examples):
        pose, scale = _turned_to(reference, one.labels, one.grid)
        rigid = homogeneous(np.where(first.grid.spanned, 1 / scale, 1)) @ pose
        examples[number] = replace(one, grid=replace(one.grid, affine=rigid @ one.grid.affine))
    return replace(prior, shapes=Shapes.learn(examples), atlas=None)


def on_mask(dictionary: Dictionary, mask: Array, grid: Grid) -> Placement:
    return Placement(_turned_to(dictionary, mask, grid)[0])
