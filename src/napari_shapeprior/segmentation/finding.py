"""Where the structures of a prior with images lie in a new one, with or without the user's help."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid, homogeneous
from ..registration.features import Picture
from .atlas import Atlas
from .canvas import OVERVIEW_VOXELS, Canvas
from .cues import Cue
from .dictionary import Dictionary
from .placement import Placement, bounds, pose_filling, surroundings
from .pose import halfway
from .seeding import room_around
from .shapes import Shapes
from .template import Template, turns_of
from .whereabouts import Whereabouts

# Times the response, for a pose to replace another. Among more poses, one will match a little better anyway.
_RESIZED, _TURNED, _UNBOXED, _MOVED = 1.25, 1.15, 1.1, 1.6
_MIRRORED = {True: 1.15, False: 1.6}  # by whether the atlas is tuned; few examples match their mirror image by chance
_WORTH_MIRRORING = 1.1  # the same, before the mirrored pose is fitted
_OTHER_ZOOM = 1.25
_OVERHANG, _LEAST_SIDE, _SMALLER = 0.05, 0.45, 0.9  # of a loose box's sides
_MOST_OVERHANG = 0.4  # of a box that is off
_HELD = 0.2  # the most that a pose may miss a cue by

Found = tuple[Array, float]  # a pose, and how like the examples the image is there


@dataclass(frozen=True, eq=False)
class _Search:
    """In the whole image, or around where the user placed the structures, maybe with a `box`."""

    canvas: Canvas
    shapes: Shapes
    template: Template
    image: Picture
    box: Grid | None

    def from_start(self, start: Array) -> Found:
        pose, likeness = self.template.locate(self.image, start=start)
        if self.box is None:
            return pose, likeness
        # The box and the fit to the mean image err in different ways, so halfway between them is usually better.
        fitted, mixed = self.template.responses(self.image, poses := (pose, halfway(pose, start)))
        return poses[bool(fitted <= _UNBOXED * mixed)], likeness

    def anywhere(self, zoom: float = 1) -> Found:
        """At every shift, and about the examples' sizes once the image is enlarged by `zoom`."""
        image, whole, view = self.image, self.canvas.grid, homogeneous(np.where(self.image.grid.spanned, zoom, 1))
        if zoom != 1:
            whole, zoomed = (replace(grid, affine=view @ grid.affine) for grid in (whole, image.grid))
            image = Picture(image.values, zoomed)
        whereabouts = None if self.box else self.shapes.whereabouts_in(whole)
        pose, likeness = self.template.locate(image, whereabouts=whereabouts)
        return pose @ view, likeness

    def or_turned(self, ours: Found, margin: float) -> Found:
        """Among so many poses, some small or outlying look-alike matches well, so size and place count too."""
        if self.box is not None:
            rival = self.from_start(best_turn(self.template, self.image, self.shapes.whole, self.box)[1])
            return self.better(ours, rival, margin)
        whereabouts = self.shapes.whereabouts_in(self.canvas.grid)
        rival = self.template.locate(self.image, widely=True, whereabouts=whereabouts)
        # Ours may be at another scale on purpose, so that is never held against it.
        return self.better(ours, rival, margin, max(self._less_likely(ours, rival, whereabouts), 0))

    def _less_likely(self, ours: Found, rival: Found, whereabouts: Whereabouts | None = None) -> float:
        return self.template.unlikeliness(rival[0], whereabouts) - self.template.unlikeliness(ours[0], whereabouts)

    def or_resized(self, ours: Found, zoom: float = 1) -> Found:
        """A close box places the structures better than a search does, so that only mends one that is loose or off."""
        rival = self.anywhere(zoom)
        return self.better(ours, rival, _RESIZED if self.box is None else self._margin(self.box, rival[0]))

    def _margin(self, box: Grid, pose: Array) -> float:
        """Least if what is in view at a pose lies in the box and is smaller. One in a mere corner of it never wins."""
        grid = self.canvas.grid
        ends = grid.to_index(bounds(self.shapes.whole, Placement(pose), grid).corners)
        seen = box.to_index(grid.to_physical(ends.clip(0, np.subtract(grid.shape, 1))))
        shares = ((seen + 0.5) / box.shape - 0.5)[:, box.spanned]
        overhang, sides = np.abs(shares).max() - 0.5, np.ptp(shares, axis=0)
        if overhang > _MOST_OVERHANG or sides.min() <= _LEAST_SIDE:
            return np.inf
        return _RESIZED if overhang < _OVERHANG and sides.prod() < _SMALLER ** len(sides) else _MOVED

    def or_searched(self, ours: Found, cue: Cue) -> Found:
        """The search's pose, if it has found the structure at the `cue` and not one beside it."""
        rival = self.template.locate(self.image)
        held = cue.misfits(self.shapes.whole, rival[0][None]).item() < _HELD
        return self.better(ours, rival, 1, self._less_likely(ours, rival)) if held else ours

    def or_mirrored(self, ours: Found, margin: float) -> Found:
        """Only where it lies: a search for the mirror image would find the same organ on the other side of the body."""
        poses = [homogeneous(1 - 2 * axis) @ ours[0] for axis in np.eye(3)[self.image.grid.spanned]]
        plain, *mirrored = self.template.responses(self.image, [ours[0], *poses])
        if max(mirrored) <= _WORTH_MIRRORING * plain:
            return ours
        return self.better(ours, self.from_start(poses[np.argmax(mirrored)]), margin)

    def better(self, ours: Found, rival: Found, margin: float, cost: float = 0) -> Found:
        if rival[1] <= ours[1] or margin == np.inf:
            return ours
        before, after = self.template.responses(self.image, (ours[0], rival[0]))
        return rival if after - cost > margin * before else ours


