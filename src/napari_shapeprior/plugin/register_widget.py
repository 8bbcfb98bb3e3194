"""The Register widget."""

from functools import partial
from typing import Any

from magicgui import widgets
from napari import layers as kinds

from ..registration.api import MODELS, SMOOTHNESS_RANGE, RegisterOptions
from .comparison import VIEWS, Comparison
from .grid_panel import GridPanel
from .layers import Source, read_labels, read_layer, read_points, read_series, transform_of
from .panel import Frame, Job, is_a
from .register_jobs import pair_job, series_job

_JOBS = {"two images": None, "series, to one frame": "reference", "series, frame to frame": "neighbour"}


class RegisterWidget(GridPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._pair: tuple[Source, Source] | None = None
        choose, image, labels, points = self.layer_chooser, is_a(kinds.Image), is_a(kinds.Labels), is_a(kinds.Points)
        self.fixed = choose("Fixed", "The image that stays still.", image)
        self.moving = choose("Moving", "The image, or the series, to bring into line.", image)
        self.model = widgets.ComboBox(
            label="Model", choices=MODELS, value="deformable", tooltip="How freely the image may move."
        )
        self.smoothness = widgets.FloatSpinBox(
            label="Smoothness",
            max=SMOOTHNESS_RANGE[1],
            step=0.5,
            tooltip="μ, without a unit: 1 follows fine differences and 30 only broad ones. Automatic tries both.",
        )
        self.smoothness.native.setSpecialValueText("automatic")
        self.view = widgets.ComboBox(
            label="Check with", choices=["nothing", *VIEWS], tooltip="An extra layer that shows how good the result is."
        )
        self.series = widgets.ComboBox(
            label="Register",
            choices=list(_JOBS),
            tooltip="A series runs along the moving layer's first axis. The frame on display stays still.",
        )
        self.fixed_mask = choose("Fixed mask", "Only painted voxels of the fixed image count.", labels)
        self.moving_mask = choose("Moving mask", "Only painted voxels of the moving image count.", labels)
        self.fixed_points = choose("Fixed landmarks", "Points on the fixed image.", points)
        self.moving_points = choose("Moving landmarks", "The matching points, in the same order.", points)
        self.initial = choose(
            "Start from", "An earlier result to refine.", lambda layer: transform_of(layer) is not None
        )
        self.fixed_labels = choose("Fixed labels", "Scored by Dice; for a series, carried to every frame.", labels)
        self.moving_labels = choose("Moving labels", "Scored by Dice against the fixed labels.", labels)
        self.data_term = widgets.ComboBox(
            label="Data term",
            choices=[("mixture", "mixture"), ("plain SSD", "ssd")],
            tooltip="The mixture adapts to the residual. The plain sum of squared differences is for comparison.",
        )
        self.features = widgets.ComboBox(
            label="Compare",
            choices=[("local contrast", "local"), ("raw intensity", "raw")],
            tooltip="Local contrast copes with bias fields and different contrasts.",
        )
        self._for_pairs = [self.moving_mask, self.fixed_points, self.moving_points, self.initial, self.moving_labels]
        self.lay_out(
            [self.fixed, self.moving, self.model, self.smoothness, self.view],
            [
                self.series,
                self.fixed_mask,
                *self._for_pairs[:-1],
                self.fixed_labels,
                self.moving_labels,
                self.data_term,
                self.features,
            ],
        )
        self.view.changed.connect(self._show_view)
        self.model.changed.connect(self._offer_what_applies)
        self.series.changed.connect(self._offer_what_applies)

    def preselect(self) -> None:
        for chooser, other in (self.fixed, self.moving), (self.moving, self.fixed):
            if chooser.value is None:
                free = [layer for layer in chooser.choices if layer is not None and layer != other.value]
                chooser.value = next((layer for layer in free if transform_of(layer) is None), None)

    def missing(self) -> str:
        if _JOBS[self.series.value]:
            return "Choose the series as the moving image." if self.moving.value is None else ""
        if self.fixed.value is None or self.moving.value is None:
            return "Choose a fixed and a moving image."
        if (self.fixed_points.value is None) != (self.moving_points.value is None):
            return "Choose landmarks on both images, or on neither."
        return ""

    def job(self) -> Job:
        position, self._pair = self.viewer.dims.point, None
        smoothness = max(self.smoothness.value, SMOOTHNESS_RANGE[0]) if self.smoothness.value else None
        options = RegisterOptions(
            model=self.model.value, smoothness=smoothness, data_term=self.data_term.value, features=self.features.value
        )
        if to := _JOBS[self.series.value]:
            series = read_series(self.moving.value, position)
            mask, labels = (
                None if chooser.value is None else series.frame_of(chooser.value)
                for chooser in (self.fixed_mask, self.fixed_labels)
            )
            return partial(series_job, series, labels, to, options | {"fixed_mask": mask})

        fixed, moving = (read_layer(chooser.value, position) for chooser in (self.fixed, self.moving))
        for name in "fixed_mask", "moving_mask", "fixed_labels", "moving_labels":
            if (layer := getattr(self, name).value) is not None:
                options[name] = read_labels(layer, position)
        if self.fixed_points.value is not None:
            options["landmarks"] = (
                read_points(self.fixed_points.value, fixed.volume.grid),
                read_points(self.moving_points.value, moving.volume.grid),
            )
        if self.initial.value is not None:
            options["initial"] = transform_of(self.initial.value)
        self._pair = fixed, moving
        self.draw_grids_on(self.fixed.value, fixed)
        return partial(pair_job, fixed, moving, options)

    def draw(self, frame: Frame) -> None:
        super().draw(frame)
        if frame.results:
            self._show_view()

    def _show_view(self) -> None:
        self.live.retire("view", tidy=not self.runner.running)
        if self.view.value in VIEWS and self._pair is not None and self.result is not None:
            comparison = Comparison(*self._pair, self.result.transform)
            self.live.show("view", VIEWS[self.view.value](comparison))

    def _offer_what_applies(self) -> None:
        self.smoothness.enabled = self.model.value == "deformable"
        for control in self.fixed, self.view, *self._for_pairs:
            control.enabled = not _JOBS[self.series.value]
        self.update_buttons()
