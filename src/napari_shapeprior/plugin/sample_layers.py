"""The entries of File > Open Sample."""

import numpy as np

from ..model.grid import bounding_region
from ..samples import contrast_pair, grains, movie, occluded_structure
from .reader import LayerData


def _structure(ndim: int) -> list[LayerData]:
    sample = occluded_structure(ndim)
    *depth, rows, columns = bounding_region(sample.box)
    top, bottom, left, right = rows.start - 0.5, rows.stop - 0.5, columns.start - 0.5, columns.stop - 0.5
    rectangle = np.array([[top, left], [top, right], [bottom, right], [bottom, left]])
    rectangles = [np.c_[[z] * 4, rectangle] for side in depth for z in (side.start, side.stop - 1)] or [rectangle]
    box = {
        "name": "box",
        "shape_type": "rectangle",
        "face_color": "transparent",
        "edge_color": "yellow",
        "edge_width": 0.7,
    }
    examples: list[LayerData] = [
        (mask, {"name": f"example {number}", "visible": False}, "labels")
        for number, mask in enumerate(sample.examples, 1)
    ]
    return [*examples, (sample.image, {"name": "structure"}, "image"), (rectangles, box, "shapes")]


def structure_2d() -> list[LayerData]:
    return _structure(2)


def structure_3d() -> list[LayerData]:
    return _structure(3)


def many_grains() -> list[LayerData]:
    return [(grains().image, {"name": "grains"}, "image")]


def short_movie() -> list[LayerData]:
    return [(movie().image, {"name": "movie"}, "image")]


def pair() -> list[LayerData]:
    sample = contrast_pair()
    # The gamma makes the faint object visible beside the bright one.
    look = {"gamma": 0.4, "contrast_limits": (0.09, 0.9)}
    return [(sample.fixed, {"name": "fixed", **look}, "image"), (sample.moving, {"name": "moving", **look}, "image")]
