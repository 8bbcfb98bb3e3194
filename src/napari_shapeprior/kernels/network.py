"""Training a network with one layer of rectified units. In NumPy, each step's overhead would exceed its arithmetic."""

import numpy as np

from .jit import Array, as_float32, kernel

_UNITS = 32
_BATCH, _STEPS = 256, 900
_RATE, _DECAY, _NOISE = 0.01, np.float32(0.02), 0.06
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def _gradient(values: Array, inputs: Array, inside: Array, out: Array) -> None:
    """Of the mean cross-entropy. `values` has the hidden weights, unit by unit, then the output's and its bias."""
    features, count = inputs.shape
    size = _UNITS * features
    units, error, back = np.zeros((_UNITS, count), np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    error.fill(values[-1])
    for unit in range(_UNITS):
        own, weight = units[unit], values[size + unit]
        for feature in range(features):
            line, factor = inputs[feature], values[unit * features + feature]
            for i in range(count):
                own[i] += factor * line[i]
        for i in range(count):
            own[i] = own[i] if own[i] > _ZERO else _ZERO
            error[i] += weight * own[i]
    total = _ZERO
    for i in range(count):
        error[i] = (_ONE / (_ONE + np.exp(-error[i])) - inside[i]) / np.float32(count)
        total += error[i]
    out[-1] = total
    for unit in range(_UNITS):
        own, total = units[unit], _ZERO
        for i in range(count):
            total += own[i] * error[i]
            back[i] = error[i] if own[i] > _ZERO else _ZERO
        out[size + unit] = total
        for feature in range(features):
            line, total = inputs[feature], _ZERO
            for i in range(count):
                total += back[i] * line[i]
            out[unit * features + feature] = total * values[size + unit]


@kernel
def _adam(values: Array, rows: Array, inside: Array, noise: Array, batches: Array, shifts: Array) -> None:
    steps, count = batches.shape
    inputs, wanted = np.empty((rows.shape[1], count), np.float32), np.empty(count, np.float32)
    slopes, first, second = np.empty_like(values), np.zeros_like(values), np.zeros_like(values)
    for step in range(steps):
        for i in range(count):
            row, jitter, wanted[i] = rows[batches[step, i]], noise[shifts[step] + i], inside[batches[step, i]]
            for feature in range(len(row)):
                inputs[feature, i] = row[feature] + jitter[feature]
        _gradient(values, inputs, wanted, slopes)
        rate, share = np.float32(_RATE * (1 - step / steps)), np.float32(max(0.01, 1 / (step + 1)))
        for k in range(len(values)):
            first[k] += np.float32(0.1) * (slopes[k] - first[k])
            second[k] += share * (slopes[k] * slopes[k] - second[k])
            values[k] -= rate * (first[k] / (np.sqrt(second[k]) + np.float32(1e-8)) + _DECAY * values[k])


def train(rows: Array, inside: Array) -> tuple[Array, Array]:
    """By Adam on the cross-entropy, from a fixed seed: the hidden weights, and the output's with its bias last.

    `rows` (n, features) are standardised, and end in a 1. Noise on them keeps it from learning cases by heart.
    """
    rng, features = np.random.default_rng(0), rows.shape[1]
    noise = _NOISE * rng.standard_normal((8 * _BATCH, features), np.float32)
    noise[:, -1] = 0
    values = as_float32(rng.normal(0, features**-0.5, _UNITS * (features + 1) + 1))
    batches, shifts = rng.integers(len(rows), size=(_STEPS, _BATCH)), rng.integers(7 * _BATCH, size=_STEPS)
    _adam(values, as_float32(rows), as_float32(inside), noise, batches, shifts)
    return values[: _UNITS * features].reshape(_UNITS, -1), values[_UNITS * features :]