def _zoom(shapes: Shapes, grid: Grid) -> float:
    """From an image's extent to the examples'. One with no spacing may show the same in another number of pixels."""
    extents = [np.ptp(one.view, axis=0)[grid.spanned] for one in shapes.examples if one.view is not None]
    return float(np.exp(np.log(extents / np.ptp(grid.corners, axis=0)[grid.spanned]).mean())) if extents else 1


def find(
    canvas: Canvas, shapes: Shapes, atlas: Atlas, placement: Placement | None
) -> tuple[Array, float, float | None]:
    """The pose of all structures together, and how like the examples the image is there.

    The last is the filter's relative response, if the pose was searched for by that filter and the atlas is tuned.
    """
    if placement is None:
        search = _Search(canvas, shapes, atlas.template, canvas.overview().remembering(), None)
        found = search.anywhere()
    else:
        around = (
            surroundings(canvas, shapes.whole, placement, 0.5)
            if placement.cue is None
            else room_around(canvas, shapes.whole, placement.cue.middle, placement.anchor)
        )
        image = canvas.picture(around, around.within(OVERVIEW_VOXELS)).remembering()
        search = _Search(canvas, shapes, atlas.template, image, placement.box)
        found = search.from_start(placement.anchor)
        if placement.box is None:
            return *(found if placement.cue is None else search.or_searched(found, placement.cue)), None
        found = search.or_resized(found)
    if atlas.is_poor(found[1]) and not 1 / _OTHER_ZOOM < (zoom := _zoom(shapes, canvas.grid)) < _OTHER_ZOOM:
        found = search.or_resized(found, zoom)
    if found[1] < atlas.likeness[0]:
        found = search.or_mirrored(found, _MIRRORED[atlas.is_tuned])
    if shapes.lie_any_way or atlas.is_poor(found[1]):
        found = search.or_turned(found, 1 if shapes.lie_any_way else _TURNED)
    wanted = placement is None and atlas.is_tuned
    return *found, atlas.template.relative_response(search.image, found[0]) if wanted else None


def best_turn(template: Template, image: Picture, whole: Dictionary, box: Grid) -> tuple[Array, Array]:
    """The rotation with which the template, filling `box`, matches the image best; and that pose."""
    turns = turns_of(image.grid)
    poses = [pose_filling(whole, box, turn) for turn in turns]
    best = template.responses(image, poses).argmax()
    return turns[best], poses[best]
