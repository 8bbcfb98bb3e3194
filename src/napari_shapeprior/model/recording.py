"""What an image file holds: one frame or several, on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import InputError
from .grid import Grid
from .volume import Volume


@dataclass(frozen=True, eq=False)
class Recording:
    """`frames` that are `interval` apart, in the file's own unit of time."""

    frames: list[Volume] = field(repr=False)
    interval: float = 1.0

    def __post_init__(self) -> None:
        if not self.frames or not all(
            f.data.shape == self.first.data.shape and f.grid.matches(self.grid) for f in self.frames
        ):
            raise InputError(
                "A recording needs frames that share one grid. Resample them onto one, or write each alone."
            )

    @classmethod
    def of(cls, data: Any, grid: Grid, interval: float = 1.0) -> "Recording":
        """From an array whose first axis runs through the frames."""
        return cls([Volume(frame, grid) for frame in data], interval)

    @property
    def first(self) -> Volume:
        return self.frames[0]

    @property
    def grid(self) -> Grid:
        return self.first.grid

    def stacked(self) -> Any:
        """The frames in memory along a first axis, in a dtype that files can hold."""
        data = self.first.loaded()[None] if len(self.frames) == 1 else np.stack([f.loaded() for f in self.frames])
        code = data.dtype.str[1:]
        return data.astype({"b1": "u1", "f2": "f4"}.get(code, code), copy=False)


def arranged(data: Any, axes: Sequence[str], time: str, channels: str) -> Any:
    """An array with named axes as (frame, space…, channel), without the last if there is one channel."""
    order = sorted(range(len(axes)), key=lambda n: (axes[n] in channels) - (axes[n] in time))
    data = data.transpose(order)
    data = data if any(axis in time for axis in axes) else data[None]
    return data[..., 0] if axes[order[-1]] in channels and data.shape[-1] == 1 else data
