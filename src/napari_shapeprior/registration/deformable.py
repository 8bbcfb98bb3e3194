"""The deformable solver: damped least-squares steps, composed with the field, which is then smoothed."""

from collections.abc import Iterator

import numpy as np

from ..kernels.fields import least_jacobian
from ..kernels.filters import resize, smooth
from ..kernels.jit import Array, as_float32
from ..kernels.moments import damped_steps
from ..kernels.sampling import warp
from .mapping import Mapping
from .matching import Match, Residual
from .tune import T

SOFT, STIFF = 1.0, 30.0


def between(ends: tuple[float, float], smoothness: float, beyond: bool = False) -> float:
    """Interpolate a setting, geometrically, between its values for a soft and a stiff field."""
    position = np.log(smoothness / SOFT) / np.log(STIFF / SOFT)
    return float(ends[0] * (ends[1] / ends[0]) ** (position if beyond else np.clip(position, 0, 1)))


def fit_field(match: Match, mapping: Mapping, smoothness: float, steps: int, k: int) -> Iterator[tuple[Mapping, Residual]]:
    """Improve the field at one level, yielding after each step until it settles. The last field does not fold."""
    grid, blocks = match.grid, match.blocks
    window, damping = (between(ends, smoothness, beyond=True) for ends in ((T.sf0,T.sf1,T.sf2)[k], T.mu))
    isotropy, relaxation, rate, momentum, longest, reach = (
        between(ends, smoothness) for ends in (T.iso, (T.se0,T.se1,T.se2)[k], T.lr, T.mom, T.cap, T.sk)
    )
    # A stiffer field needs fewer nodes.
    nodes = grid.resized(blocks.coarsened(blocks.finest * window * T.node).shape)
    per_node = blocks.finest / nodes.spacing
    to_nodes = as_float32(grid.spacing / nodes.spacing).reshape(3, 1, 1, 1)
    u = mapping.field_on(nodes)
    velocity, residual = np.zeros_like(u), None
    for step in range(steps):
        system, residual = match.system(Mapping(mapping.matrix, nodes, u), residual, window)
        system = smooth(resize(system, nodes.shape), window * per_node)
        change = damped_steps(system, grid.voxel, damping, isotropy, longest)
        del system
        settled = max(change.max(), -change.min()) < T.still
        change *= rate * to_nodes
        velocity *= momentum
        velocity += change
        u = warp(u, np.eye(4), nodes.shape, velocity)
        u += velocity
        change = smooth(u, reach / nodes.voxel) - u
        change *= relaxation
        u += change
        if settled or step == steps - 1:
            u = unfold(u)
        yield Mapping(mapping.matrix, nodes, u), residual
        if settled:
            return


def unfold(u: Array) -> Array:
    """Smooth a field (in its own voxels) wherever it folds or nearly does, more widely each time, until it does not."""
    attempt = 0
    while (volumes := least_jacobian(u)).min() < T.jm:
        attempt += 1
        reach = (0.7 + attempt / 10,) * 3
        share = np.minimum(smooth(volumes < 1.5 * T.jm, reach) * np.float32(4 * attempt), 1)
        u = u + share * (smooth(u, reach) - u) if attempt < 50 else 0.9 * u
    return u
