"""An array with its place in physical space."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.jit import Array, as_float32
from .errors import InputError
from .grid import Grid, Region, matrix_in_3d
from .memory import check_memory

MOST_VOXELS = 2**30  # the kernels index with 32 bits
MOST_CHANNELS = 64


def check_size(shape: Sequence[int], channels: int, bytes_each: int = 0) -> None:
    """Refuse an image that is past the limits, or that will not fit in memory, before it is loaded."""
    if (voxels := math.prod(shape)) > MOST_VOXELS:
        raise InputError(
            f"The image has {voxels:,} voxels and the limit is {MOST_VOXELS:,}. Crop it, or use a coarser level."
        )
    if not 0 < channels <= MOST_CHANNELS:
        raise InputError(f"The image has {channels} channels. Pick from 1 to {MOST_CHANNELS} of them.")
    check_memory(voxels * channels * bytes_each, "Loading the image")


@dataclass(frozen=True)
class Segment:
    """What an id of a label image stands for. `colour` is red, green and blue, from 0 to 1."""

    name: str
    colour: tuple[float, ...]


def default_colour(label: int) -> tuple[float, ...]:
    """Neighbouring ids get hues that are far apart."""
    return colorsys.hsv_to_rgb(0.618 * (label - 1) % 1, 0.6, 0.9)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 2D or 3D image. `data` has the grid's shape, and then one more axis if it has channels.

    `data` may be lazy (dask, zarr): only what a job needs is read. `segments` describes a label image's ids.
    Segments that overlap lie in separate channels; `more_segments` then describes those after the first.
    """

    data: Any = field(repr=False)
    grid: Grid
    segments: Mapping[int, Segment] = field(default_factory=dict, repr=False)
    more_segments: tuple[Mapping[int, Segment], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        shape = tuple(self.data.shape)
        if shape[: self.grid.ndim] != self.grid.shape or len(shape) > self.grid.ndim + 1:
            raise InputError(f"The data has shape {shape} but its grid has {self.grid.shape}. Make them agree.")
        if np.dtype(self.data.dtype).kind not in "biuf":
            raise InputError(f"The image holds {self.data.dtype} values. Convert it to real numbers.")

    @classmethod
    def from_array(
        cls,
        data: Any,
        *,
        spacing: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        unit: str | None = None,
        channel_axis: int | None = None,
    ) -> Self:
        """Place an array. All its axes are space except `channel_axis`; `spacing` and `origin` are in array order."""
        if not hasattr(data, "shape"):
            data = np.asarray(data)
        if channel_axis is None:
            return cls(data, Grid.regular(data.shape, spacing, origin, unit))
        if not -data.ndim <= channel_axis < data.ndim:
            raise InputError(f"channel_axis is {channel_axis}, but the array has {data.ndim} axes. Name one of them.")
        if channel_axis % data.ndim != data.ndim - 1:
            data = np.moveaxis(data, channel_axis, -1)
        return cls(data, Grid.regular(data.shape[:-1], spacing, origin, unit))

    @classmethod
    def from_channels(cls, channels: Array, grid: Grid) -> Self:
        """The reverse of `channels`; a single channel loses its axis."""
        channels = channels.reshape(-1, *grid.shape)
        return cls(channels[0] if len(channels) == 1 else np.moveaxis(channels, 0, -1), grid)

    @property
    def has_channels(self) -> bool:
        return len(self.data.shape) > self.grid.ndim

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.data, dtype, copy=copy)

    def cropped(self, region: Region) -> Self:
        return replace(self, data=self.data[region], grid=self.grid.cropped(region))

    def in_unit(self, unit: str | None) -> Self:
        return replace(self, grid=self.grid.in_unit(unit))

    def in_3d(self) -> Self:
        """A 2D image as a volume one voxel thick."""
        grid = Grid(self.grid.shape_3d, matrix_in_3d(self.grid.affine), self.grid.unit)
        return self if self.grid.ndim == 3 else replace(self, data=self.data[None], grid=grid)

    def as_plane(self) -> Self:
        """The reverse."""
        return replace(
            self, data=self.data[0], grid=Grid(self.grid.shape[1:], self.grid.affine[1:, 1:], self.grid.unit)
        )

    def split(self) -> "list[Volume]":
        """Overlapping segments as label images, within each of which none overlap. Any other image is alone."""
        if not self.more_segments:
            return [self]
        return [Volume(self.data[..., n], self.grid, own) for n, own in enumerate((self.segments, *self.more_segments))]

    def loaded(self) -> Array:
        """The data in memory, refused beforehand if it is past the limits."""
        size = 0 if isinstance(self.data, np.ndarray) else np.dtype(self.data.dtype).itemsize
        check_size(self.grid.shape, self.data.shape[-1] if self.has_channels else 1, size)
        return np.asarray(self.data)

    def channels(self) -> Array:
        """The data as kernels take it: float32 (channel, z, y, x). It may share memory, so do not write to it."""
        data = self.loaded().reshape(*self.grid.shape_3d, -1)
        return as_float32(np.moveaxis(data, -1, 0))


def as_volume(image: Any, name: str, channel_axis: int | None = None) -> Volume:
    """Take a Volume as it is, and a bare array as one with unit spacing."""
    if isinstance(image, Volume):
        return image
    if not hasattr(image, "shape") and not isinstance(image, list | tuple):
        raise InputError(f"The {name} is a {type(image).__name__}. Pass a Volume or an array; `read` opens files.")
    return Volume.from_array(image, channel_axis=channel_axis)


def as_labels(labels: Any, name: str, home: Grid | None = None) -> Volume:
    """A Volume of whole numbers, in memory. A bare array must have the shape of `home`, if given, and lies on it."""
    volume = as_volume(labels, name)
    if home is not None and not isinstance(labels, Volume):
        if volume.grid.shape != home.shape:
            raise InputError(
                f"The {name} has shape {volume.grid.shape} but its image has {home.shape}. "
                "Make them agree, or pass a Volume that says where it lies."
            )
        volume = Volume(volume.data, home)
    if home is not None and home.ndim == 2 and volume.grid.shape[:-2] == (1,):  # as 3D Slicer saves a plane
        volume = volume.as_plane()
    if volume.more_segments:
        raise InputError(
            f"The {name} has segments that overlap, and one voxel cannot hold two ids. "
            "Keep only segments that do not overlap, or in Python pick one of `.split()`."
        )
    if home is not None and volume.grid.ndim != home.ndim:
        raise InputError(f"The {name} is {volume.grid.ndim}D but its image is {home.ndim}D. Make them agree.")
    data = volume.loaded()
    if volume.has_channels:
        # Masks saved as pictures often repeat one grey value in each colour.
        if (data[..., :3] != data[..., :1]).any():
            raise InputError(f"The {name} has several channels. Give one whole number for each voxel.")
        data = data[..., 0]
    if data.dtype.kind == "f":
        if not np.isfinite(data).all() or (data != np.rint(data)).any():
            raise InputError(f"The {name} holds values that are not whole numbers. Threshold it, or pass labels.")
        data = data.astype(np.result_type(*(np.min_scalar_type(int(end)) for end in (data.min(), data.max()))))
    return Volume(data.astype(data.dtype.newbyteorder("="), copy=False), volume.grid, volume.segments)
