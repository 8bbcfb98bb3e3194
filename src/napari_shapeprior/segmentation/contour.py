"""Block descent on one structure's energy, at one resolution."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import expit

from ..kernels.jit import Array
from ..kernels.levelset import WIDTH, descend, energies, redistance
from ..model.grid import Grid
from ..model.scores import overlap

BAND = WIDTH + 2.5  # how far from the contour one round can need the image's force
_TIME_STEP = 1.35
_STEPS = 3  # of descent in each round
_STABLE = 4.0  # the largest β · time step for each direction along the contour
_SETTLED = 0.007  # the gain at which to stop


class DataTerm(Protocol):
    @property
    def edges(self) -> Array:
        """g, from 0 on an edge to 1."""

    def speed(self, phi: Array) -> Array:
        """``log p_out − log p_in``, at least within `BAND` of the contour."""


class ShapeTerm(Protocol):
    weights: Array

    def fit(self, phi: Array, grid: Grid) -> Array:
        """The prior ψ for this contour."""


@dataclass(eq=False)
class FixedShape:
    """A prior that does not follow the contour."""

    psi: Array
    weights: Array = field(default_factory=lambda: np.zeros(0))

    def fit(self, phi: Array, grid: Grid) -> Array:
        return self.psi


@dataclass(frozen=True, eq=False)
class Contour:
    """A level set `phi` and its prior `psi`, in the finest voxel of `grid`, with the terms that moved it.

    `gain` is how much the last round lowered the energy, for each voxel of the contour.
    """

    phi: Array = field(repr=False)
    psi: Array = field(repr=False)
    grid: Grid
    speed: Array = field(repr=False)
    edges: Array = field(repr=False)
    beta: float
    weights: Array
    gain: float

    @cached_property
    def with_image(self) -> float:
        """Its Dice overlap with the image's evidence."""
        inside, speed = self.phi < 0, self.speed
        # Where the image was not consulted, or is sure, there is no doubt to count.
        evidence = np.where(speed == 0, inside, np.where(np.abs(speed) > 3.9, speed < 0, expit(-speed)))
        return overlap(inside, evidence)

    @property
    def with_prior(self) -> float:
        return overlap(self.phi < 0, self.psi < 0)

    @property
    def agreement(self) -> float:
        return self.with_image * self.with_prior


def evolve(
    phi: Array, grid: Grid, data: DataTerm, shapes: ShapeTerm, beta: float, pull: float, rounds: int
) -> Iterator[Contour]:
    """Refit the appearance, refit the shape, and move the contour, until the energy settles. `pull` is λ + γ."""
    # The pull is integrated implicitly, and a strong β gets more, shorter steps: both then stay stable.
    splits = max(1, int(np.ceil(beta * _TIME_STEP * (grid.spanned.sum() - 1) / _STABLE)))
    time = _TIME_STEP / splits / (1 + _TIME_STEP / splits * pull)

    def energy(phi: Array) -> tuple[float, float]:
        region, boundary, size = energies(phi, speed, data.edges, grid.voxel)
        apart = (phi - psi)[near]
        return region + beta * boundary + pull / 2 * size * float(np.mean(apart * apart) if apart.size else 0), size

    for _ in range(rounds):
        speed = data.speed(phi)
        psi = shapes.fit(phi, grid)
        near = np.abs(phi) < 1
        before, size = energy(phi)
        phi = descend(phi, speed, data.edges, psi, grid.voxel, beta, pull, time, _STEPS * splits)
        phi = redistance(phi, grid.voxel, 3)
        gain = (before - energy(phi)[0]) / max(size, 1)
        yield Contour(phi, psi, grid, speed, data.edges, beta, shapes.weights, gain)
        if gain < _SETTLED:
            return
