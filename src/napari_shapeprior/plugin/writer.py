"""Saving a layer with its geometry."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from ..annotation.measures import Surface
from ..io.files import write
from ..model.errors import InputError
from ..model.grid import Grid, map_points
from ..model.recording import Recording
from .layers import read_labels, read_layer, read_points, read_series, to_physical
from .reader import LayerData


def _item(data: Any, options: dict[str, Any], kind: str) -> Any:
    if options.get("multiscale"):
        data, options = data[0], options | {"multiscale": False}
    layer = Layer.create(data, options, kind)
    if layer.ndim > 3 + (kind in ("image", "labels")):
        raise InputError(
            f"The layer {layer.name} has {layer.ndim} axes, which is too many for this file. Split it first."
        )
    if kind == "points":
        return read_points(layer, Grid.regular((1,) * layer.ndim, unit="mm"))
    if kind == "surface":
        matrix, unit = to_physical(layer, 3)
        vertices, faces = map_points(matrix, layer.vertices), layer.faces
        outwards = np.linalg.det(vertices[faces] - vertices.mean(0)).sum() > 0
        return Surface(vertices, faces if outwards else faces[:, ::-1], np.ones(len(vertices), int), unit)
    if layer.ndim == 4:
        return Recording(read_series(layer, (0,) * 4).frames)
    return read_labels(layer, ()) if kind == "labels" else read_layer(layer, ()).volume


def write_layers(path: str, layers: list[LayerData]) -> list[str]:
    if len(layers) != 1:
        raise InputError("That kind of file holds one layer. Select one, and save again.")
    write(Path(path), _item(*layers[0]))
    return [path]
