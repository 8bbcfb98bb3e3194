"""A small neural network that tells, from a voxel's features, whether it is inside."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.network import train
from ..kernels.products import multiply
from ..model.errors import InputError

_STILL = 0.01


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
        mean, spread = features.mean(1), features.std(1) + 1e-3
        hidden, output = train(np.c_[(features.T - mean) / spread, np.ones(len(inside), np.float32)], inside)
        # Nothing was learned of a feature that never varied, so its weights would swamp the rest once it does.
        scaled = hidden[:, :-1] / spread * (spread > _STILL)
        return cls(as_float32(np.c_[scaled, hidden[:, -1] - scaled @ mean]), output.copy())
