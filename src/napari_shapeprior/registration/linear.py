"""Rigid and affine fitting by Gauss-Newton, on the same weighted system as the deformable solver."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.moments import CURVATURE
from ..model.grid import Grid
from .mapping import Mapping
from .matching import Match, Residual

_STIFFNESS = 0.1  # against stretching and shearing, for each block; it counts only where the images say little


def spanned_axes(grid: Grid) -> Array:
    """Orthonormal physical directions, as rows, of the space that the grid spans."""
    return np.linalg.qr(grid.direction[:, grid.spanned])[0].T


@lru_cache(4)
def generators(grid: Grid, rigid: bool) -> Array:
    """The physical 4 × 4 generators of the motions within a grid's span, about its centre."""
    axes = spanned_axes(grid)
    if rigid:
        linear = [np.outer(a, b) - np.outer(b, a) for a, b in combinations(axes, 2)]
    else:
        linear = [np.outer(a, b) for a, b in product(axes, axes)]
    out = np.zeros((len(linear) + len(axes), 4, 4))
    out[: len(linear), :3, :3], out[: len(linear), :3, 3] = linear, -np.array(linear) @ grid.centre
    out[len(linear) :, :3, 3] = axes * grid.finest * max(grid.shape) / 4
    return out


def follow(motion: Array) -> Array:
    """The matrix that a small sum of generators leads to (Cayley's map, which keeps a rigid motion rigid)."""
    motion = motion / max(1.0, np.linalg.norm(motion[:3, :3]))
    return np.linalg.solve(np.eye(4) - motion / 2, np.eye(4) + motion / 2)


def _normal_equations(system: Array, blocks: Grid) -> tuple[Array, Array]:
    """Curvature and force for the 12 entries of an affine function of the block index."""
    z, y, x = (np.vander(np.arange(size, dtype=float), 3, increasing=True) for size in blocks.shape)
    sums = (y.T @ (system @ as_float32(x))).reshape(len(system), -1, 9)
    sums = (z.T @ sums).reshape(-1, 3, 3, 3)
    powers = np.eye(4, 3, dtype=int)
    pairs = sums[:, *np.moveaxis(powers[:, None] + powers, -1, 0)]
    return pairs[CURVATURE].transpose(0, 2, 1, 3).reshape(12, 12), pairs[:3, :, 3].reshape(12)


def _strain(linear: Array) -> Array:
    """The logarithm of the stretch in a 3 × 3 matrix, flattened. A rotation has none."""
    squares, axes = np.linalg.eigh(linear.T @ linear)
    return (axes * np.log(squares) / 2 @ axes.T).reshape(-1)


def fit_linear(match: Match, matrix: Array, rest: Array, rigid: bool, steps: int) -> Iterator[tuple[Mapping, Residual]]:
    """Improve `matrix`, yielding after each step until it settles.

    Its proportions are drawn towards those of `rest`. Left free, a fit of unlike images would stretch one of them until
    the parts that disagree no longer overlap.
    """
    grid, residual = match.grid, None
    motions = generators(grid, rigid)
    in_voxels = (grid.inverse @ motions @ match.blocks.affine)[:, :3].reshape(-1, 12)
    corners = np.c_[grid.corners, np.ones(8)].T
    strains = (motions + motions.swapaxes(1, 2))[:, :3, :3].reshape(-1, 9) / 2
    springs, undo = _STIFFNESS * match.blocks.size * strains, np.linalg.inv(rest[:3, :3])
    previous = np.zeros(len(motions))
    for _ in range(steps):
        system, residual = match.system(Mapping(matrix), residual)
        curvature, force = _normal_equations(system, match.blocks)
        curvature = in_voxels @ curvature @ in_voxels.T
        # The damping holds still the directions that the images say little about.
        damping = 0.01 * curvature.trace() / len(motions) + 1e-9
        curvature += springs @ strains.T
        force = in_voxels @ force - springs @ _strain(undo @ matrix[:3, :3])
        amounts = np.linalg.solve(curvature + damping * np.eye(len(motions)), force)
        # Gauss-Newton falls short where the images differ, so steps that agree build up speed.
        amounts += 0.7 * previous * (amounts @ curvature @ previous > 0)
        motion = np.tensordot(amounts, motions, 1)
        farthest = np.linalg.norm(motion @ corners, axis=0).max() / grid.finest
        scale = min(1.0, 3.0 / (farthest + 1e-12))
        matrix, previous = matrix @ follow(scale * motion), scale * amounts
        yield Mapping(matrix), residual
        if farthest < 0.03:
            return
