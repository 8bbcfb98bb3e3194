"""Plain, ImageJ and OME-TIFF, through tifffile."""

from pathlib import Path

import numpy as np
import tifffile

from ..model.errors import InputError
from ..model.grid import MILLIMETRES, Grid
from ..model.volume import Volume, check_size

_IMAGEJ_UNITS = {"micron": "µm", "microns": "µm", "um": "µm", "\\u00B5m": "µm", "μm": "µm"}


def _calibration(file: tifffile.TiffFile) -> tuple[list[float], str | None]:
    """The (z, y, x) spacing and its unit. A plain TIFF's resolution is for printing, so it does not count."""
    if file.ome_metadata:
        image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        units = [pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"]
        sizes = [float(pixels.get(f"PhysicalSize{axis}", 1)) for axis in "ZYX"]
        if "PhysicalSizeX" not in pixels or not MILLIMETRES.keys() >= set(units):
            return sizes, None
        return [
            size * MILLIMETRES[unit] / MILLIMETRES[units[2]] for size, unit in zip(sizes, units, strict=True)
        ], units[2]
    if file.imagej_metadata:
        x, y = file.pages.first.resolution
        unit = file.imagej_metadata.get("unit", "")
        unit = _IMAGEJ_UNITS.get(unit, unit)
        return [file.imagej_metadata.get("spacing", 1.0), 1 / y, 1 / x], unit if unit in MILLIMETRES else None
    return [1.0, 1.0, 1.0], None


def read_tiff(path: Path) -> Volume:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        channels = [number for number, axis in enumerate(series.axes) if axis in "CS"]
        shape = [size for number, size in enumerate(series.shape) if number not in channels]
        if len(shape) > 3 or len(channels) > 1:
            raise InputError(f"{path} has the axes {series.axes}. Save the frame that you want as a 2D or 3D image.")
        check_size(shape, series.shape[channels[0]] if channels else 1)
        spacing, unit = _calibration(file)
        channel_axis = channels[0] if channels else None
        return Volume.from_array(series.asarray(), spacing=spacing[-len(shape) :], unit=unit, channel_axis=channel_axis)


def write_tiff(path: Path, volume: Volume) -> None:
    grid, data = volume.grid, volume.loaded()
    if not grid.matches(Grid.regular(grid.shape, grid.spacing)):
        raise InputError("TIFF holds the spacing, but not this image's origin or orientation. Use .nrrd or .nii.gz.")
    if data.dtype.str[1:] in ("i8", "u8", "b1", "f2"):  # OME has none of these
        narrow = data.astype({"b": "u1", "f": "f4", "i": "i4", "u": "u4"}[data.dtype.kind])
        if not np.array_equal(narrow, data, equal_nan=True):
            raise InputError("TIFF holds whole numbers of at most 32 bits. Use .nrrd or .nii.gz.")
        data = narrow
    axes = "ZYX"[-grid.ndim :]
    metadata: dict[str, str | float] = {}
    if grid.unit or (grid.spacing != 1).any():
        for axis, size in zip(axes, grid.spacing.tolist(), strict=True):
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": grid.unit or "pixel"}
    is_rgb = volume.has_channels and data.shape[-1] == 3 and data.dtype == np.uint8
    if is_rgb:
        axes += "S"
    elif volume.has_channels:
        axes, data = "C" + axes, np.moveaxis(data, -1, 0)
    photometric = "rgb" if is_rgb else "minisblack"
    tifffile.imwrite(path, data, ome=True, photometric=photometric, metadata=metadata | {"axes": axes})
