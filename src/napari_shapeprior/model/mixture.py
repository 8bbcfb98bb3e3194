"""The Gaussian mixture and its EM, for intensities and for residuals alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.jit import Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of Gaussians with diagonal covariances. Values come as (dimensions, n).

    Attributes
    ----------
    weights
        α, one for each component.
    means, deviations
        μ and σ, as (components, dimensions).
    pooled
        Each value stands for this many samples, which come from the same component.
    """

    weights: Array
    means: Array
    deviations: Array
    pooled: float = 1.0

    def _log_joint(self, values: Array) -> Array:
        z = (values - self.means[..., None]) / self.deviations[..., None]
        scale = np.log(self.deviations * np.sqrt(2 * np.pi)).sum(1, keepdims=True)
        return np.log(self.weights)[:, None] - self.pooled * (scale + 0.5 * (z * z).sum(1))

    def log_density(self, values: Array) -> Array:
        return np.logaddexp.reduce(self._log_joint(values))

    def responsibilities(self, values: Array) -> Array:
        """The E step: each component's share (q) of each value, as (components, n)."""
        joint = self._log_joint(values)
        shares = np.exp(joint - joint.max(0))
        return shares / shares.sum(0)

    def refit(self, values: Array, counts: Array, *, floor: float, centred: bool = False, steps: int = 1) -> Self:
        """Run EM on `values` seen `counts` times each. No deviation falls below `floor`; `centred` keeps the means."""
        fitted, total = self, counts.sum()
        for _ in range(steps if total > 0 else 0):
            shares = fitted.responsibilities(values) * counts
            mass = shares.sum(1, keepdims=True) + 1e-12 * total
            means = fitted.means if centred else shares @ values.T / mass
            variances = (shares[:, None] * (values - means[..., None]) ** 2).sum(2) / mass
            fitted = type(self)(mass[:, 0] / mass.sum(), means, np.maximum(np.sqrt(variances), floor), self.pooled)
        return fitted
