"""From napari's layers to volumes, and where results must sit to overlay them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import MILLIMETRES, Grid, homogeneous, is_empty, map_points
from ..model.transform import Transform
from ..model.volume import Segment, Volume

TRANSFORM_KEY = "shapeprior_transform"  # in the metadata of a registered layer
_LARGEST_LEVEL = 2**28  # voxels; a multiscale layer is read at its finest level that has no more
Position = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Source:
    """A layer's data as a volume. `placement` puts a new layer exactly on it, and `look` shows one alike."""

    name: str
    volume: Volume
    placement: dict[str, Any]
    look: dict[str, Any]
    level: int | None

    @property
    def note(self) -> str:
        return "" if self.level is None else f" Used level {self.level} of {self.name}."


@dataclass(frozen=True, eq=False)
class SeriesSource:
    """A layer's frames along its first axis; `current` is the one on display at `position`."""

    name: str
    frames: list[Volume]
    current: int
    position: Position
    placement: dict[str, Any]
    frame_placement: dict[str, Any]
    look: dict[str, Any]

    def frame_of(self, labels: Any) -> Volume:
        return read_labels(labels, self.position, self.frames[0].grid.ndim)


def transform_of(layer: Any) -> Transform | None:
    return layer.metadata.get(TRANSFORM_KEY)


def placement_of(grid: Grid, framed: bool = False) -> dict[str, Any]:
    """The options that put a new layer on a grid. A `framed` layer has one more axis first, which counts frames."""
    options: dict[str, Any] = {"units": ("pixel",) * framed + (grid.unit or "pixel",) * grid.ndim}
    if np.allclose(grid.direction, np.eye(grid.ndim), rtol=0, atol=1e-9):
        return options | {"scale": np.r_[[1] * framed, grid.spacing], "translate": np.r_[[0] * framed, grid.origin]}
    return options | {"affine": block_diag(np.eye(int(framed)), grid.affine)}


def _data_to_world(layer: Any, ndim: int) -> Array:
    """The whole map of the last `ndim` axes; `layer.scale` alone leaves out the rest of the layer's transforms."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    steps = np.array([layer.data_to_world(step) for step in np.eye(layer.ndim)]) - origin
    return homogeneous(steps.T[-ndim:, -ndim:], origin[-ndim:])


def to_physical(layer: Any, ndim: int) -> tuple[Array, str | None]:
    """The matrix from the last `ndim` data coordinates of any layer to physical ones, and their one unit."""
    if layer.ndim < ndim:
        raise InputError(f"The layer {layer.name} is {layer.ndim}D but the image is {ndim}D. Choose a {ndim}D layer.")
    matrix, units = _data_to_world(layer, ndim), layer.units[-ndim:]
    if not all(unit.is_compatible_with("mm") for unit in units):
        return matrix, None
    lengths = np.array([(1.0 * unit).to("mm").magnitude for unit in units])
    name = next((name for name, length in MILLIMETRES.items() if np.isclose(length, lengths[-1], atol=0)), "mm")
    return homogeneous(lengths / MILLIMETRES[name]) @ matrix, name


def _placement(layer: Any, ndim: int, factors: Array) -> dict[str, Any]:
    """For a layer on the last `ndim` axes whose voxels are `factors` times the size of this one's."""
    options: dict[str, Any] = {"units": layer.units[-ndim:], "axis_labels": layer.axis_labels[-ndim:]}
    if layer.ndim > ndim or (factors != 1).any():
        return options | {"affine": _data_to_world(layer, ndim) @ homogeneous(factors, (factors - 1) / 2)}
    options |= {name: np.array(getattr(layer, name)) for name in ("scale", "translate", "rotate", "shear")}
    return options | {"affine": np.array(layer.affine.affine_matrix)}


def placement_on(layer: Any) -> dict[str, Any]:
    """For a layer with the same data coordinates as this one."""
    return _placement(layer, layer.ndim, np.ones(layer.ndim))


def _look(layer: Any) -> dict[str, Any]:
    if not hasattr(layer, "rgb"):
        return {}
    return {
        "rgb": layer.rgb,
        "colormap": layer.colormap,
        "gamma": layer.gamma,
        "contrast_limits": tuple(layer.contrast_limits),
    }


def _level(layer: Any, ndim: int) -> tuple[int, Any, Array]:
    """The level to read, its data, and the size of its voxels in those of the finest level."""
    levels = list(layer.data) if layer.multiscale else [layer.data]
    shapes = np.array([data.shape[: layer.ndim] for data in levels], float)
    level = min(int((shapes[:, -ndim:].prod(1) > _LARGEST_LEVEL).sum()), len(levels) - 1)
    return level, levels[level], shapes[0] / shapes[level]


