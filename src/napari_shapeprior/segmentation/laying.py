"""Laying one mask on another by their shapes alone, when they may lie at any rotation."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array
from ..kernels.sampling import sample_labels, sampling_step
from ..model.grid import Grid, homogeneous, poses_of
from ..registration.search import turns_about

_POINTS = 2000  # that stand for a mask


def even_turns(spanned: Array, group: str) -> Array:
    """Rotations: every 15° in a plane, and in a volume those of a symmetry `group`."""
    if spanned.all():
        return Rotation.create_group(group).as_matrix()
    return turns_about(np.eye(3)[0], 15)


@dataclass(frozen=True, eq=False)
class Body:
    """Some physical `points` of a mask with their `ids`, and the side of a cube, or square, of its `size`.

    The rigid matrix `lie` centres it along its principal axes.
    """

    points: Array = field(repr=False)
    ids: Array = field(repr=False)
    lie: Array
    size: float
    spanned: Array

    @classmethod
    def of(cls, labels: Array, grid: Grid, spanned: Array) -> Self:
        index = np.argwhere(labels)
        points, axes = grid.to_physical(index), np.eye(3)
        axes[np.ix_(spanned, spanned)] = np.linalg.eigh(np.cov(points[:, spanned].T, ddof=0))[1].T
        axes[-1] *= np.linalg.det(axes)
        size = (len(index) * grid.spacing[spanned].prod()) ** (1 / spanned.sum())
        some = slice(None, None, 1 + len(points) // _POINTS)
        return cls(points[some], labels[*index[some].T], homogeneous(axes, -axes @ points.mean(0)), size, spanned)

    @cached_property
    def centre(self) -> Array:
        return -self.lie[:3, 3] @ self.lie[:3, :3]

    def turns_onto(self, other: "Body") -> Array:
        """The rotations that swap or, in a plane, spin their principal axes."""
        return other.lie[:3, :3].T @ even_turns(self.spanned, "O") @ self.lie[:3, :3]

    def poses_onto(self, other: "Body", turns: Array) -> Array:
        """For each of the `turns`, the similarity that gives it the other's centre and size."""
        linear = turns * np.where(self.spanned, other.size / self.size, 1)
        return poses_of(linear, other.centre - linear @ self.centre)

    def overlaps(self, labels: Array, grid: Grid, poses: Array) -> Array:
        """The share of it that lands on its own ids, under each pose."""
        some = slice(None, None, sampling_step(len(self.ids), _POINTS // 4))
        points, ids = self.points[some], self.ids[some]
        index = (grid.inverse @ poses)[:, :3].swapaxes(0, 1) @ np.c_[points, np.ones(len(points))].T
        return (sample_labels(labels, index.reshape(3, -1)).reshape(len(poses), -1) == ids).mean(1)
