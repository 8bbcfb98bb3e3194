"""An intensity scale that is fine where a structure's own intensities lie."""

from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sampling_step
from ..model.errors import BlankError

_KNEE = 7.0  # where compression sets in, in the structure's own deviations


@dataclass(frozen=True, eq=False)
class Tones:
    """Up to three principal components, linear around the structure's own intensities and compressed beyond them."""

    axes: Array | None
    centre: Array
    knee: float

    @classmethod
    def around(cls, values: Array, inside: Array, least: float = 0.03) -> "Tones":
        """The structure's deviation counts as at `least` that share of the whole image's."""
        flat, axes = values.reshape(len(values), -1), None
        stride = sampling_step(flat.shape[1], 4000)
        some, within = flat[:, ::stride].astype(float), inside.reshape(-1)[::stride]
        known = ~np.isnan(some[0])
        if known.sum() < 4:
            raise BlankError("Nearly all data is missing where the structure is placed. Place it on the image.")
        some, within = some[:, known], within[known]
        if len(values) > 1:
            axes = np.linalg.eigh(np.cov(some))[1].T[::-1][:3]
            axes *= np.sign(axes.sum(1, keepdims=True) + 1e-9)
            some = axes @ some
        own = some[:, within] if within.any() else some
        centre = np.median(own, 1, keepdims=True)
        return cls(axes, centre, _KNEE * max(np.median(np.abs(own[0] - centre[0])), least * some[0].std(), 1e-6))

    def of(self, values: Array) -> Array:
        if self.axes is not None:
            values = np.einsum("pc,czyx->pzyx", as_float32(self.axes), values)
        out = values - as_float32(self.centre).reshape(-1, 1, 1, 1)
        out *= np.float32(1 / self.knee)
        return np.arcsinh(out, out=out)
