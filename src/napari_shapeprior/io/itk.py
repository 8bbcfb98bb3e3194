"""NRRD, MetaImage, pictures and the writing of NIfTI, through SimpleITK. Its (x, y, z) order is the reverse of ours."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.volume import Volume, as_labels, check_size
from .segments import segment_header, segments_in


def grid_of(header: sitk.Image | sitk.ImageFileReader, unit: str | None = "mm") -> Grid:
    ndim = header.GetDimension()
    linear = np.reshape(header.GetDirection(), (ndim, ndim)) * header.GetSpacing()
    return Grid(header.GetSize()[::-1], homogeneous(linear[::-1, ::-1], header.GetOrigin()[::-1]), unit)


def to_itk(volume: Volume) -> sitk.Image:
    grid, data = volume.grid.in_unit("mm"), volume.loaded()
    dtype = {"b1": "u1", "f2": "f4"}.get(data.dtype.str[1:], data.dtype.str[1:])
    image = sitk.GetImageFromArray(np.ascontiguousarray(data, dtype), isVector=volume.has_channels)
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetOrigin(grid.origin[::-1].tolist())
    image.SetDirection(grid.direction[::-1, ::-1].ravel().tolist())
    return image


def _read(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetDimension() > 3:
        raise InputError(f"{path} has {reader.GetDimension()} axes. Save the frame that you want as a 2D or 3D image.")
    check_size(reader.GetSize(), reader.GetNumberOfComponents())
    return reader.Execute()


def read_scan(path: Path) -> Volume:
    image = _read(path)
    return Volume(sitk.GetArrayFromImage(image), grid_of(image), segments_in(image))


def read_picture(path: Path) -> Volume:
    image = _read(path)
    return Volume(sitk.GetArrayFromImage(image), Grid.regular(image.GetSize()[::-1]))


def write_scan(path: Path, volume: Volume) -> None:
    # Labels shrink a hundredfold for little time; floats hardly shrink at all.
    sitk.WriteImage(to_itk(volume), str(path), useCompression=volume.data.dtype.kind != "f", compressionLevel=1)


def write_segmentation(path: Path, volume: Volume) -> None:
    labels = as_labels(volume, "image for a .seg.nrrd file")
    image = to_itk(labels)
    for key, value in segment_header(labels).items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


def write_png(path: Path, volume: Volume) -> None:
    data = volume.loaded()
    if volume.grid.ndim != 2 or not volume.grid.matches(Grid.regular(volume.grid.shape)):
        raise InputError("PNG holds only a 2D image with unit spacing at the origin. Use .nrrd or .nii.gz.")
    if volume.has_channels and data.shape[-1] > 4:
        raise InputError("PNG holds at most four channels. Use .nrrd or .tif.")
    if data.dtype.kind == "f" or data.min() < 0 or data.max() > 65535:
        raise InputError("PNG holds only whole numbers from 0 to 65535. Use .nrrd or .tif.")
    dtype = np.uint16 if data.dtype.str[1:] == "u2" or data.max() > 255 else np.uint8
    sitk.WriteImage(to_itk(Volume(data.astype(dtype), volume.grid)), str(path))
