"""An outline that waits for the user's verdict, and the workers' jobs that make and change one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..annotation.editing import Edit, edit_for, labels_for, reopen
from ..annotation.freehand import iter_outline
from ..annotation.instances import iter_segment_instances
from ..model.grid import Grid
from ..model.regions import label_regions
from ..model.transform import Transform
from ..model.volume import Volume
from ..segmentation.api import iter_segment
from ..segmentation.correction import correct
from ..segmentation.prior import Prior, learn
from ..segmentation.result import Segmentation, SegmentationStep
from . import keys
from .layers import Source
from .live import Picture
from .on_demand import OnDemand
from .panel import Frame
from .workspace import Workspace

ROLE = "proposal"
_LOOK = {"contour": 1, "opacity": 1, "editable": False}
_BRIGHT = [(1, 1, 0), (0, 1, 1), (1, 0.3, 1), (0.3, 1, 0.3), (1, 0.6, 0)]
_MOST_ALIKE = 24  # objects to learn from; more would only be slower


@dataclass(frozen=True, eq=False)
class Proposal:
    """`found` in a workspace. Accepting adds `offset` to its ids.

    `reopened` is what it began as, if that was in the labels already, and `alike` the shapes for further objects.
    """

    space: Workspace
    found: Segmentation
    offset: int = 0
    reopened: Segmentation | None = None
    alike: Prior | None = None

    def edit(self) -> Edit:
        edit = edit_for(self.space.labels(), self.found, reopened=self.reopened)
        return replace(edit, values=edit.values.astype(np.int64) + self.offset) if self.offset else edit

    def taken(self, labels: Volume) -> float:
        """The share of it that other objects in `labels` have already."""
        edit = edit_for(Volume(np.broadcast_to(np.uint8(0), labels.grid.shape), labels.grid), self.found)
        ids = np.asarray(getattr(labels.data, "vindex", labels.data)[edit.indices])
        return float(np.mean((ids != 0) & (ids != edit.values.astype(np.int64) + self.offset))) if len(ids) else 0.0

    def frame(self) -> Frame:
        ids = [label + self.offset for label in self.found.outlines]
        what = f"Id {ids[0]}" if len(ids) == 1 else f"{len(ids)} objects"
        advice = (
            f"Left-click to {'add one' if self.alike else 'include'}, right-click to exclude, {keys.ACCEPT} to accept."
        )
        doubt = f" Do not trust this: {self.found.problem}" if self.found.problem else ""
        labels, source = self.found.labels, self.space.source
        render = partial(
            lambda move, part: move.apply_labels(labels, onto=part),
            Transform.placement(source.volume.grid, labels.grid),
        )
        return Frame(1, f"{what}. {advice}{doubt}{source.note}", {ROLE: _picture(source, render)}, outcome=self)


def outline_picture(data: Any, placement: dict[str, Any]) -> Picture:
    return Picture("labels", ROLE, data, placement | {"colormap": [(0, 0, 0), *_BRIGHT]}, _LOOK)


def _picture(source: Source, render: Callable[[Grid], Volume]) -> Picture:
    def colours(part: Grid) -> Any:
        ids = render(part).data
        return np.where(ids == 0, 0, (ids - 1) % len(_BRIGHT) + 1)

    return outline_picture(OnDemand(source.volume.grid, np.uint8, colours), source.placement)


def _stream(
    space: Workspace, labels: Volume, steps: Iterator[SegmentationStep], finish: Callable[[Segmentation], Proposal]
) -> Iterator[Frame]:
    for step in steps:
        if isinstance(step, Segmentation):
            frame, taken = (proposal := finish(step)).frame(), proposal.taken(labels)
            note = f" {taken:.0%} of it is labelled already, and that part will be left as it is."
            yield replace(frame, status=frame.status + note * (taken > 0.1))
        else:
            yield Frame(step.progress, "Outlining.", {ROLE: _picture(space.source, step.labels_on)})


def _used_ids(labels: Volume) -> set[int]:
    return set(label_regions(labels.loaded()))


def fits(prior: Prior | None, image: Volume) -> bool:
    """Whether the prior's examples are of the image's kind."""
    channels = image.data.shape[image.grid.ndim :] or (1,)
    return (
        prior is not None
        and prior.ndim == image.grid.spanned.sum()
        and all(picture.values.shape[:1] == channels for picture in prior.shapes.pictures[:1])
    )


def one_structure(
    space: Workspace, labels: Volume, prompt: dict[str, Any], wanted: int, prior: Prior | None, all_labels: Volume
) -> Iterator[Frame]:
    """It gets the id `wanted` if that is free here, and the prior's shape for its id if there is one."""
    if wanted < 1 or wanted in _used_ids(labels):
        wanted = max(_used_ids(all_labels) | {0}) + 1
    if prior is not None and wanted in prior.ids:
        options = {"start" if key == "lasso" else key: value for key, value in prompt.items()}
        yield from _stream(
            space, labels, iter_segment(space.image, prior.only(wanted), **options), partial(Proposal, space)
        )
    else:
        steps = iter_outline(space.image, **prompt)
        yield from _stream(space, labels, steps, partial(Proposal, space, offset=wanted - 1))


def all_structures(space: Workspace, labels: Volume, prior: Prior) -> Iterator[Frame]:
    return _stream(space, labels, iter_segment(space.image, prior), partial(Proposal, space))


def shapes_among(space: Workspace, labels: Volume) -> Prior | None:
    """The objects that the user has outlined so far, as examples."""
    own = labels_for(space.image, labels)
    if not (ids := sorted(_used_ids(own))):
        return None
    return learn([Volume(own.data * (own.data <= ids[:_MOST_ALIKE][-1]), own.grid)], instances=True)


def many_alike(
    space: Workspace, shapes: Prior, seeds: Any, all_labels: Volume, earlier: Proposal | None
) -> Iterator[Frame]:
    taken = max(_used_ids(all_labels) | {0})
    steps = iter_segment_instances(space.image, shapes, seeds, earlier=earlier.found if earlier else None)

    def proposal(found: Segmentation) -> Proposal:
        """Rough labels keep their ids if those are free."""
        return Proposal(space, found, max(taken + 1 - min(found.outlines), 0), alike=shapes)

    yield from _stream(space, all_labels, steps, proposal)


def reopened(space: Workspace, labels: Volume, ids: list[int] | None, marks: dict[str, Any]) -> Iterator[Frame]:
    found = reopen(space.image, labels, ids=ids)
    yield Proposal(space, correct(found, **marks), reopened=found).frame()


def corrected(proposal: Proposal, marks: dict[str, Any]) -> Iterator[Frame]:
    yield replace(proposal, found=correct(proposal.found, **marks)).frame()
