"""Guessing what an example lacks, because examples are aligned by the outline of all structures together."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array, as_float32
from ..kernels.rims import depth_in
from ..kernels.sampling import move_positions, sample_labels, sampling_step
from ..model.grid import Grid, homogeneous, map_points
from .examples import Example

_MOST_VOXELS, _SAMPLES = 400_000, 50_000
_MOST_ZOOM = 2.5  # what both have may be a mere tip of a structure in one


def ids_on(grid: Grid, example: Example, to_example: Array) -> Array:
    """The example's ids on a `grid` whose space a matrix takes to its own."""
    to_index = as_float32(example.grid.inverse @ to_example @ grid.affine)
    index = move_positions(to_index, as_float32(np.indices(grid.shape).reshape(3, -1)))
    return sample_labels(example.labels, index).reshape(grid.shape)


def completed(examples: Sequence[Example]) -> list[Example]:
    """Each with what it lacks taken from others, where it has no label of its own. They take turns to lend it."""
    every = set().union(*(one.ids for one in examples))
    return [
        one if one.ids == every else _complete(one, [*examples[number + 1 :], *examples[:number]])
        for number, one in enumerate(examples)
    ]


def _complete(example: Example, others: Sequence[Example]) -> Example:
    loans, ids, own = [], set(example.ids), example.grid
    while lenders := [other for other in others if other.ids - ids and other.ids & example.ids]:
        lender = max(lenders, key=lambda other: len(other.ids - ids))
        loans.append((lender, list(lender.ids - ids), _onto(example, lender)))
        ids |= lender.ids
    if not loans:
        return example
    corners = [own.corners, *(map_points(np.linalg.inv(matrix), one.grid.corners) for one, _, matrix in loans)]
    index = own.to_index(np.concatenate(corners)) * own.spanned
    grid = own.between(np.ceil(index.min(0)), np.floor(index.max(0))).within(_MOST_VOXELS)
    labels = ids_on(grid, example, np.eye(4))
    for lender, lacking, matrix in loans:
        lent = ids_on(grid, lender, matrix)
        if (wanted := np.isin(lent, lacking)).any():
            # What is lent never fits exactly, and the gaps at its seams would be taken for holes.
            apart, nearest = ndimage.distance_transform_edt(~wanted, grid.voxel, return_indices=True)
            gaps = (labels == 0) & (apart < depth_in(lent != 0, grid.voxel))
            labels = np.where(gaps, lent[*nearest], labels)
    return Example(labels, grid, None) if labels.any() else example


def _onto(example: Example, other: Example) -> Array:
    """The shift and the scale that lay the structures which both have on the other's."""
    centres, radii = [], []
    for one in example, other:
        shared = np.flatnonzero(np.isin(one.labels, list(example.ids & other.ids)))
        index = np.unravel_index(shared[:: sampling_step(len(shared), _SAMPLES)], one.grid.shape)
        points = one.grid.to_physical(np.transpose(index))
        centres.append(points.mean(0))
        radii.append(np.sqrt(points.var(0).sum() + one.grid.finest**2 / 6))
    scales = np.where(example.grid.spanned, np.clip(radii[1] / radii[0], 1 / _MOST_ZOOM, _MOST_ZOOM), 1)
    return homogeneous(scales, centres[1] - scales * centres[0])
