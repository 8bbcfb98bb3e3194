"""The Segment with shape prior widget."""

from functools import partial
from typing import Any

import numpy as np
from magicgui import widgets
from napari import layers as kinds

from ..segmentation.api import SegmentOptions
from ..segmentation.prior import Prior
from ..segmentation.weights import SPARSITY
from .grid_panel import GridPanel
from .layers import read_box, read_labels, read_layer, read_points
from .live import is_result
from .panel import Job
from .segment_jobs import segment_job
from .shelf import shelf

_FROM_LAYERS, _LEARNED = "Labels layers", "the learned prior"


class SegmentWidget(GridPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        choose = self.layer_chooser
        self.image = choose("Image", "The image to outline.", lambda layer: isinstance(layer, kinds.Image))
        self.source = widgets.ComboBox(
            label="Shapes from",
            choices=[_FROM_LAYERS, _LEARNED],
            value=_FROM_LAYERS if shelf.prior is None else _LEARNED,
            tooltip="Masks in this viewer, or the prior in the Learn shape prior widget.",
        )
        self.examples = choose(
            "Examples",
            "Labels layers with the structure in other images. Ctrl-click to choose several.",
            lambda layer: isinstance(layer, kinds.Labels),
            many=True,
        )
        self.place = choose(
            "Box or start",
            "A Shapes layer with a rectangle around the structure (in 3D, on its first and last slice), "
            "a Labels layer with a rough mask, or a Points layer with a click inside.",
            lambda layer: isinstance(layer, kinds.Shapes | kinds.Labels | kinds.Points),
        )
        factor = partial(widgets.FloatSpinBox, max=100, step=0.1)
        self.shape_weight = factor(
            value=1, label="Shape weight", tooltip="λ, as a factor: how firmly to keep to the examples."
        )
        self.sparsity = factor(
            value=SPARSITY, label="Sparsity", tooltip="γ, as a factor: the larger, the fewer examples are mixed."
        )
        self.smoothness = factor(
            value=1, label="Smoothness", tooltip="β, as a factor: the cost of the contour's length."
        )
        self._seen: list[Any] = []
        self.lay_out(
            [self.image, self.source, self.examples, self.place], [self.shape_weight, self.sparsity, self.smoothness]
        )
        self.examples.max_height = 130
        self.source.changed.connect(self.update_buttons)

    def subscriptions(self) -> list[tuple[Any, Any]]:
        return [*super().subscriptions(), (shelf.changed, self._on_new_prior)]

    def _on_new_prior(self) -> None:
        self.source.value = _FROM_LAYERS if shelf.prior is None else _LEARNED
        self.update_buttons()

    def update_buttons(self) -> None:
        self.examples.enabled = self.source.value == _FROM_LAYERS
        super().update_buttons()

    def preselect(self) -> None:
        if self.image.value is None:
            self.image.value = self.image.choices[-1]
        # Only layers that have just arrived are chosen for the user, so that a choice of none lasts.
        fresh = [layer for layer in self.place.choices if layer is not None and layer not in self._seen]
        self._seen = list(self.place.choices)
        if self.place.value is None:
            self.place.value = next((layer for layer in fresh[::-1] if not isinstance(layer, kinds.Labels)), None)
        # Labels that arrive filled in are likely examples. Empty ones are for painting, and results are ours.
        if masks := [layer for layer in fresh if isinstance(layer, kinds.Labels) and _is_example(layer)]:
            self.examples.value = [*self.examples.value, *masks]

    def _prior(self) -> Prior | None:
        return shelf.prior if self.source.value == _LEARNED else None

    def _chosen_examples(self) -> list[Any]:
        return [layer for layer in self.examples.value if layer != self.place.value]

    def missing(self) -> str:
        prior = self._prior()
        if self.image.value is None:
            return "Open an image."
        if prior is None and self.source.value == _LEARNED:
            return "Add examples in Plugins > Shape prior > Learn shape prior."
        if prior is None and not self._chosen_examples():
            return "Choose one or more Labels layers as examples."
        if self.place.value is None and not (prior is not None and prior.has_images):
            return "Add a Shapes layer and draw a box, or a Points layer and click inside."
        return ""

    def job(self) -> Job:
        position, place, prior = self.viewer.dims.point, self.place.value, self._prior()
        source = read_layer(self.image.value, position)
        options = SegmentOptions(
            shape_weight=self.shape_weight.value, sparsity=self.sparsity.value, smoothness=self.smoothness.value
        )
        if isinstance(place, kinds.Shapes):
            options["box"] = read_box(place, source.volume.grid)
        elif isinstance(place, kinds.Points):
            options["include"] = read_points(place, source.volume.grid)
        elif place is not None:
            options["start"] = read_labels(place, position)
        self.draw_grids_on(self.image.value, source)
        examples = prior or {layer.name: read_labels(layer, position) for layer in self._chosen_examples()}
        return partial(segment_job, source, examples, options)


def _is_example(layer: Any) -> bool:
    return not is_result(layer) and (not isinstance(layer.data, np.ndarray) or bool(layer.data.any()))
