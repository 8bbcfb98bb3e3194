"""Where the structures of a prior with images lie in a new one, with or without the user's help."""

from ..kernels.jit import Array
from ..model.grid import Grid
from ..registration.features import Picture
from .atlas import Atlas
from .canvas import OVERVIEW_VOXELS, Canvas
from .dictionary import Dictionary
from .placement import Placement, surroundings, turned_in_box
from .pose import halfway
from .shapes import Shapes
from .template import Template, turns_of

_BEYOND_CHANCE = 1.15  # among so many more poses, one will match a little better anyway


def find(
    canvas: Canvas, shapes: Shapes, atlas: Atlas, placement: Placement | None
) -> tuple[Array, float, float | None]:
    """The pose of all structures together, and how like the examples the image is there.

    The last is the filter's relative response, if the pose was searched for by that filter and the atlas is tuned.
    """
    whole, template, box = shapes.whole, atlas.template, placement.box if placement else None
    if placement is None:
        image, start = canvas.overview().remembering(), None
    else:
        around = surroundings(canvas, whole, placement, 0.5)
        image, start = canvas.picture(around, around.within(OVERVIEW_VOXELS)).remembering(), placement.anchor
    pose, likeness = template.locate(image, start=start, whereabouts=shapes.whereabouts_in(canvas.grid))
    if (shapes.lie_any_way or atlas.is_poor(likeness)) and (placement is None or box is not None):
        turned = None if box is None else best_turn(template, image, whole, box)[1]
        other, better = template.locate(image, start=turned, widely=True)
        before, after = template.responses(image, (pose, other))
        if better > likeness and after > (1 if shapes.lie_any_way else _BEYOND_CHANCE) * before:
            start, pose, likeness = turned, other, better
    if start is not None and box is not None:
        # The box and the fit to the mean image err in different ways, so halfway between them is better than either.
        pose = halfway(pose, start)
    wanted = placement is None and atlas.is_tuned
    return pose, likeness, template.relative_response(image, pose) if wanted else None


def best_turn(template: Template, image: Picture, whole: Dictionary, box: Grid) -> tuple[Array, Array]:
    """The rotation with which the template, filling `box`, matches the image best; and that pose."""
    turns = turns_of(image.grid)
    poses = [turned_in_box(whole, box, turn) for turn in turns]
    best = template.responses(image, poses).argmax()
    return turns[best], poses[best]
