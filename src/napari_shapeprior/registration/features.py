"""What the two images are compared on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..kernels.contrast import blur, edge_strength, map_tones, normalise_locally
from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..kernels.sampling import sampling_step
from ..model.grid import Grid, bounding_region

Result = TypeVar("Result")

_MARGIN = 0.12  # of the content's size, kept when a flat border is trimmed
_TONES, _TONE_RANGE = 96, (-0.25, 1.25)


class Feature(Enum):
    """Locally normalised images, which bias fields and intensity scales hardly change."""

    DETAIL = auto()  # places things exactly
    SHADING = auto()  # tells tissues apart
    BRIGHTNESS = auto()  # reaches far, and moves flat regions
    EDGES = auto()  # survive a change of contrast
    OUTLINES = auto()  # the strong edges alone

    @property
    def of_edges(self) -> bool:
        return self in (Feature.EDGES, Feature.OUTLINES)


# The window's deviation in voxels, and the share of the mean variance below which a region counts as flat.
_WINDOWS = {
    Feature.DETAIL: (1.15, 0.06),
    Feature.SHADING: (12.0, 0.02),
    Feature.BRIGHTNESS: (200.0, 0.02),
    Feature.EDGES: (1.5, 0.06),
    Feature.OUTLINES: (10.0, 0.06),
}


@dataclass(frozen=True, eq=False)
class Picture:
    """Intensities (channels, z, y, x), from about 0 to 1, on a solver's grid."""

    values: Array = field(repr=False)
    grid: Grid
    least_known: float = 0.5  # the share of a coarser voxel that must be known, for it to have a value
    _memory: dict[object, Any] | None = field(default=None, repr=False)

    def remembering(self) -> "Picture":
        """One that keeps its levels and features, for when many images are registered to it."""
        return replace(self, _memory={})

    def _recall(self, key: object, compute: Callable[[], Result]) -> Result:
        if self._memory is None:
            return compute()
        return self._memory[key] if key in self._memory else self._memory.setdefault(key, compute())

    def resized(self, grid: Grid) -> "Picture":
        if grid.shape == self.grid.shape:
            return self

        def shrunk() -> "Picture":
            values = skipping_nan(partial(resize, shape=grid.shape), self.values, self.least_known)
            return replace(self, values=values, grid=grid, _memory=None if self._memory is None else {})

        return self._recall(grid.shape, shrunk)

    def trimmed(self) -> "Picture":
        """Without a missing or perfectly flat border, which says nothing, but for a margin."""
        values = self.values
        region = bounding_region(~np.isnan(values[0])) if np.isnan(values[0].min()) else (slice(None),) * 3
        values, grid = values[:, *region], self.grid.cropped(region)
        corner, faces = values[:, :1, :1, :1], (values[:, [0, -1]], values[:, :, [0, -1]], values[..., [0, -1]])
        # Most images have content on every face, and then need not be searched.
        filled = all((face != corner).any(tuple({0, 1, 2, 3} - {axis})).all() for axis, face in enumerate(faces, 1))
        if not filled and (content := (values != corner).any(0)).any():
            region = bounding_region(content)
            sizes = np.array([side.stop - side.start for side in region])
            margins = (4 + _MARGIN * sizes).astype(int)
            region = tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(region, margins, strict=True))
            values, grid = values[:, *region], grid.cropped(region)
        if (np.array(grid.shape) < np.minimum(self.grid.shape, 4)).any():
            return self
        return Picture(np.ascontiguousarray(values), grid)

    @cached_property
    def grey(self) -> Array:
        return self.values[0] if len(self.values) == 1 else self.values.mean(0)

    def feature(self, kind: Feature) -> Array:
        return self._recall(kind, partial(self._feature, kind))

    def _feature(self, kind: Feature) -> Array:
        if kind.of_edges:
            source = edge_strength(self.values, self.grid.voxel)
        elif kind is Feature.DETAIL:
            source = self.grey
        else:
            # Sharpened, to undo the blur of the pyramid and of interpolation.
            source = self.grey - blur(self.grey, 1 / self.grid.voxel)
            source *= np.float32(0.8)
            source += self.grey
        window, quiet = _WINDOWS[kind]
        return normalise_locally(
            _equalised(source) if kind is Feature.SHADING else source, window / self.grid.voxel, quiet
        )


def _equalised(grey: Array) -> Array:
    """Spread the common intensities, so that one strong edge does not drown the rest. Flat voxels hardly count."""
    flat = grey.reshape(-1)
    stride = sampling_step(flat.size, 20_000)
    values, slopes = flat[1:-1:stride], np.abs(flat[2::stride] - flat[:-2:stride])
    known = ~np.isnan(values + slopes)
    tones = ((values[known] - _TONE_RANGE[0]) * (_TONES / np.ptp(_TONE_RANGE))).clip(0, _TONES - 1).astype(int)
    counts = np.bincount(tones, slopes[known] ** 0.1 + 1e-6, _TONES)
    return map_tones(grey, np.r_[0, counts.cumsum()] / (counts.sum() + 1e-12), *_TONE_RANGE)