def frame_index(layer: Any, position: Position) -> tuple[int, ...]:
    """Of the frame at world `position`, along the axes before the last three."""
    _, data, factors = _level(layer, 3)
    return _frame_index(layer, position, data, factors, 3) if layer.ndim > 3 else ()


def whole_layout(layer: Any) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The shape and the placement of a new layer that covers every frame of this one."""
    _, data, factors = _level(layer, min(layer.ndim, 3))
    return data.shape[: layer.ndim], _placement(layer, layer.ndim, factors)


def _frame_index(layer: Any, position: Position, data: Any, factors: Array, ndim: int) -> tuple[int, ...]:
    index = (np.rint(layer.world_to_data(position)) // factors)[:-ndim]
    return tuple(np.clip(index, 0, np.array(data.shape[: len(index)]) - 1).astype(int).tolist())


def _volume(layer: Any, data: Any, factors: Array) -> Volume:
    matrix, unit = to_physical(layer, len(factors))
    return Volume(data, Grid(data.shape[: len(factors)], matrix @ homogeneous(factors, (factors - 1) / 2), unit))


def read_layer(layer: Any, position: Position, most_axes: int = 3) -> Source:
    """An Image or Labels layer. Axes before the last three are not space: the frame at world `position` is taken."""
    ndim = min(layer.ndim, most_axes)
    level, data, factors = _level(layer, ndim)
    if layer.ndim > ndim:
        data = data[_frame_index(layer, position, data, factors, ndim)]
    volume, placement = _volume(layer, data, factors[-ndim:]), _placement(layer, ndim, factors[-ndim:])
    return Source(layer.name, volume, placement, _look(layer), level if layer.multiscale else None)


def read_labels(layer: Any, position: Position, most_axes: int = 3) -> Volume:
    """With the names in the layer's features, and the colours that it shows, if it has its own."""
    volume, table, colours = read_layer(layer, position, most_axes).volume, layer.features, layer.colormap
    named = zip(table["index"], table["name"], strict=True) if {"index", "name"} <= set(table.columns) else ()
    names = {label: name for label, name in named if isinstance(name, str) and name}
    ids = {*names, *getattr(colours, "color_dict", ())} - {None, 0}
    segments = {int(n): Segment(str(names.get(n, n)), tuple(colours.map(n)[:3].tolist())) for n in ids}
    return Volume(volume.data, volume.grid, segments)


def look_of_segments(segments: Mapping[int, Segment]) -> dict[str, Any]:
    """The reverse: the options that give a Labels layer these names and colours."""
    if not segments:
        return {}
    colours = {None: (0.5, 0.5, 0.5), 0: (0, 0, 0, 0)} | {label: segment.colour for label, segment in segments.items()}
    return {"colormap": colours, "features": {"index": list(segments), "name": [s.name for s in segments.values()]}}


def read_series(layer: Any, position: Position) -> SeriesSource:
    if (ndim := layer.ndim - 1) not in (2, 3):
        raise InputError(f"The layer {layer.name} has {layer.ndim} axes. A series needs 3 or 4, with its frames first.")
    _, data, factors = _level(layer, ndim)
    frames = [_volume(layer, data[frame], factors[1:]) for frame in range(data.shape[0])]
    (current,) = _frame_index(layer, position, data, factors, ndim)
    placements = _placement(layer, layer.ndim, factors), _placement(layer, ndim, factors[1:])
    return SeriesSource(layer.name, frames, current, position, *placements, _look(layer))


def read_points(layer: Any, grid: Grid, coordinates: Array | None = None) -> Array:
    """A Points layer's points, or other `coordinates` of a layer, in the physical space of `grid`."""
    matrix = grid.convert(*to_physical(layer, grid.ndim))
    return map_points(matrix, (layer.data if coordinates is None else coordinates)[:, -grid.ndim :])


def read_box(layer: Any, grid: Grid) -> Volume:
    """The voxels of `grid` that a Shapes layer bounds.

    Selected shapes count if there are enough. Otherwise it is the last shape in 2D, and all of them in 3D, where it
    takes rectangles on two slices to give a depth.
    """
    if not len(layer.data):
        raise InputError(f"The layer {layer.name} is empty. Draw a rectangle around the structure in it.")
    chosen = [layer.data[number] for number in layer.selected_data]
    if len(chosen) < grid.ndim - 1:
        chosen = layer.data[-1:] if grid.ndim == 2 else layer.data
    region = grid.region_around(read_points(layer, grid, np.concatenate(chosen)))
    if is_empty(region):
        raise InputError(f"The box in {layer.name} lies outside the image. Draw it around the structure.")
    inside = grid.cropped(region)
    return Volume(np.broadcast_to(np.uint8(1), inside.shape), inside)
