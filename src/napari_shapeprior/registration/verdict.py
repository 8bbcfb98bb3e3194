"""Measuring a finished registration."""

import numpy as np

from ..kernels.jit import Array
from ..kernels.sampling import sample
from ..model.grid import Grid
from ..model.resampling import indices
from ..model.scores import correlation
from ..model.transform import Transform
from ..model.volume import Volume
from .pyramid import CHANCE
from .solver import Solver

_MOST_SAMPLES = 2**17
_LEAST_EVIDENCE = {2: 2.1, 3: 2.5}  # a volume has more ways to fit by chance
_CERTAIN = 0.6  # an agreement that needs no evidence; a strong warp leaves little in the linear fit
_LEAST_OVERLAP = 0.1
_MOST_MISSED = 12  # voxels; only landmarks that contradict each other are left so far apart


def _thinned(grid: Grid, most: int) -> tuple[slice, ...]:
    """Every n-th voxel, such that there are about `most` or fewer."""
    step = int(np.ceil((grid.size / most) ** (1 / grid.spanned.sum())))
    return (slice(None, None, step),) * grid.ndim


def intensity_correlation(fixed: Volume, moving: Volume, transform: Transform) -> float:
    """CC between two grey images, in which NaN is missing, on a regular sample of the fixed voxels."""
    some = fixed.cropped(_thinned(fixed.grid, _MOST_SAMPLES))
    positions = transform.locator(some.grid, moving.grid)(indices(tuple(slice(0, size) for size in some.grid.shape)))
    return correlation(some.data.reshape(-1), sample(moving.channels(), positions, np.nan)[0])


def sampled_jacobian(transform: Transform) -> Array:
    grid = transform.fixed.cropped(_thinned(transform.fixed, _MOST_SAMPLES // 8))
    return Transform(grid, transform.moving, transform.steps).jacobian().data


def find_problem(solver: Solver, fixed: Grid, folded: float, misses: Array | None) -> str | None:
    """`misses` are the vectors by which a field misses the landmarks."""
    remedy = "check the landmarks" if solver.has_landmarks else "add landmarks"
    if solver.overlap < _LEAST_OVERLAP:
        return f"the images hardly overlap. Place them roughly by hand, or {remedy}."
    # Among sparse spots, a few that coincide stand out from every other shift.
    agreement, least = solver.agreement, _LEAST_EVIDENCE[int(fixed.spanned.sum())]
    if agreement < CHANCE or (agreement < _CERTAIN and solver.evidence < least):
        return f"the images have little in common. Check that they show the same thing, or {remedy}."
    if misses is not None and (voxels := np.abs(misses @ fixed.inverse[:-1, :-1].T).max(1)).max() > _MOST_MISSED:
        return (
            f"landmark {voxels.argmax() + 1}, counted from 1, is missed by {voxels.max():.0f} voxels. "
            "Check that the points are in the same order, and each on the same feature."
        )
    if folded > 0:
        return "the transform folds or mirrors space. Check the initial transform."
    return None
