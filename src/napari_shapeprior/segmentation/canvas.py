"""The image as the solver sees it, and the way back."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.errors import BlankError, InputError
from ..model.grid import Grid, Region, bounding_region, is_empty, matrix_in_3d
from ..model.intensity import intensities, mended
from ..model.layout import carried, flattened, solver_grid, user_grid
from ..model.transform import Deformation, Transform, labels_on
from ..model.volume import Volume, as_labels
from ..registration.features import Picture
from ..registration.mapping import Mapping

OVERVIEW_VOXELS = 2_000_000
_WORTH_BINNING, _SLAB = 2**23, 2**19  # voxels


class Canvas:
    """`grid` is the image's flattened solver grid. Only the parts that are asked for are read."""

    def __init__(self, image: Volume, home: Grid | None = None) -> None:
        """`home` is the image's grid in the unit that results should have."""
        self.home = home or image.grid
        self.image, upright = image, solver_grid(image.grid, "image")
        self.grid = flattened(upright)
        to_image = np.linalg.solve(matrix_in_3d(image.grid.affine), upright.affine)
        self._axes = np.abs(to_image[:3, :3]).argmax(0)  # the image's axis for each of ours

    def _image_region(self, region: Region) -> Region:
        return tuple(region[axis] for axis in np.argsort(self._axes))[-self.image.grid.ndim :]

    def arranged(self, data: Array) -> Array:
        """An array on the image's grid, on ours."""
        return data.reshape(self.grid.shape)

    def points(self, index: Array) -> Array:
        """Our physical points for the image's indices (n, ndim)."""
        return self.grid.to_physical(np.pad(index, ((0, 0), (3 - index.shape[1], 0)))[:, self._axes])

    def overlaps(self, part: Grid, margin: ArrayLike = 0) -> bool:
        """Whether at least two of our voxels along each axis lie within `margin` voxels of any grid."""
        sizes = [side.stop - side.start for side in self.grid.region_around(part.corners, margin)]
        return bool(((np.array(sizes) > 1) | ~self.grid.spanned).all())

    def clipped(self, part: Grid, margin: ArrayLike = 0) -> Grid:
        """Our voxels within `margin` voxels of any grid."""
        region = self.grid.region_around(part.corners, margin)
        sides = zip(region, self.grid.spanned, strict=True)
        region = tuple(side if spans else slice(0, 1) for side, spans in sides)
        if not self.overlaps(part, margin):
            raise BlankError("The structure would lie outside the image. Place it on the image.")
        return self.grid.cropped(region)

    def read(self, part: Grid) -> Array:
        """The intensities (channel, z, y, x) on a block of our voxels, with NaN past the image's edges."""
        inner = self.clipped(part)
        low, before = (np.rint(grid.to_index(inner.origin)).astype(int) for grid in (self.grid, part))
        values = self._values(tuple(slice(start, start + size) for start, size in zip(low, inner.shape, strict=True)))
        widths = np.transpose([before, np.subtract(part.shape, inner.shape) - before])
        return np.pad(values, [(0, 0), *widths], constant_values=np.nan) if widths.any() else values

    def picture(self, part: Grid, coarse: Grid | None = None) -> Picture:
        """The same as a picture, on a `coarse` grid with the same extent if there is one."""
        steps = np.floor_divide(part.shape, (coarse or part).shape)
        if coarse is None or part.size < _WORTH_BINNING or steps.max() < 2:
            return Picture(self.read(part), part).resized(coarse or part)
        binned = self._binned(self.grid.region_around(self.clipped(part).corners), steps)
        binned = binned.resized(binned.grid.coarsened(coarse.finest))
        return Picture(carried(binned.values, binned.grid, coarse, np.nan), coarse)

    def _binned(self, region: Region, steps: Array) -> Picture:
        """Means over blocks of `steps` voxels. Slabs are read one at a time, so the whole is never in memory."""
        region = tuple(
            slice(0, 1) if not spans else side for side, spans in zip(region, self.grid.spanned, strict=True)
        )
        shape = np.maximum(self.grid.cropped(region).shape // steps, 1)
        axis = int(np.argmax(self.grid.spanned))
        rows, side = max(_SLAB // int(shape.prod() // shape[axis] * steps.prod()), 1), region[axis]
        stop = min(side.start + shape[axis] * steps[axis], side.stop)

        def slab(start: int) -> Array:
            sides = (*region[:axis], slice(start, min(start + rows * steps[axis], stop)), *region[axis + 1 :])
            own = self.grid.cropped(sides).shape
            values = self.image.cropped(self._image_region(sides)).channels().reshape(-1, *own)
            return skipping_nan(partial(resize, shape=tuple(np.maximum(own // steps, 1))), values)

        values = np.concatenate(run_each(slab, range(side.start, stop, rows * steps[axis])), 1 + axis)
        grid = self.grid.cropped((*region[:axis], slice(side.start, stop), *region[axis + 1 :])).resized(shape)
        return Picture(intensities(Volume.from_channels(values, grid), "image around the structure")[0], grid)

    def overview(self) -> Picture:
        """The whole image, skipping voxels if it is large."""
        steps = np.maximum(np.divide(self.grid.shape, self.grid.within(OVERVIEW_VOXELS).shape).astype(int), 1)
        region = tuple(slice(None, None, step) for step in steps.tolist())
        return Picture(self._values(region), self.grid.cropped(region))

    def _values(self, region: Region) -> Array:
        values, _, _ = intensities(self.image.cropped(self._image_region(region)), "image around the structure")
        return mended(values.reshape(-1, *self.grid.cropped(region).shape))

    def marked(self, mask: Any, name: str) -> tuple[Array, Region]:
        """The bounding box, in our voxels, of where a mask on any grid is not zero, and the mask within it."""
        volume, home = as_labels(mask, name, self.home), self.home
        if not volume.data.any():
            raise InputError(f"The {name} is empty. Mark the structure in it.")
        volume = volume.cropped(bounding_region(volume.data)).in_unit(home.unit)
        region = home.region_around(volume.grid.corners)
        inside = np.zeros(0, bool)
        if not is_empty(region):
            inside = labels_on(volume, home.cropped(region)).data != 0
        if not inside.any():
            raise InputError(f"The {name} lies outside the image. Draw it around the structure.")
        tight = bounding_region(inside)
        sides = (
            slice(0, 1),
            *(slice(a.start + b.start, a.start + b.stop) for a, b in zip(region, tight, strict=True)),
        )[-3:]
        ours = tuple(sides[axis] for axis in self._axes)
        return inside[tight].reshape(self.grid.cropped(ours).shape), ours

    def _outward(self, grid: Grid) -> Grid:
        """One of the solver's grids, in the image's physical space."""
        affine = solver_grid(self.home, "image").affine @ np.linalg.solve(self.grid.affine, grid.affine)
        return user_grid(Grid(grid.shape, affine, self.home.unit), self.home.ndim)

    def volume(self, values: Array, grid: Grid) -> Volume:
        outward = self._outward(grid)
        return Volume(values.reshape(outward.shape), outward)

    def deformation(self, mapping: Mapping) -> Transform:
        """A mapping's field, without its matrix."""
        if mapping.nodes is None or mapping.u is None:
            return Transform(self.home, self.home)
        return Transform(self.home, self.home, (Deformation(self._outward(mapping.nodes), mapping.u),))
