"""The Measure widget."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from napari import layers as kinds
from napari.utils.colormaps import Colormap
from qtpy.QtWidgets import QTreeWidgetItem

from ..annotation.measures import Row, measure, surface
from ..io.files import write
from ..model.volume import Volume
from .layers import Source, read_labels, read_layer
from .live import Picture
from .panel import Frame, Job, Panel, is_a, table

_MOST_LISTED = 1000  # rows; the features and the file have them all


class MeasureWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.labels = self.layer_chooser("Labels", "The structures to measure.", is_a(kinds.Labels))
        self.reference = self.layer_chooser("Reference", "The right answer, to score against.", is_a(kinds.Labels))
        self.table = table(
            ["Structure", "Size", "Dice", "HD95"], "HD95 is a distance between boundaries, in the layer's unit."
        )
        self.save_button = self.button("Save CSV…", "Measure, and save every column.", self._ask_to_save)
        self.surface_button = self.button(
            "Add surface", "Add the structures of a volume as a Surface layer.", self.add_surface
        )
        self._measured: Any = None
        self.lay_out([self.labels, self.reference], rows=[[self.table], [self.save_button, self.surface_button]])

    def preselect(self) -> None:
        if self.labels.value is None:
            self.labels.value = self.labels.choices[-1]

    def missing(self) -> str:
        return "Choose a Labels layer." if self.labels.value is None else ""

    def update_buttons(self) -> None:
        super().update_buttons()
        self.save_button.setEnabled(self.run_button.isEnabled())
        self.surface_button.setEnabled(self.run_button.isEnabled() and self.labels.value.ndim > 2)

    def job(self, path: Path | None = None) -> Job:
        self._measured, position = self.labels.value, self.viewer.dims.point
        volumes = [
            read_labels(chooser.value, position)
            for chooser in (self.labels, self.reference)
            if chooser.value is not None
        ]
        return partial(_measure, volumes, path)

    def save(self, path: Path) -> None:
        self.attempt(partial(self.job, path))

    def _ask_to_save(self) -> None:
        if path := self.ask("w", "Save the measurements", "measurements.csv", "Tables (*.csv)"):
            self.save(path)

    def add_surface(self) -> None:
        layer = self.labels.value
        self.attempt(lambda: partial(_surface, read_layer(layer, self.viewer.dims.point), layer.colormap))

    def succeed(self, frame: Frame) -> None:
        super().succeed(frame)
        if isinstance(rows := frame.outcome, list):
            self.table.clear()
            for row in rows[:_MOST_LISTED]:
                size = f"{row['size']:{',.0f' if row['size'] >= 1000 else '.4g'}} {row['unit']}"
                scores = [f"{row[key]:.3g}" if key in row else "" for key in ("dice", "hd95")]
                self.table.addTopLevelItem(QTreeWidgetItem([row["name"] or f"id {row['id']}", size, *scores]))
            for column in 2, 3:
                self.table.setColumnHidden(column, not rows or "dice" not in rows[0])
            if rows:
                self._measured.features = _features(self._measured.features, rows)


def _features(old: pd.DataFrame, rows: list[Row]) -> pd.DataFrame:
    """The user's own columns stay, and those of an earlier measurement go."""
    new = pd.DataFrame(rows).rename(columns={"id": "index"}).drop(columns="name")
    old = old if "index" in old else old.assign(index=np.arange(len(old)))
    own = old.drop(columns=[*new.columns[1:], "reference_size", "dice", "mean_distance", "hd95"], errors="ignore")
    return own.merge(new, "outer", "index") if len(own.columns) > 1 else new


def _measure(volumes: list[Volume], path: Path | None) -> Iterator[Frame]:
    rows = measure(*volumes)
    if path is not None:
        write(path, rows)
    dice = f" Mean Dice {np.mean([row['dice'] for row in rows]):.3f}." if rows and len(volumes) > 1 else ""
    saved = "" if path is None else f" Saved {path}."
    yield Frame(1, f"{len(rows)} structures, now in the layer's features.{dice}{saved}", outcome=rows)


def _surface(source: Source, colours: Colormap) -> Iterator[Frame]:
    mesh = surface(source.volume)
    data, (ids, which) = (
        (source.volume.grid.to_index(mesh.vertices), mesh.faces),
        np.unique(mesh.ids, return_inverse=True),
    )
    look = {"vertex_colors": colours.map(ids)[which], "shading": "smooth"}
    picture = Picture("surface", f"{source.name} surface", data, source.placement | look)
    yield Frame(1, f"Added {picture.name}. To see it, hide the labels and switch to the 3D view.", results=[picture])
