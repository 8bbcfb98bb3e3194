"""Opening scans in napari with their geometry."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..io.files import case_name, read
from ..model.volume import Volume
from .layers import look_of_segments, placement_of

LayerData = tuple[Any, dict[str, Any], str]


def _looks_like_labels(volume: Volume) -> bool:
    """Whole numbers, some of them zero, that mostly repeat from one voxel to the next."""
    data = volume.data
    if volume.has_channels or data.dtype.kind not in "iu" or data.min() != 0:
        return False
    marked = data[..., 1:] != 0
    return bool(np.count_nonzero(marked & (data[..., 1:] == data[..., :-1])) > 0.7 * np.count_nonzero(marked))


def as_layer(volume: Volume, name: str) -> LayerData:
    grid = volume.grid
    options = placement_of(grid) | {"name": name}
    if (volume.segments and not volume.has_channels) or _looks_like_labels(volume):
        return volume.data, options | look_of_segments(volume.segments), "labels"
    if volume.has_channels and not (volume.data.shape[-1] in (3, 4) and volume.data.dtype == np.uint8):
        return volume.data, options | {"channel_axis": grid.ndim}, "image"
    return volume.data, options | {"rgb": volume.has_channels}, "image"


def _read_layers(paths: str | list[str]) -> list[LayerData]:
    files = map(Path, [paths] if isinstance(paths, str) else paths)
    return [as_layer(read(file), case_name(file) or file.name) for file in files]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]]:
    return _read_layers
