"""What a registration shows while it runs, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.contrast import map_tones
from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid, matrix_in_3d
from ..model.mixture import Mixture
from ..model.transform import Transform
from ..model.volume import Volume


@dataclass(frozen=True, eq=False)
class RegistrationStep:
    """The state after one step. Later steps do not change it.

    Attributes
    ----------
    stage
        "rigid", "affine" or "deformable".
    progress
        From 0 to 1.
    energy
        The data term: the residual's mean negative log-likelihood. It is comparable within one level of the pyramid.
    transform
        The alignment so far.
    mixture
        The residual's mixture: `weights` are α and `deviations` are σ, smallest first.
    residual
        The local size of the residual, on a coarse grid in the fixed space.
    smoothness
        The μ in use; None before the deformable stage.
    """

    stage: str
    progress: float
    energy: float
    transform: Transform = field(repr=False)
    mixture: Mixture = field(repr=False)
    residual: Volume = field(repr=False)
    smoothness: float | None

    def weights_on(self, grid: Grid) -> Volume:
        """The weighting functions qₖ on any grid of the fixed space, one channel for each component."""
        matrix = matrix_in_3d(grid.index_map(self.residual.grid))
        sizes = warp(self.residual.channels(), matrix, grid.shape_3d, fill=0).reshape(grid.shape)
        table = np.linspace(0, np.max(sizes) + 1e-6, 1024)
        shares = [map_tones(sizes, row, 0, table[-1]) for row in self.mixture.responsibilities(table[None])]
        return Volume(np.moveaxis(np.array(shares), 0, -1), grid)


@dataclass(frozen=True, eq=False)
class Registration(RegistrationStep):
    """The last step, with the warped image and a verdict.

    Attributes
    ----------
    warped
        The moving image on the fixed grid.
    cc_before, cc_after
        The correlation coefficient of the intensities, where both images have data.
    agreement
        The best correlation of the local features, which also holds across contrasts: up to 1 for identical images.
    overlap
        The share of the smaller image that the other covers.
    folded
        The share of the fixed grid where the Jacobian is not positive.
    jacobian_range
        The smallest and largest Jacobian.
    dice_before, dice_after
        The overlap of each id, if labels were given.
    landmark_misses
        The physical distance that is left within each pair of landmarks, if there were any.
    steps, settled
        How many steps were taken, and whether the last level ended because nothing moved, not at the limit of steps.
    problem
        Why the alignment should not be trusted, or None.
    """

    warped: Volume = field(repr=False)
    cc_before: float
    cc_after: float
    agreement: float
    overlap: float
    folded: float
    jacobian_range: tuple[float, float]
    dice_before: dict[int, float] | None = field(repr=False)
    dice_after: dict[int, float] | None = field(repr=False)
    landmark_misses: Array | None = field(repr=False)
    steps: int
    settled: bool
    problem: str | None

    @property
    def failed(self) -> bool:
        return self.problem is not None

    @cached_property
    def weights(self) -> Volume:
        """The weighting functions on the fixed grid: the first marks small residuals and the last large ones."""
        return self.weights_on(self.transform.fixed)

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        sentences = [
            f"The alignment failed: {self.problem}" if self.problem else "Aligned.",
            f"CC {self.cc_before:.3f} → {self.cc_after:.3f}.",
            f"Jacobian {self.jacobian_range[0]:.2f} to {self.jacobian_range[1]:.2f}, {self.folded:.1%} folded.",
            f"{'Settled after' if self.settled else 'Took all'} {self.steps} steps.",
        ]
        if self.landmark_misses is not None:
            unit = self.transform.fixed.unit
            sentences.insert(2, f"Landmarks within {self.landmark_misses.max():.3g}{f' {unit}' if unit else ''}.")
        if self.dice_before and self.dice_after:
            before, after = (np.mean(list(scores.values())) for scores in (self.dice_before, self.dice_after))
            sentences.insert(2, f"Mean Dice {before:.3f} → {after:.3f}.")
        return " ".join(sentences)
