"""OME-Zarr, read lazily and written chunk by chunk, through ngff-zarr."""

from pathlib import Path

import numpy as np

from ..model.errors import InputError
from ..model.grid import MILLIMETRES, Grid
from ..model.recording import Recording, arranged

try:
    import dask.array as da
    import ngff_zarr
except ImportError as error:
    raise InputError('OME-Zarr needs an extra. Install this package again with pip install ".[zarr]".') from error

_NAMES = {"m": "meter", "cm": "centimeter", "mm": "millimeter", "µm": "micrometer", "nm": "nanometer"}
_UNITS = {name: unit for unit, name in _NAMES.items()}
_CHUNK = {2: 512, 3: 64}


def read_levels(path: Path) -> list[Recording]:
    """From the finest to the coarsest."""
    return [_level(image) for image in ngff_zarr.from_ngff_zarr(str(path)).images]


def _level(image: ngff_zarr.NgffImage) -> Recording:
    space = [axis for axis in image.dims if axis not in "tc"]
    units = [_UNITS.get(str((image.axes_units or {}).get(axis))) for axis in space]
    unit = units[-1] if all(units) else None
    factors = np.array([MILLIMETRES[own] / MILLIMETRES[unit] if own and unit else 1 for own in units])
    spacing, origin = (factors * [values[axis] for axis in space] for values in (image.scale, image.translation))
    data = arranged(image.data, image.dims, "t", "c")
    return Recording.of(
        data, Grid.regular(data.shape[1 : 1 + len(space)], spacing, origin, unit), image.scale.get("t", 1)
    )


def write_zarr(path: Path, recording: Recording) -> None:
    grid, first = recording.grid, recording.first
    if not grid.matches(Grid.regular(grid.shape, grid.spacing, grid.origin)):
        raise InputError(
            "OME-Zarr holds the spacing and the origin, but not this image's orientation. Use .nrrd or .nii.gz."
        )
    space = list("zyx"[-grid.ndim :])
    data, dims = da.stack([da.asarray(frame.data, name=False) for frame in recording.frames]), ["t", *space]
    if first.has_channels:
        data, dims = da.moveaxis(data, -1, 1), ["t", "c", *space]
    if len(recording.frames) == 1:
        data, dims = data[0], dims[1:]
    data = data.astype(np.uint8 if data.dtype == bool else data.dtype.newbyteorder("="))
    scale = {axis: recording.interval for axis in dims if axis == "t"} | dict(
        zip(space, grid.spacing.tolist(), strict=True)
    )
    origin = dict(zip(space, grid.origin.tolist(), strict=True))
    units = dict.fromkeys(space, _NAMES[grid.unit]) if grid.unit else None
    image = ngff_zarr.NgffImage(data, dims, scale, origin, axes_units=units)
    chunks = {axis: _CHUNK[grid.ndim] if axis in space else 1 for axis in dims}
    ngff_zarr.to_ngff_zarr(str(path), ngff_zarr.to_multiscales(image, [], chunks=chunks, cache=False), version="0.4")
