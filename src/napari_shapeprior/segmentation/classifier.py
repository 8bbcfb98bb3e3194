"""A small neural network that tells, from a voxel's features, whether it is inside."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import expit

from ..kernels.jit import Array, as_float32
from ..kernels.products import multiply
from ..model.errors import InputError

_HIDDEN = 32
_BATCH, _STEPS = 256, 900
_RATE, _DECAY, _NOISE = 0.01, 0.02, 0.06


@dataclass(frozen=True, eq=False)
class Classifier:
    """One layer of rectified units. The last column of `hidden` and the last entry of `output` are biases."""

    hidden: Array = field(repr=False)
    output: Array = field(repr=False)

    def logits(self, features: Array) -> Array:
        """``log p_in − log p_out`` for `features` (f, n)."""
        if len(features) != self.hidden.shape[1] - 1:
            raise InputError("The prior's classifier does not fit its examples. Learn the prior again.")
        out = np.empty(features.shape[1], np.float32)
        for begin in range(0, len(out), 32768):
            units = multiply(self.hidden[:, :-1], features[:, begin : begin + 32768])
            units += self.hidden[:, -1:]
            out[begin : begin + 32768] = multiply(self.output[None, :-1], np.maximum(units, 0, out=units))[0]
        return out + self.output[-1]

    @classmethod
    def fit(cls, features: Array, inside: Array) -> Self:
        """By Adam on the cross-entropy, from a fixed seed. Noisy inputs keep it from learning cases by heart."""
        rng = np.random.default_rng(0)
        mean, spread = features.mean(1), features.std(1) + 1e-3
        rows = np.c_[(features.T - mean) / spread, np.ones(len(inside))].astype(np.float32)
        noise = _NOISE * rng.standard_normal((8 * _BATCH, rows.shape[1]), np.float32)
        noise[:, -1] = 0
        size = _HIDDEN * rows.shape[1]
        values = as_float32(rng.normal(0, rows.shape[1] ** -0.5, size + _HIDDEN + 1))
        hidden, output = values[:size].reshape(_HIDDEN, -1), values[size:]
        gradient, first, second = np.zeros((3, len(values)), np.float32)
        for step, (batch, shift) in enumerate(
            zip(rng.integers(len(rows), size=(_STEPS, _BATCH)), rng.integers(7 * _BATCH, size=_STEPS), strict=True)
        ):
            inputs = rows[batch] + noise[shift : shift + _BATCH]
            units = np.maximum(multiply(hidden, inputs.T), 0)
            error = (expit(output[:-1] @ units + output[-1]) - inside[batch]) / np.float32(_BATCH)
            gradient[size:-1], gradient[-1] = units @ error, error.sum()
            gradient[:size] = (multiply((units > 0) * error, inputs) * output[:-1, None]).reshape(-1)
            first += 0.1 * (gradient - first)
            second += max(0.01, 1 / (step + 1)) * (gradient * gradient - second)
            values -= _RATE * (1 - step / _STEPS) * (first / (np.sqrt(second) + 1e-8) + _DECAY * values)
        scaled = hidden[:, :-1] / spread
        return cls(as_float32(np.c_[scaled, hidden[:, -1] - scaled @ mean]), output.copy())
