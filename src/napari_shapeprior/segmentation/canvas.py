"""The image as the solver sees it, and the way back."""

from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, Region, bounding_region, matrix_in_3d
from ..model.intensity import intensities
from ..model.layout import flattened, solver_grid, user_grid
from ..model.transform import Transform
from ..model.volume import Volume, as_labels


class Canvas:
    """`grid` is the image's flattened solver grid. Only the parts that are asked for are read."""

    def __init__(self, image: Volume) -> None:
        self.image, self._upright = image, solver_grid(image.grid, "image")
        self.grid = flattened(self._upright)
        to_image = np.linalg.solve(matrix_in_3d(image.grid.affine), self._upright.affine)
        self._axes = np.abs(to_image[:3, :3]).argmax(0)  # the image's axis for each of ours

    def _image_region(self, region: Region) -> Region:
        return tuple(region[axis] for axis in np.argsort(self._axes))[-self.image.grid.ndim :]

    def read(self, part: Grid) -> Array:
        """The intensities (channel, z, y, x) on a block of our voxels, with NaN past the image's edges."""
        low = np.rint(self.grid.to_index(part.origin)).astype(int)
        region = self.grid.region_around(part.corners)
        if any(side.stop <= side.start for side in region):
            raise InputError("The structure would lie outside the image. Place it on the image.")
        values, _, _ = intensities(self.image.cropped(self._image_region(region)), "image around the structure")
        widths = [
            (side.start - start, start + size - side.stop)
            for side, start, size in zip(region, low, part.shape, strict=True)
        ]
        return np.pad(values.reshape(-1, *self.grid.cropped(region).shape), [(0, 0), *widths], constant_values=np.nan)

    def marked(self, mask: Any, name: str) -> tuple[Array, Region]:
        """The bounding box, in our voxels, of where a mask on any grid is not zero, and the mask within it."""
        volume, home = as_labels(mask, name, self.image.grid), self.image.grid
        if not volume.data.any():
            raise InputError(f"The {name} is empty. Mark the structure in it.")
        volume = volume.cropped(bounding_region(volume.data)).in_unit(home.unit)
        region = home.region_around(volume.grid.corners)
        inside = np.zeros(0, bool)
        if all(side.stop > side.start for side in region):
            inside = Transform.placement(home.cropped(region), volume.grid).apply_labels(volume).data != 0
        if not inside.any():
            raise InputError(f"The {name} lies outside the image. Draw it around the structure.")
        tight = bounding_region(inside)
        sides = (
            slice(0, 1),
            *(slice(a.start + b.start, a.start + b.stop) for a, b in zip(region, tight, strict=True)),
        )[-3:]
        ours = tuple(sides[axis] for axis in self._axes)
        return inside[tight].reshape(self.grid.cropped(ours).shape), ours

    def volume(self, values: Array, grid: Grid) -> Volume:
        """Values (z, y, x) on one of the solver's grids, in the image's physical space."""
        affine = self._upright.affine @ np.linalg.solve(self.grid.affine, grid.affine)
        home = user_grid(Grid(grid.shape, affine, self.image.grid.unit), self.image.grid.ndim)
        return Volume(values.reshape(home.shape), home)
