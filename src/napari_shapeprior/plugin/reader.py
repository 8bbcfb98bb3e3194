"""Opening scans, segmentations and landmarks in napari with their geometry."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..io.files import case_name, ending_of, read_levels, read_points
from ..model.grid import Grid
from ..model.recording import Recording
from ..model.regions import looks_like_labels
from ..model.volume import Volume
from .layers import look_of_segments, placement_of

LayerData = tuple[Any, dict[str, Any], str]


def as_layers(volume: Volume, name: str, labels: bool, data: Any = None, framed: bool = False) -> list[LayerData]:
    """`data` stands in for the volume's own: all its frames, if `framed`, or a list of levels."""
    options, data = placement_of(volume.grid, framed) | {"name": name}, volume.data if data is None else data
    if volume.more_segments:
        return [as_layers(layer, f"{name} {number}", True)[0] for number, layer in enumerate(volume.split(), 1)]
    if labels and not volume.has_channels:
        whole = data if isinstance(data, list) or data.dtype.kind != "f" else data.astype(np.int32)
        return [(whole, options | look_of_segments(volume.segments), "labels")]
    if volume.has_channels and not (volume.data.shape[-1] in (3, 4) and volume.data.dtype == np.uint8):
        return [(data, options | {"channel_axis": volume.grid.ndim + framed}, "image")]
    return [(data, options | {"rgb": volume.has_channels}, "image")]


def _array(recording: Recording) -> Any:
    return np.stack([frame.data for frame in recording.frames]) if len(recording.frames) > 1 else recording.first.data


def _read(path: Path) -> list[LayerData]:
    if ending_of(path, [".mrk.json"]):
        points = read_points(path, like=Grid.regular((1, 1, 1), unit="mm"))
        return [(points, {"name": path.name[: -len(".mrk.json")], "units": ("mm",) * 3, "size": 3}, "points")]
    levels = read_levels(path)
    first, data = levels[0].first, [*map(_array, levels)]
    labels = looks_like_labels(first) or (
        path.parent.name == "labels" and path.is_dir() and first.data.dtype.kind in "iu"
    )
    return as_layers(
        first, case_name(path) or path.name, labels, data if data[1:] else data[0], len(levels[0].frames) > 1
    )


def _read_layers(paths: str | list[str]) -> list[LayerData]:
    return [layer for path in ([paths] if isinstance(paths, str) else paths) for layer in _read(Path(path))]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    """None for a folder that is not one image."""
    first = Path(path if isinstance(path, str) else path[0])
    return None if first.is_dir() and case_name(first) is None else _read_layers
