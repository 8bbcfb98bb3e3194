"""What the widgets share: a form, Run and Stop, progress, and the life cycle of a run."""

import html
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from magicgui import widgets
from napari.utils.notifications import show_error
from qtpy.QtCore import QCoreApplication, QEvent, Qt
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from ..model.errors import InputError
from ..model.transform import Transform
from . import collector, keys
from .live import LiveLayers, Picture, is_live
from .runner import Runner
from .warm_up import warm_up


@dataclass(frozen=True, eq=False)
class Frame:
    """One moment of a run, prepared in the worker: the live layers by role, and at the end the results."""

    progress: float
    status: str
    live: dict[str, Picture] = field(default_factory=dict)
    results: Sequence[Picture] = ()
    outcome: Any = None
    transform: Transform | None = None


Job = Callable[[], Iterator[Frame]]


def is_a(kind: Any) -> Callable[[Any], bool]:
    return lambda layer: isinstance(layer, kind)


def table(headings: list[str], tooltip: str) -> QTreeWidget:
    """A list with columns, the first of which takes the spare width."""
    view = QTreeWidget()
    view.setHeaderLabels(headings)
    view.setToolTip(tooltip)
    view.setRootIsDecorated(False)
    view.setUniformRowHeights(True)
    if (header := view.header()) is not None:
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return view


def _form(controls: Sequence[Any]) -> QWidget:
    form = QWidget()
    rows = QFormLayout(form)
    rows.setContentsMargins(0, 0, 0, 0)
    for control in controls:
        rows.addRow("" if isinstance(control, widgets.CheckBox) else control.label, control.native)
    return form


def _let_go(reference: Callable[[], "Panel | None"], *_: object) -> None:
    if (panel := reference()) is not None:
        panel.listen(False)


