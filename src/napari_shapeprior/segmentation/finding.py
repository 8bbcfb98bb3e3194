"""Where the structures of a prior with images lie in a new one, with or without the user's help."""

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid
from ..registration.features import Picture
from .atlas import Atlas
from .canvas import OVERVIEW_VOXELS, Canvas
from .dictionary import Dictionary
from .placement import Placement, surroundings, turned_in_box
from .shapes import Shapes
from .template import Template, turns_of

# The structures may lie another way round if the likeness falls by either share: of the usual, or of what that lacks.
_DOUBTFUL = 0.15, 0.9
_BEYOND_CHANCE = 1.15  # among so many more poses, one will match a little better anyway


def find(canvas: Canvas, shapes: Shapes, atlas: Atlas, placement: Placement | None) -> tuple[Array, float]:
    """The pose of all structures together, and how like the examples the image is there."""
    whole, template, box = shapes.whole, atlas.template, placement.box if placement else None
    if placement is None:
        image, start = canvas.overview(), None
    else:
        around = surroundings(canvas, whole, placement, 0.5)
        image, start = canvas.picture(around, around.within(OVERVIEW_VOXELS)).remembering(), placement.anchor
    pose, likeness = template.locate(image, start=start)
    usual = atlas.likeness[0]
    doubtful = shapes.lie_any_way or usual - likeness > min(_DOUBTFUL[0] * usual, _DOUBTFUL[1] * (1 - usual))
    if doubtful and (placement is None or box is not None):
        turned = None if box is None else turned_in_box(whole, box, best_turn(template, image, whole, box))
        other, better = template.locate(image, start=turned, widely=True)
        margin = 1 if shapes.lie_any_way else _BEYOND_CHANCE
        if better > likeness and template.match(image, other) > margin * template.match(image, pose):
            start, pose, likeness = turned, other, better
    if start is not None and box is not None:
        # The box and the fit to the mean image err in different ways, so halfway between them is better than either.
        pose = np.linalg.inv((np.linalg.inv(pose) + np.linalg.inv(start)) / 2)
    return pose, likeness


def best_turn(template: Template, image: Picture, whole: Dictionary, box: Grid) -> Array:
    """The rotation with which the template, filling `box`, matches the image best."""
    return max(turns_of(image.grid), key=lambda turn: template.match(image, turned_in_box(whole, box, turn)))
