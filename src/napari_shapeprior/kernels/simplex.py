"""ADMM for many small quadratic problems on the simplex."""

import numpy as np

from .jit import Array, kernel
from .pool import run_rows


@kernel
def _admm(inverses: Array, linear: Array, tolerance: float, out: Array, start: int, stop: int) -> None:
    size = out.shape[1]
    dual, free, pulled = np.empty(size), np.empty(size), np.empty(size)
    for problem in range(start, stop):
        inverse, w = inverses[problem], out[problem]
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
    inverses = np.linalg.inv(quadratic / penalty[..., None] + np.eye(size))
    out = np.empty((count, size))
    run_rows(_admm, count, inverses.size * 30, inverses, np.ascontiguousarray(linear / penalty, float), tolerance, out)
    return out
