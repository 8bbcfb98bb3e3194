"""Carrying each kind of layer through a transform."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari import layers as kinds

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import map_points
from ..model.transform import Transform
from .layers import placement_of, read_layer, to_physical
from .live import Picture

_KEPT = {
    "points": ("features", "face_color", "border_color", "symbol", "opacity"),
    "shapes": ("features", "face_color", "edge_color", "opacity"),
    "surface": ("colormap", "contrast_limits", "shading", "opacity"),
    "labels": ("colormap", "features", "opacity"),
}
_PIECES = 16  # for each straight side, which bends


def _outline(vertices: Array, shape_type: str) -> Array:
    if shape_type == "ellipse":  # given by the corners of its box
        angles = np.linspace(0, 2 * np.pi, 4 * _PIECES, endpoint=False)[:, None]
        first, second = (vertices[1] - vertices[0]) / 2, (vertices[3] - vertices[0]) / 2
        return vertices.mean(0) + np.cos(angles) * first + np.sin(angles) * second
    if len(vertices) > _PIECES:
        return vertices
    ring = vertices if shape_type in ("line", "path") else np.r_[vertices, vertices[:1]]
    points = np.linspace(ring[:-1], ring[1:], _PIECES, endpoint=False, axis=1).reshape(-1, ring.shape[1])
    return np.r_[points, ring[-1:]] if shape_type in ("line", "path") else points


def carrier(layer: Any, position: tuple[float, ...]) -> Callable[[Transform], Picture]:
    """Read a layer now, and return a function that any thread can call to carry it."""
    kind = next(name for name in ("image", *_KEPT) if isinstance(layer, getattr(kinds, name.capitalize())))
    name, look = f"{layer.name} carried", {key: getattr(layer, key) for key in _KEPT.get(kind, ())}
    if kind in ("image", "labels"):
        source = read_layer(layer, position)

        def resample(transform: Transform) -> Picture:
            data = (transform.apply if kind == "image" else transform.apply_labels)(source.volume).data
            return Picture(kind, name, data, placement_of(transform.fixed) | source.look | look)

        return resample

    if not len(layer.data):
        raise InputError(f"The layer {layer.name} is empty. Choose one with something to carry.")
    data, ndim = layer.data, layer.ndim
    matrix, unit = to_physical(layer, min(ndim, 3))
    shape_types = list(layer.shape_type) if kind == "shapes" else []
    widths = np.array(layer.size if kind == "points" else layer.edge_width if kind == "shapes" else [])

    def move(transform: Transform) -> Picture:
        grid = transform.fixed
        if ndim != grid.ndim:
            raise InputError(f"The layer is {ndim}D but the transform is {grid.ndim}D. Choose a {grid.ndim}D layer.")
        entry = transform.moving.convert(matrix, unit)

        def carried(points: Array) -> Array:
            return grid.to_index(transform.apply_points(map_points(entry, points)))

        scaled = widths * np.linalg.norm(entry[:-1, -2]) / grid.spacing[-1]
        options = placement_of(grid) | look
        if kind == "points":
            return Picture(kind, name, carried(data), options | {"size": scaled})
        if kind == "surface":
            return Picture(kind, name, (carried(data[0]), *data[1:]), options)
        outlines = [carried(_outline(*shape)) for shape in zip(data, shape_types, strict=True)]
        for outline, vertices in zip(outlines, data, strict=True):
            # napari shows a shape only if it lies in one slice, so one that did is kept in the nearest.
            if ndim == 3 and np.ptp(vertices, axis=0).min() == 0:
                axis = np.ptp(outline, axis=0).argmin()
                outline[:, axis] = np.rint(outline[:, axis].mean())
        types = ["path" if shape_type in ("line", "path") else "polygon" for shape_type in shape_types]
        return Picture(kind, name, outlines, options | {"shape_type": types, "edge_width": scaled.tolist()})

    return move
