"""The Study widget."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets
from magicgui.types import FileDialogMode
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QTreeWidgetItem

from ..model.errors import InputError
from ..model.volume import Volume
from . import keys, proposals
from .layers import look_of_segments, placement_of
from .loop_panel import LoopPanel
from .panel import Job, table
from .reader import as_layers
from .runner import Runner
from .shelf import shelf
from .strokes import CLICK, Stroke
from .study_jobs import Case, Desk, Listing
from .workspace import Workspace

_BY_NAME, _BY_DOUBT = "by name", "least confident first"


class StudyWidget(LoopPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.desk: Desk | None = None
        self.case: Case | None = None
        self._layers: list[Any] = []  # the image's, and then the labels
        self._shelved = shelf.prior
        self.images = widgets.FileEdit(
            mode=FileDialogMode.EXISTING_DIRECTORY,
            label="Images",
            tooltip="A folder of cases. Leave it empty to resume a study.",
        )
        self.results = widgets.FileEdit(
            mode=FileDialogMode.EXISTING_DIRECTORY,
            label="Results",
            tooltip="Where labels are saved, or a batch's output. By default, labels in the images' folder.",
        )
        self.order = widgets.ComboBox(label="Order", choices=[_BY_NAME, _BY_DOUBT], tooltip="The order to review in.")
        self.table = table(["Case", "State", "Confidence"], "Click a case to open it.")
        self.table.itemClicked.connect(lambda item: self.in_turn(partial(self.go_to, item.text(0))))
        self.open_button = self.queued("Open", "Start or resume the study in these folders.", self.open)
        self.previous_button = self.queued("Previous", "Open the case before. Edits are saved.", partial(self.step, -1))
        self.next_button = self.queued("Next", "Open the case after. Edits are saved.", partial(self.step, 1))
        self.accept_button.setText("Accept, next")
        self.accept_button.setToolTip(f"Save this case as done, and open the next that is not. Key: {keys.ACCEPT}.")
        self.run_button.setText("Run all")
        self.ahead = Runner(self)
        self.ahead.succeeded.connect(lambda frame: self.finished(frame.outcome))
        rows: list[list[Any]] = [
            [self.open_button],
            [self.table],
            list(self.tools.values()),
            [self.undo_button, self.discard_button],
        ]
        self.lay_out(
            [self.images, self.results, self.order, self.teaching],
            rows=[*rows, [self.previous_button, self.accept_button, self.next_button]],
        )
        self.order.changed.connect(self._list)
        for folder in self.images, self.results:
            folder.changed.connect(self.update_buttons)

    def subscriptions(self) -> list[tuple[Any, Any]]:
        return [
            *super().subscriptions(),
            (shelf.changed, self._on_new_prior),
            (self.viewer.layers.events.removing, self._on_removing),
        ]

    def inputs(self) -> list[Any]:
        return self._layers if all(layer in self.viewer.layers for layer in self._layers) else []

    def missing(self) -> str:
        if self.desk is None:
            return "Choose a folder of images, or the results of a batch, and press Open."
        if self.desk.prior is None or not self.desk.prior.has_images:
            return "Outline this case with the tools and accept it. The next ones are then proposed."
        return ""

    def update_buttons(self) -> None:
        super().update_buttons()
        self.open_button.setEnabled(Path() != self.images.value or Path() != self.results.value)
        self.accept_button.setEnabled(bool(self.inputs()))
        for button in self.previous_button, self.next_button:
            button.setEnabled(self.desk is not None)

    def open(self) -> None:
        images, results = (
            None if folder.value == Path() else Path(str(folder.value)) for folder in (self.images, self.results)
        )
        self._keep_edits()
        self.ahead.cancel()
        self.start(partial(Desk.open, images, results, shelf.prior))

    def job(self) -> Job:
        assert self.desk is not None
        self._keep_edits()
        self.ahead.cancel()
        return partial(self.desk.run_all, self.desk.current)

    def _names(self) -> list[str]:
        return [] if self.desk is None else self.desk.listing.names(self.order.value == _BY_DOUBT)

    def _after(self, step: int, open_only: bool = False) -> str | None:
        """The case that many steps on in the list, or with `open_only`, the next that is not accepted."""
        names, states = self._names(), self.desk.listing.states if self.desk else {}
        here = names.index(self.desk.current) if self.desk and self.desk.current in names else -1
        if open_only:
            return next(
                (name for name in names[here + 1 :] + names[: max(here, 0)] if states[name] != "accepted"), None
            )
        return names[here + step] if 0 <= here + step < len(names) else None

    def step(self, step: int) -> None:
        if (name := self._after(step)) is not None:
            self.go_to(name)

    def go_to(self, name: str) -> None:
        assert self.desk is not None
        self._keep_edits()
        self.start(partial(self.desk.load, name))

    def _labels(self) -> Volume:
        assert self.case is not None
        return Volume(np.array(self._layers[-1].data), self.case.image.grid, self.case.labels.segments)

    def _keep_edits(self) -> None:
        """Unfinished work is saved whenever the case is left."""
        if self.desk is not None and self.case is not None and self._layers:
            self.commit()
            self.case = self.desk.keep_edits(self.case, self._labels())

    def accept(self) -> None:
        if self.desk is not None and self.case is not None and self.inputs():
            self.commit()
            self.case = self.desk.accept(self.case, self._labels())
            self._list()
            teacher = self.teacher if self.teaching.value else None
            self.start(partial(self.desk.move_on, self.case, teacher, self._after(1, open_only=True)))

    def _on_removing(self, event: Any) -> None:
        if self.viewer.layers[event.index] in self._layers:
            self._leave_case()

    def _try_to_keep_edits(self) -> bool:
        try:
            self._keep_edits()
        except InputError as error:
            self.fail(str(error))
            return False
        return True

    def _leave_case(self) -> None:
        """Unless its edits cannot be saved."""
        if self._try_to_keep_edits():
            self._layers, self.case = [], None

    def hideEvent(self, event: QHideEvent | None) -> None:
        """Quitting removes no layer and closes no dock, but it does hide them."""
        if event is not None and not event.spontaneous() and self.inputs():
            self._try_to_keep_edits()
        super().hideEvent(event)

    def leave(self) -> None:
        self.stop()
        self.ahead.cancel()
        self._leave_case()
        super().leave()

    def workspace(self) -> Workspace:
        return Workspace.at(self.viewer, self._layers[0], self._layers[-1], False)

    def begin(self, space: Workspace, stroke: Stroke, prompt: dict[str, Any]) -> Job:
        labels, prior = space.labels(), self.desk.prior if self.desk else None
        if not stroke.encloses and labels.data.any():
            return partial(proposals.reopened, space, labels, None, prompt)
        if not stroke.include:
            raise InputError("There is nothing to correct yet. Outline the structure first.")
        prior = prior if proposals.fits(prior, space.image) else None
        return partial(
            proposals.one_structure, space, labels, prompt, int(self._layers[-1].selected_label), prior, labels
        )

    def _on_new_prior(self) -> None:
        """The study follows the Learn widget as long as the two have the same prior."""
        if self.desk is not None and self.desk.prior in (self._shelved, None) and shelf.prior is not None:
            self.desk.prior = shelf.prior
        self._shelved = shelf.prior
        self.update_buttons()

    def finished(self, outcome: Any) -> None:
        if isinstance(outcome, Case | Desk):
            old = self._layers
            self._leave_case()
            if self._layers:
                return
            for layer in old:
                if layer in self.viewer.layers:
                    self.viewer.layers.remove(layer)
            self.desk = outcome.desk if isinstance(outcome, Case) else outcome
            if isinstance(outcome, Case):
                self._show_case(outcome)
            self.ahead.start(partial(self.desk.work_ahead, self._after(1, open_only=True)))
        if self.desk is not None and shelf.prior is not self.desk.prior and self.desk.descends_from(shelf.prior):
            shelf.put(self.desk.prior)
        self._list()

    def _show_case(self, case: Case) -> None:
        self.case = case
        for data, options, _ in as_layers(case.image, case.name, labels=False):
            added = self.viewer.add_image(data, **options)
            self._layers += added if isinstance(added, list) else [added]
        options = placement_of(case.image.grid) | look_of_segments(case.labels.segments)
        self._layers.append(
            self.viewer.add_labels(case.labels.data.copy(), name=f"{case.name} labels", opacity=0.4, **options)
        )
        self.viewer.reset_view()
        if case.centre is not None:
            self.viewer.dims.set_point(
                range(self.viewer.dims.ndim - len(case.centre), self.viewer.dims.ndim), case.centre
            )
            self.tools[CLICK].setChecked(True)

    def _list(self) -> None:
        self.table.clear()
        listing, current = (self.desk.listing, self.desk.current) if self.desk else (Listing(), None)
        for name in self._names():
            confidence = listing.records[name].confidence
            item = QTreeWidgetItem([name, listing.states[name], "" if confidence is None else f"{confidence:.2f}"])
            self.table.addTopLevelItem(item)
            if name == current:
                self.table.setCurrentItem(item)
        self.update_buttons()