class Panel(QWidget):
    """A subclass lays out its form, and turns the form into a job."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.live = LiveLayers(viewer, self)
        self.result: Any = None
        self._choosers: list[Any] = []
        self._inputs: list[Any] = []
        self._listening = self._started = self._blank = False
        self._hint = ""
        self.run_button = self.button("Run", "", self.run)
        self.stop_button = self.button("Stop", f"End the run. Key: {keys.DISCARD}.", self.stop)
        self.progress, self.status = QProgressBar(), QLabel()
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setWordWrap(True)
        self.status.setSizePolicy(
            QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum
        )  # a long path must not widen the dock
        self.runner = Runner(self, self.has_layers_for)
        self.runner.advanced.connect(self.draw)
        self.runner.succeeded.connect(self.succeed)
        self.runner.failed.connect(self.fail)
        # Closing the viewer destroys the widget without a word, and what outlives it must not call it again.
        self.destroyed.connect(partial(_let_go, weakref.ref(self)))

    def job(self) -> Job:
        """Read the form and the layers now; the job that is returned runs in the worker."""
        raise NotImplementedError

    def run(self) -> None:
        self.attempt(self._checked_job)

    def key_actions(self) -> dict[str, QPushButton]:
        return {keys.RUN: self.run_button, keys.DISCARD: self.stop_button}

    def _checked_job(self) -> Job:
        if problem := self.missing():
            raise InputError(problem)
        return self.job()

    def missing(self) -> str:
        """What the user has yet to choose, if anything."""
        raise NotImplementedError

    def preselect(self) -> None:
        """Fill the empty choices with the likeliest layers."""

    def layer_chooser(self, label: str, tooltip: str, accepts: Callable[[Any], bool], many: bool = False) -> Any:
        def choices(_: Any = None) -> list[tuple[str, Any]]:
            return [(layer.name, layer) for layer in self.viewer.layers if accepts(layer) and not is_live(layer)]

        options: dict[str, Any] = {"label": label, "tooltip": tooltip, "choices": choices}
        chooser = widgets.Select(**options) if many else widgets.ComboBox(nullable=True, value=None, **options)
        chooser.changed.connect(self.update_buttons)
        if not many:  # a long layer name must not widen the dock
            chooser.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            chooser.native.setMinimumContentsLength(14)
        self._choosers.append(chooser)
        return chooser

    def button(self, text: str, tooltip: str, action: Callable[[], None]) -> QPushButton:
        button = QPushButton(text)
        button.setToolTip(tooltip)
        button.clicked.connect(lambda: keys.claim(self))
        button.clicked.connect(lambda: action())
        return button

    def ask(self, mode: str, title: str, start: str | None = None, kinds: str | None = None) -> Path | None:
        """A file to read ("r") or write ("w"), or a folder ("d"). The dialog asks before it lets one be replaced."""
        answer = widgets.show_file_dialog(mode, title, start, kinds, self)
        return Path(str(answer)) if answer else None

    def lay_out(self, main: list[Any], rare: Sequence[Any] = (), rows: Sequence[Sequence[QWidget]] = ()) -> None:
        layout = QVBoxLayout(self)
        layout.addWidget(_form(main))
        if rare:
            self.more = QCollapsible("More options…", collapsedIcon=" ", expandedIcon=" ")
            self.more.addWidget(_form(rare))
            layout.addWidget(self.more)
        for row in *rows, (self.run_button, self.stop_button):
            layout.addLayout(side_by_side := QHBoxLayout())
            for widget in row:
                side_by_side.addWidget(widget)
        layout.addWidget(self.progress)
        layout.addWidget(self.status)
        layout.addStretch()
        self.listen(True)
        warm_up()

    def listen(self, wanted: bool) -> None:
        """Follow the viewer, or let go of it."""
        if wanted != self._listening:
            self._listening = wanted
            for event, callback in self.subscriptions():
                (event.connect if wanted else event.disconnect)(callback)
        if wanted:
            keys.claim(self)
            self._on_layers_changed()
        else:
            keys.release(self)

    def subscriptions(self) -> list[tuple[Any, Callable[..., None]]]:
        events = self.viewer.layers.events
        changes = [(event, self._on_layers_changed) for event in (events.inserted, events.removed, events.renamed)]
        return [*changes, (events.removing, self._free_memory)]

    def _free_memory(self, event: Any) -> None:
        if not is_live(self.viewer.layers[event.index]):
            collector.restore()

    def event(self, event: QEvent | None) -> bool:
        # Removing the dock sends no close event: it only takes the parent away.
        if event is not None and event.type() == QEvent.Type.ParentChange:
            if self.parent() is None:
                self.leave()
            self.listen(self.parent() is not None)
        return super().event(event)

    def leave(self) -> None:
        """The dock is being closed."""
        self.stop()
        self.live.remove_retired()
        collector.restore()

    def attempt(self, prepare: Callable[[], Job]) -> None:
        try:
            job = prepare()
        except InputError as error:
            self.fail(str(error))
        else:
            self.start(job)

    def inputs(self) -> list[Any]:
        """The layers whose removal ends a run."""
        chosen = [c.value if isinstance(c.value, list) else [c.value] for c in self._choosers]
        return [layer for layers in chosen for layer in layers if layer is not None]

    def start(self, job: Job) -> None:
        self.clear()
        collector.set_aside()
        self._inputs = self.inputs()
        # A bar that only says it is busy would take a quarter of a core to animate.
        self._report(0, "Starting. The first run after installing also compiles the solver.")
        self.runner.start(job)
        self._started = self._blank = True
        self.update_buttons()

    def stop(self) -> None:
        if self.runner.running:
            self.abandon("Stopped.")

    def clear(self) -> None:
        """Forget the last run, and hide its live layers."""
        self.result = None
        self.live.retire(tidy=False)

    def _report(self, progress: float, status: str) -> None:
        """Left to itself, Qt would paint the window once for the bar and once for each layout around the text."""
        self.progress.setUpdatesEnabled(False)
        self.progress.setValue(round(100 * progress))
        self.progress.setUpdatesEnabled(True)
        self.status.setText(status)
        widget: QWidget | None = self
        while widget is not None:
            QCoreApplication.sendPostedEvents(widget, QEvent.Type.LayoutRequest)
            widget = widget.parentWidget()

    def draw(self, frame: Frame) -> None:
        self._report(frame.progress, frame.status)
        # Layers are added one at a time, so that the window keeps responding. The frame comes again for the rest.
        # Those of the last run are quicker to show, so they go first.
        waiting = [role for role, picture in frame.live.items() if self.live.must_add(role, picture)]
        ready = [role for role in frame.live if role not in waiting]
        for role in ready if not waiting or (ready and self._blank) else waiting[:1]:
            self.live.show(role, frame.live[role])
            self._blank = False

    def has_layers_for(self, frame: Frame) -> bool:
        return not any(self.live.must_add(role, picture) for role, picture in frame.live.items())

    def succeed(self, frame: Frame) -> None:
        self._inputs, self._started = [], False
        self.result = frame.outcome
        for picture in frame.results:
            self.live.keep(picture)
        self.draw(frame)
        self.live.tidy()
        self._on_layers_changed()

    def fail(self, message: str) -> None:
        self.abandon(message) if self._started else self.status.setText(message)
        # napari's notification guesses whether its text is markup, and names come from the user.
        show_error(html.escape(message, quote=False) if "<" in message else message)

    def abandon(self, status: str) -> None:
        self.runner.cancel()
        self._inputs, self._started = [], False
        self.clear()
        self.live.tidy()
        self.progress.reset()
        self.status.setText(status)
        self.update_buttons()

    def _on_layers_changed(self, event: Any = None) -> None:
        if event is not None and event.type != "renamed" and is_live(event.value):
            return
        if any(layer not in self.viewer.layers for layer in self._inputs):
            self.abandon("Stopped, because one of its layers was removed.")
        for chooser in self._choosers:
            chooser.reset_choices()
        self.preselect()
        self.update_buttons()

    def update_buttons(self) -> None:
        missing = "" if self.runner.running else self.missing()
        # Only news is shown, so that an error or a result is not wiped by an old hint.
        if not self.runner.running and missing != self._hint:
            if missing or self.status.text() == self._hint:
                self.status.setText(missing)
            self._hint = missing
        self.run_button.setToolTip(missing or f"Start the run. Key: {keys.RUN}.")
        self.run_button.setEnabled(not missing and not self.runner.running)
        self.stop_button.setEnabled(self.runner.running)
