"""ADMM for many small quadratic problems on the simplex."""

import numpy as np

from .jit import Array, kernel
from .pool import run_rows


@kernel
def _invert(matrix: Array) -> None:
    """A positive definite one, in place, by Gauss-Jordan. LAPACK spends most of its time setting up one so small."""
    for k in range(len(matrix)):
        pivot, scale = matrix[k], 1 / matrix[k, k]
        pivot[k] = 1
        pivot *= scale
        for i in range(len(matrix)):
            if i != k:
                row, factor = matrix[i], matrix[i, k]
                row[k] = 0
                for j in range(len(row)):
                    row[j] -= factor * pivot[j]


@kernel
def _admm(systems: Array, linear: Array, tolerance: float, out: Array, start: int, stop: int) -> None:
    """The `systems` are overwritten."""
    size = out.shape[1]
    dual, free, pulled = np.empty(size), np.empty(size), np.empty(size)
    for problem in range(start, stop):
        inverse, w = systems[problem], out[problem]
        _invert(inverse)
        for i in range(size):
            w[i], dual[i] = 1 / size, 0
        for _ in range(5000):
            for i in range(size):
                pulled[i] = w[i] - dual[i] - linear[problem, i]
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += inverse[i, j] * pulled[j]
                free[i] = total
                dual[i] += 1.6 * total - 0.6 * w[i]  # over-relaxed; now the point to project
            # Projection onto the simplex: raise a threshold until the entries above it exceed it by 1 in all.
            threshold, active = -np.inf, size + 1
            while True:
                total, count = -1.0, 0
                for i in range(size):
                    if dual[i] > threshold:
                        total, count = total + dual[i], count + 1
                if count >= active or count == 0:
                    break
                threshold, active = total / count, count
            change = 0.0
            for i in range(size):
                projected = max(dual[i] - threshold, 0.0)
                change = max(change, abs(projected - w[i]), abs(projected - free[i]))
                w[i], dual[i] = projected, dual[i] - projected
            if change < tolerance:
                break


def minimise_on_simplex(quadratic: Array, linear: Array, tolerance: float) -> Array:
    """For each problem, the ``w ≥ 0`` with ``Σw = 1`` that minimises ``½ wᵀ quadratic w + linearᵀ w``."""
    count, size = linear.shape
    penalty = 0.3 * (np.trace(quadratic, axis1=1, axis2=2) / size + 0.1 * np.abs(linear).mean(1))[:, None] + 1e-30
    systems = np.ascontiguousarray(quadratic / penalty[..., None] + np.eye(size))
    out = np.empty((count, size))
    run_rows(_admm, count, systems.size * 30, systems, np.ascontiguousarray(linear / penalty, float), tolerance, out)
    return out
