"""The Apply transform widget."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from magicgui import widgets
from napari import layers as kinds

from ..io.files import read_transform, write
from ..model.errors import InputError
from ..model.transform import Transform
from .carrying import carrier
from .layers import read_layer, transform_of
from .panel import Frame, Job, Panel, is_a

_CARRIED = kinds.Image, kinds.Labels, kinds.Points, kinds.Shapes, kinds.Surface
_FILES = "Transforms (*.nrrd *.nii.gz *.nii *.mha *.h5 *.tfm *.mat *.txt)"


class ApplyWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.transform = self.layer_chooser(
            "Transform of", "A result of Register.", lambda layer: transform_of(layer) is not None
        )
        self.file = widgets.FileEdit(
            label="or from file", filter=_FILES, tooltip="A saved transform; it takes precedence."
        )
        self.layer = self.layer_chooser("Layer", "What to carry.", lambda layer: isinstance(layer, _CARRIED))
        self.direction = widgets.ComboBox(
            label="Direction",
            choices=["moving to fixed", "fixed to moving"],
            tooltip="Which image the layer belongs to now, and where it goes.",
        )
        self.onto = self.layer_chooser(
            "Onto", "The image whose grid the result gets. By default, the transform's own.", is_a(kinds.Image)
        )
        self.save = self.button(
            "Save the transform…",
            "In ITK's convention: a field, .h5, or if it is linear .tfm or .mat.",
            self._ask_and_save,
        )
        self.lay_out([self.transform, self.file, self.layer, self.direction, self.onto], rows=[[self.save]])
        self.file.changed.connect(self.update_buttons)

    def preselect(self) -> None:
        if self.transform.value is None:
            self.transform.value = self.transform.choices[-1]

    def missing(self) -> str:
        if self.transform.value is None and self.file.value == Path():
            return "Register two images first, or choose a saved transform."
        return "Choose a layer to carry." if self.layer.value is None else ""

    def update_buttons(self) -> None:
        super().update_buttons()
        self.save.setEnabled(self.transform.value is not None and not self.runner.running)

    def job(self) -> Job:
        path, backwards = Path(str(self.file.value)), self.direction.value != "moving to fixed"
        chosen = None if path != Path() else transform_of(self.transform.value)
        carry = carrier(self.layer.value, self.viewer.dims.point)
        onto = None if self.onto.value is None else read_layer(self.onto.value, self.viewer.dims.point).volume.grid

        def work() -> Iterator[Frame]:
            transform = chosen or read_transform(path)
            transform = transform.inverse() if backwards else transform
            if onto is not None:
                transform = transform.then(Transform.placement(onto, transform.fixed))
            elif transform.fixed.size == 1:
                raise InputError(
                    "That file does not record the grid that the result belongs on. Choose an image as Onto."
                )
            picture = carry(transform)
            yield Frame(1, f"Added {picture.name}.", results=[picture])

        return work

    def save_to(self, path: Path) -> None:
        self.start(partial(_save, path, transform_of(self.transform.value)))

    def _ask_and_save(self) -> None:
        if path := self.ask("w", "Save the transform", "transform.nrrd", _FILES):
            self.save_to(path)


def _save(path: Path, transform: Transform | None) -> Iterator[Frame]:
    write(path, transform)
    yield Frame(1, f"Saved {path}.")
