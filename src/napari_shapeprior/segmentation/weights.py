"""The sparse weights of the examples."""

import numpy as np

from ..kernels.jit import Array
from ..kernels.simplex import minimise_on_simplex

SPARSITY = 0.2  # the default γ, for λ = 1
_MOST_MIXED = 100


def sparse_weights(gram: Array, shape_weight: float, sparsity: float, tolerance: float = 1e-4) -> Array:
    """Minimise ``λ/2 ‖φ − Dw‖² + γ/2 ‖Cw‖₁`` over ``w ≥ 0`` with ``Σw = 1``, by ADMM.

    `gram` (..., m, m) holds the products of the differences ``φ − ψₗ``. As the weights sum to one,
    ``‖φ − Dw‖² = wᵀ gram w``, and ``C`` is its diagonal.
    """
    grams = gram.reshape(-1, *gram.shape[-2:]).astype(float)
    distances = np.diagonal(grams, axis1=1, axis2=2)
    return minimise_on_simplex(shape_weight * grams, sparsity / 2 * distances, tolerance).reshape(gram.shape[:-1])


def weights_for(misfits: Array, shape_weight: float, sparsity: float) -> Array:
    """The same from the differences (m, n) themselves. Only the nearest are mixed, since the cost grows as m³."""
    weights, distances = np.zeros(len(misfits)), np.einsum("mn,mn->m", misfits, misfits)
    near = misfits[nearest := np.sort(np.argsort(distances, kind="stable")[:_MOST_MIXED])]
    weights[nearest] = sparse_weights(near @ near.T, shape_weight, sparsity)
    return weights
