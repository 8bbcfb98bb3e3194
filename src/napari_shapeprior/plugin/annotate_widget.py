"""The Annotate widget."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from magicgui import widgets
from napari import layers as kinds

from ..annotation.carrying import iter_carry
from ..annotation.filling import iter_fill_between
from ..model.errors import InputError
from ..model.volume import Volume, check_size
from ..segmentation.prior import Prior
from . import proposals
from .layers import read_box, read_labels, whole_layout
from .loop_panel import LoopPanel
from .panel import Frame, Job, is_a
from .runner import Runner
from .shelf import shelf
from .slice_jobs import SliceWork, slice_job
from .strokes import Stroke
from .teaching import wants_tuning, while_tuning
from .workspace import Workspace

STRUCTURE, ALIKE = "one structure at a time", "many alike, a click each"


@dataclass(frozen=True, eq=False)
class _Taught:
    before: Prior | None
    after: Prior | None


class AnnotateWidget(LoopPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        choose = self.layer_chooser
        self.image = choose("Image", "The image to annotate.", is_a(kinds.Image))
        self.labels = choose(
            "Labels", "Where accepted outlines go. With none, a new layer is made.", is_a(kinds.Labels)
        )
        self.kind = widgets.ComboBox(
            label="Outline",
            choices=[STRUCTURE, ALIKE],
            tooltip="A structure gets the Labels layer's selected id. Many alike learn from the objects in it.",
        )
        self.seeds = choose(
            "Seeds",
            "For Run: a box in Shapes, Points in the objects, or rough Labels. With none, Run uses the prior.",
            is_a(kinds.Shapes | kinds.Points | kinds.Labels),
        )
        self.one_slice = widgets.CheckBox(text="This slice only", tooltip="For a movie, or to label every few slices.")
        self.guided = widgets.CheckBox(
            text="Use the learned prior", value=True, tooltip="Untick it to outline from the image alone."
        )
        carry = "Carry this slice's labels to {} slices, until each structure ends."
        self.slice_buttons = [
            self.queued("◀ Carry", carry.format("earlier"), partial(self.carry, -1)),
            self.queued("Fill between", "Fill the slices between labelled ones, following the image.", self.fill),
            self.queued("Carry ▶", carry.format("later"), partial(self.carry, 1)),
        ]
        self._slices: SliceWork | None = None
        self._known: list[Any] = []
        self.tuner = Runner(self)
        self.tuner.succeeded.connect(self._shelve)
        controls = [self.image, self.labels, self.kind, self.seeds, self.one_slice, self.guided, self.teaching]
        verdict = self.accept_button, self.undo_button, self.discard_button
        self.lay_out(controls, rows=[list(self.tools.values()), verdict, self.slice_buttons])
        self.kind.changed.connect(self.update_buttons)
        self.guided.changed.connect(self.update_buttons)
        self.image.changed.connect(self._match_labels)

    def subscriptions(self) -> list[tuple[Any, Any]]:
        return [*super().subscriptions(), (shelf.changed, self.update_buttons)]

    def inputs(self) -> list[Any]:
        return [] if self.image.value is None else super().inputs()

    def preselect(self) -> None:
        """An image that has just been opened is the next to annotate, unless the last is unfinished."""
        layers = [layer for layer in (*self.image.choices, *self.labels.choices) if layer is not None]
        fresh, self._known = [layer for layer in layers if layer not in self._known], layers
        if self.proposal is not None or self.runner.running:
            return
        images = [layer for layer in fresh if isinstance(layer, kinds.Image)]
        if images or self.image.value is None:
            self.image.value = (images or self.image.choices)[-1]
        if self.labels.value is None and fresh:
            self._match_labels()

    def _match_labels(self) -> None:
        """The first visible Labels layer that lies on the image, above it and below the next image."""
        image, match = self.image.value, None
        for layer in [] if image is None else list(self.viewer.layers)[self.viewer.layers.index(image) + 1 :]:
            if layer in self.image.choices:
                break
            if (
                match is None
                and layer in self.labels.choices
                and layer.visible
                and layer.data.shape == whole_layout(image)[0]
            ):
                match = layer
        self.labels.value = match

    def _prior(self, image: Volume) -> Prior | None:
        return shelf.prior if self.guided.value and proposals.fits(shelf.prior, image) else None

    def missing(self) -> str:
        if self.image.value is None:
            return "Open an image."
        unaided = (
            self.kind.value == STRUCTURE and self.guided.value and shelf.prior is not None and shelf.prior.has_images
        )
        return (
            ""
            if unaided or self.seeds.value is not None
            else "Draw on the image with a tool, or choose seeds to Run from."
        )

    def update_buttons(self) -> None:
        super().update_buttons()
        sliced = self.image.value is not None and self.image.value.ndim > 2
        self.one_slice.visible, self.guided.visible = sliced, shelf.prior is not None
        self.teaching.visible = self.kind.value == STRUCTURE
        for button in self.slice_buttons:
            button.setVisible(sliced)

    def workspace(self, one_slice: bool | None = None) -> Workspace:
        if (image := self.image.value) is None:
            raise InputError("Open an image.")
        if self.labels.value is None:
            shape, placement = whole_layout(image)
            check_size(shape, 1)
            dtype = np.uint16 if shelf.prior is None else np.result_type(np.uint16, shelf.prior.dtype)
            self.labels.value = self.viewer.add_labels(
                np.zeros(shape, dtype), name=f"{image.name} labels", opacity=0.45, **placement
            )
        return Workspace.at(
            self.viewer, image, self.labels.value, self.one_slice.value if one_slice is None else one_slice
        )

    def corrects(self, stroke: Stroke) -> bool:
        adds = (
            self.proposal is not None and self.proposal.alike is not None and stroke.include and len(stroke.points) == 1
        )
        return super().corrects(stroke) and not adds

    def begin(self, space: Workspace, stroke: Stroke, prompt: dict[str, Any]) -> Job:
        if not stroke.encloses and self.proposal is None:
            under = space.ids_at(space.image.grid.to_index(*prompt.values()))
            if under.any():
                return partial(proposals.reopened, space, space.labels(), [int(under[under != 0][0])], prompt)
            if not stroke.include:
                raise InputError("There is nothing to correct there. Right-click on an object, or outline one first.")
        alike = self.kind.value == ALIKE and not stroke.encloses and len(stroke.points) == 1
        return self._propose(space, prompt, prompt["include"] if alike else None)

    def job(self) -> Job:
        space, layer = self.workspace(), self.seeds.value
        if layer is None:
            if (prior := self._prior(space.image)) is None:
                raise InputError(
                    "The prior's examples are of another kind. Check This slice only, or draw with a tool."
                )
            return partial(proposals.all_structures, space, space.labels(), prior)
        if layer == space.labels_layer:
            raise InputError(
                f"{layer.name} is both the seeds and where the results go. Choose none as Labels to get a new layer."
            )
        grid, alike = space.image.grid, self.kind.value == ALIKE
        if isinstance(layer, kinds.Shapes):
            return self._propose(space, {"box": read_box(layer, grid)}, None)
        if isinstance(layer, kinds.Labels):
            rough = read_labels(layer, space.position)
            return self._propose(space, {"lasso": rough}, rough if alike else None)
        points = space.points_of(layer)
        return self._propose(space, {"include": points}, points if alike else None)

    def _propose(self, space: Workspace, prompt: dict[str, Any], seeds: Any) -> Job:
        """One structure from the `prompt`, or with `seeds`, an object at each."""
        labels, everywhere = space.labels(), read_labels(space.labels_layer, space.position)
        prior, earlier = self._prior(space.image), self.proposal if self.proposal and self.proposal.alike else None
        if seeds is None:
            wanted = int(space.labels_layer.selected_label)
            own = prior if self.kind.value == STRUCTURE else None
            return partial(proposals.one_structure, space, labels, prompt, wanted, own, everywhere)

        def job() -> Iterator[Frame]:
            if (shapes := (earlier and earlier.alike) or proposals.shapes_among(space, labels) or prior) is None:
                raise InputError(
                    "There is no example yet. Outline a few objects with a box or a lasso, and accept each."
                )
            yield from proposals.many_alike(space, shapes, seeds, everywhere, earlier)

        return job

    def accept(self) -> None:
        if (proposal := self.commit()) is not None and self.teaching.value and self.kind.value == STRUCTURE:
            self.tuner.cancel()  # or its prior could take the place of the one that this case is added to
            space, before, said = proposal.space, shelf.prior, self.status.text()
            lesson = partial(self.teacher.teach, before, space.key, space.name, space.image, space.labels())

            def job() -> Iterator[Frame]:
                after, sentence = lesson()
                yield Frame(1, f"{said} {sentence}", outcome=_Taught(before, after))

            self.start(job)

    def carry(self, direction: int) -> None:
        self.commit()
        self.start(slice_job(self.viewer, self.workspace(False), partial(iter_carry, direction=direction), True))

    def fill(self) -> None:
        self.commit()
        self.start(slice_job(self.viewer, self.workspace(False), iter_fill_between, False))

    def draw(self, frame: Frame) -> None:
        super().draw(frame)
        if isinstance(work := frame.outcome, SliceWork):
            self._slices, dims = work, self.viewer.dims
            position = np.array(work.layer.world_to_data(dims.point))
            position[work.axis] = work.index
            dims.set_point(dims.ndim - work.layer.ndim + work.axis, work.layer.data_to_world(position)[work.axis])

    def _shelve(self, taught: _Taught) -> None:
        """The prior is tuned in the background, while the user goes on with the one that there is."""
        if shelf.prior is taught.before:
            shelf.put(taught.after)
            if (prior := taught.after) is not None and wants_tuning(prior):
                self.tuner.start(lambda: (_Taught(prior, latest) for latest in while_tuning(prior)))

    def leave(self) -> None:
        self.tuner.cancel()
        super().leave()

    def finished(self, outcome: Any) -> None:
        if isinstance(outcome, _Taught):
            self._shelve(outcome)
        work, self._slices = self._slices, None
        if work is not None and work.layer in self.viewer.layers:
            work.write()
            self.live.retire()

    def abandon(self, status: str) -> None:
        self.finished(None)
        super().abandon(status)
