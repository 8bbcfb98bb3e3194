"""Carrying labels through slices and filling between them, as a worker's jobs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..annotation.editing import Edit
from ..annotation.frames import Slice
from ..model.errors import InputError
from .layers import frame_index, read_series, whole_layout
from .panel import Frame, Job
from .proposals import ROLE, outline_picture
from .workspace import Workspace, commit, slice_on_display


@dataclass(frozen=True, eq=False)
class SliceWork:
    """What has been found so far for a Labels `layer`, and the slice along its `axis` that was done last."""

    layer: Any
    axis: int
    index: int
    edits: tuple[Edit, ...] = field(repr=False)

    def write(self) -> None:
        """As one step of undo. Voxels that were painted meanwhile stay."""
        with self.layer.block_history():
            for edit in self.edits:
                free = getattr(self.layer.data, "vindex", self.layer.data)[edit.indices] == 0
                commit(self.layer, Edit(tuple(index[free] for index in edit.indices), edit.values[free]))


def slice_job(viewer: Any, space: Workspace, iterate: Callable[..., Iterator[Slice]], from_here: bool) -> Job:
    """Along the slider that was used last. `iterate` is a library function, which takes a `start` if `from_here`."""
    layer, (shape, placement) = space.labels_layer, whole_layout(space.image_layer)
    if layer.data.shape != shape or not space.labels().grid.matches(space.image.grid):
        raise InputError(f"The layer {layer.name} lies on another grid than the image. Choose none to get a new one.")
    if layer.ndim == 4 and viewer.dims.last_used == viewer.dims.ndim - 4:
        series = read_series(space.image_layer, space.position)
        image, frame, axis, start = series.frames, tuple[int, ...](), 0, series.current
    else:
        image, frame = space.image, frame_index(layer, space.position)  # type: ignore[assignment]
        axis, start = slice_on_display(viewer, space.image_layer, space.source)
    data, options = layer.data, {"axis": axis} | ({"start": start} if from_here else {})

    def job() -> Iterator[Frame]:
        labels, shown, edits = np.asarray(data[frame]), np.zeros(shape, np.uint8), list[Edit]()
        live, work = {ROLE: outline_picture(shown, placement)}, None
        for one in iterate(image, labels, **options):
            new = np.nonzero((one.labels != 0) & (labels[(slice(None),) * axis + (one.index,)] == 0))
            indices = np.broadcast_arrays(*frame, *new[:axis], one.index, *new[axis:])
            edits.append(Edit(tuple(indices), one.labels[new]))
            shown[tuple(indices)] = 1
            work = SliceWork(layer, len(frame) + axis, one.index, tuple(edits))
            yield Frame(one.progress, f"Slice {one.index}. Stop keeps what has been found.", live, outcome=work)
        done = f"Labelled {len(edits)} slices. Ctrl-Z in the Labels layer takes them back."
        yield Frame(1, done if edits else "The structure does not go on that way.", outcome=work)

    return job
