"""Ways to judge an alignment by eye. Each is computed for the displayed slice only."""

from collections.abc import Callable

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid
from ..model.transform import Transform
from ..model.volume import Volume
from .layers import Source
from .live import Picture
from .on_demand import OnDemand

_SQUARES = 8
Limits = tuple[float, float]


def _grey(volume: Volume, limits: Limits) -> Array:
    data = np.asarray(volume.data, np.float32)
    data = data[..., :3].mean(-1) if volume.has_channels else data
    return np.nan_to_num((data - limits[0]) / (limits[1] - limits[0])).clip(0, 1)


class Comparison:
    def __init__(self, fixed: Source, moving: Source, transform: Transform) -> None:
        self._fixed, self._moving, self._transform = fixed, moving, transform
        self._grid = fixed.volume.grid

    def _both(self, part: Grid) -> tuple[Array, Array]:
        still = Transform(part, self._grid).apply(self._fixed.volume)
        warped = self._transform.apply(self._moving.volume, onto=part)
        return _grey(still, self._fixed.look["contrast_limits"]), _grey(warped, self._moving.look["contrast_limits"])

    def _picture(self, name: str, render: Callable[[Grid], Array], *channels: int, **look: object) -> Picture:
        data = OnDemand(self._grid, np.float32, render, channels)
        return Picture(
            "image", name, data, self._fixed.placement | {"contrast_limits": (0, 1), "rgb": bool(channels)} | look
        )

    def checkerboard(self) -> Picture:
        side = (self._grid.spacing * self._grid.shape).max() / _SQUARES

        def render(part: Grid) -> Array:
            index = np.rint(self._grid.to_index(part.to_physical(np.moveaxis(np.indices(part.shape), 0, -1))))
            return np.where((index * self._grid.spacing // side).sum(-1) % 2, *self._both(part))

        return self._picture("checkerboard", render, gamma=self._fixed.look["gamma"])

    def two_colours(self) -> Picture:
        def render(part: Grid) -> Array:
            still, warped = self._both(part)
            return np.stack([still, warped, still], -1)

        return self._picture("fixed (magenta) and warped (green)", render, 3, gamma=self._fixed.look["gamma"])

    def jacobian(self) -> Picture:
        def render(part: Grid) -> Array:
            volumes = Transform(part, self._transform.moving, self._transform.steps).jacobian().data
            return np.log2(np.maximum(volumes, 2**-10))

        look = {"colormap": "PiYG", "contrast_limits": (-2, 2), "opacity": 0.7}
        return self._picture("log₂ Jacobian", render, **look)


VIEWS = {
    "checkerboard": Comparison.checkerboard,
    "two colours": Comparison.two_colours,
    "Jacobian": Comparison.jacobian,
}
