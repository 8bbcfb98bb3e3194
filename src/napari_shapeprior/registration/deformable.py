"""The deformable solver: damped least-squares steps, composed with the field, which is then smoothed."""

from collections.abc import Iterator

import numpy as np

from ..kernels.fields import least_jacobian
from ..kernels.filters import resize, smooth
from ..kernels.jit import Array, as_float32
from ..kernels.moments import SQUARES, damped_steps
from ..kernels.sampling import warp
from .mapping import Mapping
from .matching import Match, Residual
from .schedule import Stepping

_STILL = 0.02  # voxels; no larger step is left when the field has settled
_NO_DOUBT = 0.1  # less is not worth testing for
_LEAST_VOLUME = 0.025  # the smallest Jacobian allowed


def fit_field(match: Match, mapping: Mapping, rule: Stepping, steps: int) -> Iterator[tuple[Mapping, Residual]]:
    """Improve the field at one level, yielding after each step until it settles. The last field does not fold."""
    grid, blocks = match.grid, match.blocks
    # A stiffer field needs fewer nodes.
    nodes = grid.resized(blocks.coarsened(blocks.finest * rule.window * 0.6).shape)
    per_node = blocks.finest / nodes.spacing
    to_nodes = as_float32(grid.spacing / nodes.spacing).reshape(3, 1, 1, 1)
    # The mean of so many blocks keeps that share of their variance.
    pooled = np.maximum(2 * np.pi**0.5 * rule.window / blocks.voxel, 1)[blocks.spanned].prod()
    doubt = float(rule.doubt / pooled) if rule.doubt > _NO_DOUBT else 0.0
    u = mapping.field_on(nodes)
    velocity, residual = np.zeros_like(u), None
    for step in range(steps):
        system, residual = match.system(Mapping(mapping.matrix, nodes, u), residual, rule.window, bool(doubt))
        system = smooth(resize(system, nodes.shape), rule.window * per_node)
        if doubt:
            _discount_noise(system, doubt)
        change = damped_steps(system, grid.voxel, rule.damping, rule.isotropy, rule.longest)
        del system
        settled = max(change.max(), -change.min()) < _STILL
        change *= rule.rate * to_nodes
        velocity *= rule.momentum
        velocity += change
        u = warp(u, np.eye(4), nodes.shape, velocity)
        u += velocity
        change = smooth(u, rule.reach / nodes.voxel) - u
        change *= rule.relaxation
        u += change
        if settled or step == steps - 1:
            u = unfold(u)
        yield Mapping(mapping.matrix, nodes, u), residual
        if settled:
            return


def _discount_noise(system: Array, doubt: float) -> None:
    """Drop the pooled force, in place, where it is no larger than that of blocks which pull at random."""
    force, chance = system[:3], system[SQUARES] * np.float32(doubt) + np.float32(1e-20)
    force *= 1 - (chance / np.maximum((force * force).sum(0), chance)) ** 2


def unfold(u: Array) -> Array:
    """Smooth a field (in its own voxels) wherever it folds or nearly does, more widely each time, until it does not."""
    attempt = 0
    while (volumes := least_jacobian(u)).min() < _LEAST_VOLUME:
        attempt += 1
        reach = (0.7 + attempt / 10,) * 3
        share = np.minimum(smooth(volumes < 1.5 * _LEAST_VOLUME, reach) * np.float32(4 * attempt), 1)
        u = u + share * (smooth(u, reach) - u) if attempt < 50 else 0.9 * u
    return u
