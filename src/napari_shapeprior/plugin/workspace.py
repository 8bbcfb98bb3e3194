"""Where annotation happens: one frame or slice of an image, and the user's Labels layer for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..annotation.editing import Edit
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Region
from ..model.volume import Volume
from .layers import Source, frame_index, read_labels, read_layer, read_points


def slice_on_display(viewer: Any, layer: Any, source: Source) -> tuple[int, int]:
    """Of the layer's last three axes, the one with a slider; and the index of `source` along it."""
    hidden = [axis - viewer.dims.ndim + 3 for axis in viewer.dims.not_displayed if axis >= viewer.dims.ndim - 3]
    if layer.ndim < 3 or len(hidden) != 1:
        raise InputError("No single slice is on display. Switch to the 2D view.")
    index = _index(layer, source, np.array([viewer.dims.point]))[0, (axis := hidden[0])]
    return axis, int(np.clip(np.floor(index + 0.5), 0, source.volume.grid.shape[axis] - 1))


def check_editable(layer: Any) -> None:
    if (
        layer.multiscale
        or hasattr(layer.data, "__dask_graph__")
        or not getattr(getattr(layer.data, "flags", None), "writeable", True)
    ):
        raise InputError(f"The layer {layer.name} cannot be edited. Choose another, or none to get a new one.")


def commit(layer: Any, edit: Edit) -> None:
    """Write into a Labels layer, as one step of its undo."""
    if not len(edit.values):
        return
    limits = np.iinfo(layer.data.dtype)
    if not limits.min <= int(edit.values.min()) <= int(edit.values.max()) <= limits.max:
        raise InputError(
            f"The layer {layer.name} holds ids up to {limits.max}, not {edit.values.max()}. "
            "Right-click it to convert it to a larger data type."
        )
    layer.visible = True  # a layer that has never been shown would wrap the ids to 8 bits
    layer.data_setitem(edit.indices, edit.values.astype(layer.data.dtype))


@dataclass(frozen=True, eq=False)
class Workspace:
    """`source` is the frame of `image_layer` at `position`, and `region` the part of it that is worked on."""

    image_layer: Any
    labels_layer: Any
    position: tuple[float, ...]
    source: Source
    region: Region

    @classmethod
    def at(cls, viewer: Any, image_layer: Any, labels_layer: Any, one_slice: bool) -> "Workspace":
        position = tuple(viewer.dims.point)
        source = read_layer(image_layer, position)
        if labels_layer.ndim < image_layer.ndim:
            raise InputError(
                f"The layer {labels_layer.name} has fewer axes than the image. Choose none to get a new one."
            )
        check_editable(labels_layer)
        region = [slice(0, size) for size in source.volume.grid.shape]
        if one_slice and image_layer.ndim > 2:
            axis, index = slice_on_display(viewer, image_layer, source)
            region[axis] = slice(index, index + 1)
        return cls(image_layer, labels_layer, position, source, tuple(region))

    @property
    def key(self) -> tuple[Any, ...]:
        """The same for the same voxels of the same layers."""
        sides = ((side.start, side.stop) for side in self.region)
        return (
            self.image_layer.unique_id,
            self.labels_layer.unique_id,
            frame_index(self.image_layer, self.position),
            *sides,
        )

    @property
    def name(self) -> str:
        shape = self.source.volume.grid.shape
        cut = [side.start for side, size in zip(self.region, shape, strict=True) if side.stop - side.start < size]
        return " ".join(map(str, (self.image_layer.name, *frame_index(self.image_layer, self.position), *cut)))

    @property
    def image(self) -> Volume:
        return self.source.volume.cropped(self.region)

    def labels(self) -> Volume:
        """As they are now, without a copy. They may lie on another grid than the image."""
        labels = read_labels(self.labels_layer, self.position, self.source.volume.grid.ndim)
        return labels.cropped(self.region) if labels.grid.matches(self.source.volume.grid) else labels

    def index(self, world: Array) -> Array:
        """World positions as indices of `image`."""
        return _index(self.image_layer, self.source, world) - [side.start for side in self.region]

    def points_of(self, layer: Any) -> Array:
        """The physical points of a Points layer that lie in this frame, and on this slice if it is one."""
        grid, frame = self.image.grid, frame_index(self.image_layer, self.position)
        points = read_points(layer, grid)
        index = np.floor(grid.to_index(points) + 0.5)
        here: Any = ((index >= 0) & (index < grid.shape)).all(1)
        if frame and layer.ndim > 3:
            here &= [frame_index(self.image_layer, layer.data_to_world(point)) == frame for point in layer.data]
        if not here.any():
            raise InputError(f"The layer {layer.name} has no point on this image. Add one in each object.")
        return points[here]

    def ids_at(self, voxels: Array) -> Array:
        """The labels at indices of `image`."""
        labels = self.labels()
        index = np.rint(labels.grid.in_unit(self.image.grid.unit).to_index(self.image.grid.to_physical(voxels))).astype(
            int
        )
        return np.array(
            [labels.data[tuple(at)] for at in index[((index >= 0) & (index < labels.grid.shape)).all(1)]], np.int64
        )

    def write(self, edit: Edit) -> None:
        """`edit` has indices of `labels`."""
        whole = read_labels(self.labels_layer, self.position, self.source.volume.grid.ndim).grid
        starts = np.rint(whole.to_index(self.labels().grid.origin)).astype(int)
        frame = [np.full(len(edit.values), index) for index in frame_index(self.labels_layer, self.position)]
        commit(self.labels_layer, Edit((*frame, *map(np.add, edit.indices, starts)), edit.values))


def _index(layer: Any, source: Source, world: Array) -> Array:
    own = np.array([layer.world_to_data(position) for position in world])
    return source.volume.grid.to_index(read_points(layer, source.volume.grid, own))
