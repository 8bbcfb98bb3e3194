"""NRRD, MetaImage and pictures, through SimpleITK. Its (x, y, z) order is the reverse of ours."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.recording import Recording
from ..model.volume import Segment, Volume, check_size

FLAT = "shapeprior_2d"  # a header field that marks a plane stored as a volume, for programs that are always 3D


def grid_of(header: sitk.Image | sitk.ImageFileReader, unit: str | None = "mm") -> Grid:
    """Of the first three axes at most; a fourth is time."""
    count = header.GetDimension()
    space = slice(min(count, 3) - 1, None, -1)
    linear = np.reshape(header.GetDirection(), (count, count)) * header.GetSpacing()
    return Grid(header.GetSize()[space], homogeneous(linear[space, space], header.GetOrigin()[space]), unit)


def to_itk(volume: Volume) -> sitk.Image:
    grid, data = volume.grid.in_unit("mm"), Recording([volume]).stacked()[0]
    image = sitk.GetImageFromArray(np.ascontiguousarray(data), isVector=volume.has_channels)
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetOrigin(grid.origin[::-1].tolist())
    image.SetDirection(grid.direction[::-1, ::-1].ravel().tolist())
    return image


def header_of(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def check_header(header: sitk.ImageFileReader, files: int = 1) -> None:
    """Refuse an image that is past the limits. ITK's copy and ours are both in memory for a moment."""
    size = sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()
    check_size((*header.GetSize(), files), header.GetNumberOfComponents(), 2 * size)


def _read(path: Path) -> sitk.Image:
    reader = header_of(path)
    if reader.GetDimension() > 4:
        raise InputError(
            f"{path} has {reader.GetDimension()} axes. Save it with at most three of space and one of time."
        )
    check_header(reader)
    return reader.Execute()


def _segments(image: sitk.Image) -> list[dict[int, Segment]]:
    """3D Slicer's names and colours, for each of the layers in which it keeps segments that overlap."""
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    layers: list[dict[int, Segment]] = [{} for _ in range(image.GetNumberOfComponentsPerPixel())]
    number = 0
    while f"{(key := f'Segment{number}')}_ID" in header:
        colour = tuple(map(float, header.get(f"{key}_Color", "0.5 0.5 0.5").split()))
        # Before there were layers, each segment had one to itself.
        layer, label = int(header.get(f"{key}_Layer", number % len(layers))), int(header.get(f"{key}_LabelValue", 1))
        layers[layer][label], number = Segment(header.get(f"{key}_Name", ""), colour), number + 1
    return layers if number else [{}]


def read_scan(path: Path) -> Recording:
    image = _read(path)
    data, grid = sitk.GetArrayFromImage(image), grid_of(image)
    if image.GetDimension() == 4:
        return Recording.of(data, grid, image.GetSpacing()[3])
    first, *more = _segments(image)
    volume = Volume(data, grid, first, tuple(more))
    return Recording([volume.as_plane() if image.HasMetaDataKey(FLAT) and grid.shape[0] == 1 else volume])


def read_picture(path: Path) -> Recording:
    image = _read(path)
    return Recording([Volume(sitk.GetArrayFromImage(image), Grid.regular(image.GetSize()[::-1]))])


def write_image(path: Path, image: sitk.Image, compress: bool) -> None:
    sitk.WriteImage(image, str(path), useCompression=compress, compressionLevel=1)


def write_scan(path: Path, recording: Recording) -> None:
    if len(recording.frames) == 1:
        image = to_itk(recording.first)
    else:
        image = sitk.JoinSeries([to_itk(frame.in_3d()) for frame in recording.frames], 0, recording.interval)
    # Labels shrink a hundredfold for little time; floats hardly shrink at all.
    write_image(path, image, recording.first.data.dtype.kind != "f")


def write_png(path: Path, recording: Recording) -> None:
    volume, data = recording.first, recording.stacked()
    if math.prod(data.shape[: -2 - volume.has_channels]) > 1 or not volume.grid.matches(Grid.regular(data.shape[1:3])):
        raise InputError("PNG holds only a 2D image with unit spacing at the origin. Use .nrrd or .nii.gz.")
    if volume.has_channels and data.shape[-1] > 4:
        raise InputError("PNG holds at most four channels. Use .nrrd or .tif.")
    if data.dtype.kind == "f" or data.min() < 0 or data.max() > 65535:
        raise InputError("PNG holds only whole numbers from 0 to 65535. Use .nrrd or .tif.")
    dtype = np.uint16 if data.dtype == np.uint16 or data.max() > 255 else np.uint8
    write_image(path, to_itk(replace(volume, data=data[0].astype(dtype))), True)
