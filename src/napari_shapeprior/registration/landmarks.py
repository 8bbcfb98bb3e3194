"""Paired landmarks, as (2, n, 3): the fixed points and then the moving ones."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, homogeneous, map_points
from .linear import spanned_axes

_FEWEST_CHECKED, _MOST_SUSPECTS = 4, 50  # three points in any order are some triangle
_GROSS, _MENDED = 0.5, 0.35  # a miss, as a share of the points' spread; and the share of it that another order leaves
_CLOSE = 5.0  # voxels of spread, below which the clicks' own error is gross


def paired(landmarks: tuple[ArrayLike, ArrayLike], ndim: int) -> Array:
    """The user's landmarks, checked, as (2, n, ndim)."""
    sides = [np.atleast_2d(np.array(side, float)) for side in landmarks]
    if len(sides) != 2 or sides[0].shape != sides[1].shape or sides[0].shape[1:] != (ndim,) or not sides[0].size:
        shapes = " and ".join(str(side.shape) for side in sides[:3])
        raise InputError(
            f"The landmarks have shapes {shapes}. "
            f"Give the fixed and the moving points, equally many and in the same order, with {ndim} coordinates each."
        )
    if not np.isfinite(sides).all():
        raise InputError("Some landmarks are not finite. Remove those pairs.")
    return np.array(sides)


def misses(matrix: Array, landmarks: Array) -> Array:
    return np.linalg.norm(map_points(matrix, landmarks[0]) - landmarks[1], axis=1)


def fit_landmarks(matrix: Array, landmarks: Array, grid: Grid, resized: bool = False) -> Array:
    """The rigid motion, before `matrix`, that best joins the pairs; if `resized`, it also makes their spreads equal.

    What too few pairs leave open stays as it is.
    """
    axes = spanned_axes(grid)
    here, there = landmarks[0], (landmarks[1] - matrix[:3, 3]) @ np.linalg.inv(matrix[:3, :3]).T
    covariance = axes @ (there - there.mean(0)).T @ (here - here.mean(0)) @ axes.T
    left, _, right = np.linalg.svd(covariance + (1e-3 * np.abs(covariance).max() + grid.finest**2) * np.eye(len(axes)))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    ours, theirs = here.var(0).sum(), there.var(0).sum()
    scale = (theirs / ours) ** 0.5 if resized and ours * theirs else 1.0
    linear = np.eye(3) + axes.T @ (scale * left @ right - np.eye(len(axes))) @ axes
    return matrix @ homogeneous(linear, axes.T @ axes @ (there.mean(0) - linear @ here.mean(0)))


def check_order(matrix: Array, landmarks: Array, grid: Grid) -> None:
    """Refuse pairs that contradict each other grossly, but agree if some of the moving points change places."""
    count, spread = landmarks.shape[1], np.sqrt(landmarks[1].var(0).sum())
    if count < _FEWEST_CHECKED or np.sqrt(landmarks[0].var(0).sum()) < _CLOSE * grid.finest:
        return
    fit = fit_landmarks(matrix, landmarks, grid, resized=True)
    worst, order = misses(fit, landmarks).max(), np.arange(count)
    if worst < _GROSS * spread:
        return
    pairs = landmarks.copy()
    for _ in range(3):
        suspects = np.argsort(-misses(fit, pairs))[:_MOST_SUSPECTS]
        distances = cdist(map_points(fit, pairs[0, suspects]), pairs[1, suspects], "sqeuclidean")
        order[suspects] = order[suspects[linear_sum_assignment(distances)[1]]]
        pairs[1] = landmarks[1, order]
        fit = fit_landmarks(matrix, pairs, grid, resized=True)
    if misses(fit, pairs).max() < _MENDED * worst:
        *most, last = (np.flatnonzero(order != np.arange(count)) + 1).tolist()
        raise InputError(
            f"The moving landmarks {', '.join(map(str, most))} and {last}, counted from 1, seem to be in another order "
            "than the fixed ones. Place the points in the same order on both images."
        )
