"""What the two images are compared on, at each level of a pyramid."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..kernels.contrast import blur, edge_strength, map_tones, normalise_locally
from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..model.grid import Grid, bounding_region
from .tune import T

DETAIL, SHADING, BRIGHTNESS, EDGES = range(4)
_TONES = 96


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

    @property
    def _edges(self) -> Array:
        return edge_strength(self.values, self.grid.voxel)

    @property
    def _crisp(self) -> Array:
        """Sharpened, to undo the blur of the pyramid and of interpolation."""
        return np.float32(1 + T.sh) * self.grey - np.float32(T.sh) * blur(self.grey, 1 / self.grid.voxel)

    def _equalised(self, grey: Array) -> Array:
        """Spread the intensities at which there is structure, so that one strong edge does not drown the rest."""
        flat = grey.reshape(-1)
        some = slice(1, -1, flat.size // 20_000 | 1)
        values, slopes = flat[some], np.abs(flat[2:][:: some.step] - flat[:-2][:: some.step])
        known = ~np.isnan(values + slopes)
        counts, _ = np.histogram(values[known], _TONES, (-0.25, 1.25), weights=slopes[known] ** T.eqp + 1e-6)
        return map_tones(grey, np.r_[0, counts.cumsum()] / (counts.sum() + 1e-12), -0.25, 1.25)

    def feature(self, kind: int) -> Array:
        """A locally normalised image, which bias fields and intensity scales hardly change.

        Detail places things exactly, shading and brightness reach far, and edges survive a change of contrast.
        """
        source = self._edges if kind == EDGES else self.grey if kind == DETAIL else self._crisp
        if kind == SHADING:
            source = self._equalised(source)
        window, quiet = ((T.ls, T.eps), (T.ws, T.epsw), (T.bs, T.epsw), (T.gs, T.eps))[kind]
        return normalise_locally(source, window / self.grid.voxel, quiet)
