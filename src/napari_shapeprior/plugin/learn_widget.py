"""The Learn shape prior widget."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui import widgets
from napari import layers as kinds
from qtpy.QtWidgets import QTreeWidget, QTreeWidgetItem

from ..io.files import PRIOR_ENDING, read_prior, write
from ..model.errors import InputError
from ..model.volume import Volume
from ..segmentation.prior import Prior, iter_tuned, untuned_prior
from ..study.pairing import read_examples
from .layers import read_labels, read_layer
from .panel import Frame, Job, Panel, table
from .shelf import shelf

_FILES = f"Shape priors (*{PRIOR_ENDING})"
Cases = dict[str, tuple[Volume, Volume | None]]


class LearnWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        choose = self.layer_chooser
        self.labels = choose("Labels", "The outlines of one example.", lambda layer: isinstance(layer, kinds.Labels))
        self.image = choose(
            "Its image",
            "With images, the structures can be found unaided.",
            lambda layer: isinstance(layer, kinds.Image),
        )
        self.instances = widgets.CheckBox(
            label="", text="Each id is one example", tooltip="For many objects of one kind, such as cells."
        )
        self.table = table(
            ["Example", "Dice when left out"], "Each example's Dice when it is segmented from the others."
        )
        self.table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.table.itemSelectionChanged.connect(self.update_buttons)
        self.add_button = self.button("Add layers", "Add the layers chosen above.", self.add_layers)
        self.folder_button = self.button(
            "Add folders…", "Add every case, pairing files by name.", self._ask_for_folders
        )
        self.remove_button = self.button("Remove", "Remove the selected examples.", self.remove_selected)
        self.open_button = self.button("Open…", "Replace these examples with a saved prior.", self._ask_to_open)
        self.save_button = self.button("Save…", "Save the prior. It holds parts of the images.", self._ask_to_save)
        rows = (
            [self.add_button, self.folder_button],
            [self.table],
            [self.remove_button, self.open_button, self.save_button],
        )
        self.lay_out([self.labels, self.image, self.instances], rows=rows)
        self._list()

    def subscriptions(self) -> list[tuple[Any, Any]]:
        return [*super().subscriptions(), (shelf.changed, self._list)]

    def missing(self) -> str:
        if shelf.prior is None:
            return "Add examples, or open a prior."
        return "" if shelf.prior.has_images else "These examples are ready to use. Only those with images can be tuned."

    def update_buttons(self) -> None:
        super().update_buttons()
        idle = not self.runner.running
        self.add_button.setEnabled(idle and self.labels.value is not None)
        self.remove_button.setEnabled(idle and bool(self.table.selectedItems()))
        self.save_button.setEnabled(idle and shelf.prior is not None)
        self.folder_button.setEnabled(idle)
        self.open_button.setEnabled(idle)

    def job(self) -> Job:
        if shelf.prior is None:
            raise InputError(self.missing())
        return partial(_tune, shelf.prior)

    def draw(self, frame: Frame) -> None:
        super().draw(frame)
        if isinstance(frame.outcome, Prior) and not self.runner.running:
            shelf.put(frame.outcome)

    def add_layers(self) -> None:
        def job() -> Job:
            position, image = self.viewer.dims.point, self.image.value
            case = (
                read_labels(self.labels.value, position),
                None if image is None else read_layer(image, position).volume,
            )
            cases = {self.labels.value.name: case}
            return partial(_add, shelf.prior, lambda: cases, self.instances.value)

        self.attempt(job)

    def add_folders(self, labels: Path, images: Path | None) -> None:
        def cases() -> Cases:
            names, drawn, scans, _ = read_examples(labels, images)
            return {name: (drawn[n], scans[n] if scans else None) for n, name in enumerate(names)}

        self.start(partial(_add, shelf.prior, cases, self.instances.value))

    def remove_selected(self) -> None:
        prior, rows = shelf.prior, [self.table.indexOfTopLevelItem(item) for item in self.table.selectedItems()]
        if prior is None or len(rows) == len(prior):
            shelf.put(None)
        else:
            self.start(lambda: iter([_ready(prior.without_examples(rows))]))

    def open(self, path: Path) -> None:
        self.start(lambda: iter([_ready(read_prior(path))]))

    def save(self, path: Path) -> None:
        def job(prior: Prior | None) -> Iterator[Frame]:
            write(path, prior)
            yield Frame(1, f"Saved {path}.")

        self.start(partial(job, shelf.prior))

    def _list(self) -> None:
        self.table.clear()
        if (prior := shelf.prior) is not None:
            suspects = prior.suspects
            for number, (name, scores) in enumerate(zip(prior.names, prior.scores, strict=True)):
                dice = f"{np.mean(list(scores.values())):.2f}" if scores else "–"
                self.table.addTopLevelItem(QTreeWidgetItem([name, dice + ", mislabelled?" * (number in suspects)]))
        self.update_buttons()

    def _ask_for_folders(self) -> None:
        if labels := self.ask("d", "The folder of label images"):
            self.add_folders(labels, self.ask("d", "The folder of their images (cancel for none)", str(labels.parent)))

    def _ask_to_open(self) -> None:
        if path := self.ask("r", "Open a prior", None, _FILES):
            self.open(path)

    def _ask_to_save(self) -> None:
        if path := self.ask("w", "Save the prior", f"prior{PRIOR_ENDING}", _FILES):
            self.save(path)


def _ready(prior: Prior) -> Frame:
    advice = " Press Run to tune on them." if prior.has_images and len(prior) > 1 and not all(prior.scores) else ""
    return Frame(1, prior.summary + advice, outcome=prior)


def _add(prior: Prior | None, read_cases: Callable[[], Cases], instances: bool) -> Iterator[Frame]:
    cases = read_cases()
    labels, images = zip(*cases.values(), strict=True)
    options: dict[str, Any] = {
        "images": None if images[0] is None else images,
        "names": list(cases),
        "instances": instances,
    }
    yield _ready(untuned_prior(labels, **options) if prior is None else prior.with_examples(labels, **options))


def _tune(prior: Prior) -> Iterator[Frame]:
    for item in iter_tuned(prior):
        yield _ready(item) if isinstance(item, Prior) else Frame(item, "Segmenting each example from the others.")
