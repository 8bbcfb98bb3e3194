"""The Segment with shape prior widget."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui import widgets
from napari import layers as kinds
from napari.utils.colormaps import Colormap

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.volume import Volume
from ..segmentation.api import SegmentOptions, iter_segment
from ..segmentation.prior import learn
from ..segmentation.result import Segmentation, SegmentationStep
from ..segmentation.weights import SPARSITY
from .layers import Source, read_box, read_labels, read_layer
from .live import RESULT, Picture, is_result
from .on_demand import OnDemand
from .panel import Frame, Job, Panel

_REACH = 8  # voxels of distance that the colours span, on each side
_LEVEL_SET = Colormap(
    [[0, 0.3, 1, 0], [0, 0.5, 1, 0.4], [1, 0.6, 0, 0.4], [1, 0.5, 0, 0]],
    controls=[0, 0.49, 0.51, 1],
    name="level set",
)
_PRIOR = Colormap(
    [[0, 1, 0, 0], [0, 1, 0, 0], [0, 1, 0, 1], [0, 1, 0, 0], [0, 1, 0, 0]],
    controls=[0, 0.45, 0.5, 0.55, 1],
    name="prior",
)


class SegmentWidget(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        choose = self.layer_chooser
        self.image = choose("Image", "The image to outline.", lambda layer: isinstance(layer, kinds.Image))
        self.examples = choose(
            "Examples",
            "Labels layers with the structure in other images. Ctrl-click to choose several.",
            lambda layer: isinstance(layer, kinds.Labels),
            many=True,
        )
        self.place = choose(
            "Box or start",
            "A Shapes layer with a rectangle around the structure (in 3D, on its first and last slice), "
            "or a Labels layer with a rough mask.",
            lambda layer: isinstance(layer, kinds.Shapes | kinds.Labels),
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
        self.lay_out([self.image, self.examples, self.place], [self.shape_weight, self.sparsity, self.smoothness])
        self.examples.max_height = 130

    def preselect(self) -> None:
        if self.image.value is None:
            self.image.value = self.image.choices[-1]
        if self.place.value is None:
            self.place.value = next(
                (layer for layer in self.place.choices[::-1] if isinstance(layer, kinds.Shapes)), None
            )
        # Labels that arrive filled in are likely examples. Empty ones are for painting, and results are ours.
        fresh = [layer for layer in self.examples.choices if layer not in self._seen]
        self._seen = list(self.examples.choices)
        fresh = [layer for layer in fresh if not is_result(layer) and _has_labels(layer)]
        if fresh:
            self.examples.value = [*self.examples.value, *fresh]

    def _chosen_examples(self) -> list[Any]:
        return [layer for layer in self.examples.value if layer != self.place.value]

    def missing(self) -> str:
        if self.image.value is None:
            return "Open an image."
        if not self._chosen_examples():
            return "Choose one or more Labels layers as examples."
        return "Add a Shapes layer and draw a box, or choose a rough mask." if self.place.value is None else ""

    def job(self) -> Job:
        if problem := self.missing():
            raise InputError(problem)
        position = self.viewer.dims.point
        source = read_layer(self.image.value, position)
        examples = {layer.name: read_labels(layer, position) for layer in self._chosen_examples()}
        options = SegmentOptions(
            shape_weight=self.shape_weight.value, sparsity=self.sparsity.value, smoothness=self.smoothness.value
        )
        if isinstance(self.place.value, kinds.Shapes):
            options["box"] = read_box(self.place.value, source.volume.grid)
        else:
            options["start"] = read_labels(self.place.value, position)
        return partial(_job, source, examples, options)


def _has_labels(layer: Any) -> bool:
    return not isinstance(layer.data, np.ndarray) or bool(layer.data.any())


def _distances(source: Source, name: str, on: Callable[[Grid], Volume], colours: Colormap) -> Picture:
    grid = source.volume.grid
    reach = _REACH * grid.finest

    def render(part: Grid) -> Array:
        return on(part).data.clip(-reach, reach)

    look = {"colormap": colours, "contrast_limits": (-reach, reach), "interpolation2d": "linear"}
    return Picture("image", name, OnDemand(grid, np.float32, render), source.placement | look)


def _live(source: Source, step: SegmentationStep) -> dict[str, Picture]:
    return {
        "level set": _distances(source, "level set", step.level_set_on, _LEVEL_SET),
        "prior": _distances(source, "shape prior", step.prior_on, _PRIOR),
    }


def _job(source: Source, examples: dict[str, Volume], options: SegmentOptions) -> Iterator[Frame]:
    yield Frame(0, "Learning the shapes. The first run after installing also compiles the solver.")
    grid = source.volume.grid
    for step in iter_segment(source.volume, learn(list(examples.values()), names=list(examples)), **options):
        if isinstance(step, Segmentation):
            used = sorted(zip(step.weights, examples, strict=True), reverse=True)
            shares = ", ".join(f"{name} ({weight:.0%})" for weight, name in used[:5] if weight >= 0.005)
            filled = {"contour": 0, "opacity": 0.5}
            result = Picture("labels", f"{source.name} outline", step.labels.data, source.placement, filled)
            yield Frame(
                1,
                f"Done. Energy {step.energy:.2f}. Mixed from {shares}.{source.note}",
                _live(source, step),
                [result],
                step,
            )
        else:
            labels = OnDemand(grid, step.dtype, step.labels_on)
            contour = Picture("labels", "contour", labels, source.placement, {"contour": 1, "opacity": 1})
            yield Frame(step.progress, f"Energy {step.energy:.2f}.", _live(source, step) | {RESULT: contour})
