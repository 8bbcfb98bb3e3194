"""Plain, ImageJ and OME-TIFF, through tifffile."""

import math
from pathlib import Path

import numpy as np
import tifffile

from ..model.errors import InputError
from ..model.grid import MILLIMETRES, Grid
from ..model.recording import Recording, arranged
from ..model.volume import check_size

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


def read_tiff(path: Path) -> Recording:
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        # Of a plane and one more axis, that axis is depth, even if the file calls it time.
        space = [axis for axis in series.axes if axis not in "CS"]
        time = space[0] if len(space) == 4 else ""
        if len(space) > 4 or len(series.axes) > len(space) + 1:
            raise InputError(f"{path} has the axes {series.axes}. Save it with one of time and of channels at most.")
        axes = series.axes.replace("T" if time and "T" in space else time or "#", "#", 1)
        channels = [size for axis, size in zip(axes, series.shape, strict=True) if axis in "CS"]
        check_size((series.size // math.prod(channels),), math.prod(channels), series.dtype.itemsize)
        data, ndim = arranged(series.asarray(), axes, "#", "CS"), min(len(space), 3)
        spacing, unit = _calibration(file)
        interval = (file.imagej_metadata or {}).get("finterval", 1.0)
        return Recording.of(data, Grid.regular(data.shape[1 : 1 + ndim], spacing[-ndim:], unit=unit), interval)


def write_tiff(path: Path, recording: Recording) -> None:
    volume, grid, data = recording.first, recording.grid, recording.stacked()
    if not grid.matches(Grid.regular(grid.shape, grid.spacing)):
        raise InputError("TIFF holds the spacing, but not this image's origin or orientation. Use .nrrd or .nii.gz.")
    if data.dtype.str[1:] in ("i8", "u8"):  # OME has neither
        narrow = data.astype(f"{data.dtype.kind}4")
        if not np.array_equal(narrow, data):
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
        axes, data = "C" + axes, np.moveaxis(data, -1, 1)
    axes, data = ("T" + axes, data) if len(data) > 1 else (axes, data[0])
    photometric = "rgb" if is_rgb else "minisblack"
    tifffile.imwrite(path, data, ome=True, photometric=photometric, metadata=metadata | {"axes": axes})
