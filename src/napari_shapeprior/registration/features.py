"""What the two images are compared on, at each level of a pyramid."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.contrast import edge_strength, normalise_locally
from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..model.grid import Grid, bounding_region
from .tune import T

DETAIL, SHADING, BRIGHTNESS, EDGES = range(4)


@dataclass(frozen=True, eq=False)
class Picture:
    """Intensities (channels, z, y, x) on a solver's grid."""

    values: Array = field(repr=False)
    grid: Grid

    def resized(self, grid: Grid) -> "Picture":
        if grid.shape == self.grid.shape:
            return self
        return Picture(skipping_nan(lambda part: resize(part, grid.shape), self.values), grid)

    def trimmed(self) -> "Picture":
        """Without the missing or perfectly flat border, which says nothing, but for a margin."""
        values = self.values
        region = bounding_region(~np.isnan(values[0])) if np.isnan(values[0].min()) else (slice(None),) * 3
        values, grid = values[:, *region], self.grid.cropped(region)
        content = (values != values[:, :1, :1, :1]).any(0)
        if content.any():
            region = bounding_region(content)
            region = bounding_region(content, [4 + T.margin * (side.stop - side.start) for side in region])
            values, grid = values[:, *region], grid.cropped(region)
        if (np.array(grid.shape) < np.minimum(self.grid.shape, 4)).any():
            return self
        return Picture(np.ascontiguousarray(values), grid)

    @cached_property
    def grey(self) -> Array:
        return self.values[0] if len(self.values) == 1 else self.values.mean(0)

    def feature(self, kind: int) -> Array:
        """A locally normalised image, which bias fields and intensity scales hardly change.

        Detail places things exactly, shading and brightness reach far, and edges survive a change of contrast.
        """
        source = edge_strength(self.values, self.grid.voxel) if kind == EDGES else self.grey
        window, quiet = ((T.ls, T.eps), (T.ws, T.epsw), (T.bs, T.epsw), (T.gs, T.eps))[kind]
        return normalise_locally(source, window / self.grid.voxel, quiet)
