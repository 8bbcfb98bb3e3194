"""Reading frames as if all were exposed alike, though they flicker, fade or are stained differently."""

import numpy as np

from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sampling_step
from ..model.grid import Region
from ..model.intensity import intensities
from ..model.volume import Volume
from .frames import Frames

_STRAY = 1.0  # values that lie more than this many ranges outside the range are clipped
_MOST_GAIN = 4.0


class Exposure:
    """At first, the scale on which a region of the frame at `index` runs from about 0 to 1."""

    def __init__(self, frames: Frames, index: int, region: Region) -> None:
        _, low, high = intensities(Volume.from_array(frames.raw(index, region), channel_axis=-1), "image")
        self._frames, self._low, self._span = frames, np.array(low), np.array(high - low)

    def read(self, index: int, region: Region) -> Array:
        """The intensities (channel, z, y, x), with NaN for missing data."""
        data = self._frames.raw(index, region)
        values = np.subtract(np.moveaxis(data, -1, 0), self._low, dtype=float) / self._span
        values[:, ~np.isfinite(data).all(-1)] = np.nan
        return as_float32(values.clip(-_STRAY, 1 + _STRAY))

    def match(self, values: Array, model: Array, share: float) -> bool:
        """Adopt the gain and offset that make `values` like `model`, if they leave under `share` of the difference."""
        both = np.array([values, model]).reshape(2, len(values), -1)[..., :: sampling_step(values[0].size, 4000)]
        ours, theirs = both = both[..., ~np.isnan(both).any((0, 1))]
        if not ours.size:
            return False
        means, spreads = both.mean(2, keepdims=True), both.std(2, keepdims=True) + 1e-6
        gain = (spreads[1] / spreads[0]).clip(1 / _MOST_GAIN, _MOST_GAIN)
        offset = means[1] - gain * means[0]
        if np.abs(gain * ours + offset - theirs).mean() >= share * np.abs(ours - theirs).mean():
            return False
        self._span = self._span / gain[..., None, None]
        self._low = self._low - offset[..., None, None] * self._span
        return True
