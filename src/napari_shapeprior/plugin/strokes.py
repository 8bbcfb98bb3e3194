"""Clicks, scribbles, boxes and lassos on the canvas, whichever layer is selected."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from skimage.draw import polygon

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.volume import Volume

PAN, CLICK, BOX, LASSO = "Pan", "Click", "Box", "Lasso"
_LEFT, _RIGHT, _MIDDLE = 1, 2, 3
_STILL = 4  # pixels on the screen that a click may slip


@dataclass(frozen=True, eq=False)
class Stroke:
    """What one drag drew, as `points` in world coordinates. With the right button it is a scribble to exclude."""

    tool: str
    include: bool
    points: Array

    @property
    def encloses(self) -> bool:
        return self.tool in (BOX, LASSO)


def follow_drag(
    viewer: Any, event: Any, tool: str, moved: Callable[[Stroke], None], ended: Callable[[Stroke], None]
) -> Iterator[None]:
    """One of napari's drag callbacks. It leaves the mouse to a layer with a tool of its own, such as the brush."""
    active, camera = viewer.layers.selection.active, viewer.scene.camera
    if tool == PAN or viewer.dims.ndisplay != 2 or (active is not None and active.mode != "pan_zoom"):
        return
    points, pressed, button = [np.array(event.position)], np.array(event.pos), event.button
    shown, could_pan, camera.mouse_pan = list(viewer.dims.displayed), camera.mouse_pan, False
    panning = button == _MIDDLE or "Shift" in event.modifiers

    def stroke() -> Stroke:
        kind, path = tool if button == _LEFT and len(points) > 1 else CLICK, np.array(points)
        if kind == BOX:
            path = path[[0, 0, -1, -1]]
            path[[1, 3], shown[0]] = path[[2, 0], shown[0]]
        return Stroke(kind, button != _RIGHT, path)

    try:
        yield
        while event.type == "mouse_move":
            if panning:
                camera.center = np.add(camera.center[-2:], (points[0] - event.position)[shown]).tolist()
            elif len(points) > 1 or np.abs(event.pos - pressed).max() > _STILL:
                points.append(np.array(event.position))
                moved(stroke())
            yield
    finally:
        camera.mouse_pan = could_pan
    if not panning:
        ended(stroke())


def enclosed(index: Array, grid: Grid) -> Volume:
    """The voxels of `grid` within a polygon, given by its indices, that lies in one slice."""
    low, high = np.rint(index.min(0)).clip(0).astype(int), np.minimum(np.rint(index.max(0)) + 1, grid.shape).astype(int)
    plane = np.sort(np.argsort(np.ptp(index, axis=0))[-2:])
    if (high <= low).any() or (high - low)[plane].min() < 2:
        raise InputError("That encloses nothing of the image. Draw around the object.")
    mask = np.zeros((high - low)[plane], np.uint8)
    rows, columns = (index - low)[:, plane].T
    mask[polygon(rows, columns, mask.shape)] = 1
    mask = np.broadcast_to(np.expand_dims(mask, tuple(set(range(grid.ndim)) - set(plane))), high - low)
    return Volume(mask, grid.cropped(tuple(map(slice, low, high))))


def touched(index: Array, grid: Grid) -> Array:
    """The indices of the voxels of `grid` along a path, given by its indices."""
    along = np.r_[0, np.abs(np.diff(index, axis=0)).max(1, initial=0).cumsum()]
    steps = np.linspace(0, along[-1], min(int(along[-1]), 100_000) + 1)
    voxels = np.unique(np.floor(np.transpose([np.interp(steps, along, axis) for axis in index.T]) + 0.5), axis=0)
    if not len(voxels := voxels[((voxels >= 0) & (voxels < grid.shape)).all(1)]):
        raise InputError("That is outside the image. Click on it.")
    return voxels.astype(int)
