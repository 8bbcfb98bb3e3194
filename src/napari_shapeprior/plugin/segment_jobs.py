"""What the Segment widget's worker does: run the library, and describe the layers for each step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from napari.utils.colormaps import Colormap

from ..kernels.jit import Array
from ..model.grid import Grid
from ..model.volume import Volume
from ..segmentation.api import SegmentOptions, iter_segment
from ..segmentation.prior import Prior, learn
from ..segmentation.result import Segmentation, SegmentationStep
from .grid_lines import prepare_grid_lines
from .layers import Source, look_of_segments
from .live import RESULT, Picture
from .on_demand import OnDemand
from .panel import Frame

_REACH = 5  # voxels of distance that the colours span, on each side
_IN_VIEW = 400  # voxels across; a larger structure gets wider colours, or they would be hairlines around it
_LEVEL_SET = Colormap(
    [[0, 0.3, 1, 0], [0, 0.5, 1, 0.4], [1, 0.6, 0, 0.4], [1, 0.5, 0, 0]], controls=[0, 0.49, 0.51, 1], name="level set"
)
_PRIOR = Colormap([[0, 1, 0, alpha] for alpha in (0, 0, 1, 0, 0)], controls=[0, 0.43, 0.5, 0.57, 1], name="prior")
_DOUBT = Colormap([[1, 0, 1, 0], [1, 0, 1, 1]], name="doubt")


def _overlay(
    source: Source, name: str, on: Callable[[Grid], Volume], limits: tuple[float, float], **look: Any
) -> Picture:
    def render(part: Grid) -> Array:
        return on(part).data.clip(*limits)

    on(source.volume.grid.cropped((slice(0, 1),) * source.volume.grid.ndim))  # fills its caches here, in the worker
    look |= {"contrast_limits": limits, "interpolation2d": "linear"}
    return Picture("image", name, OnDemand(source.volume.grid, np.float32, render), source.placement | look)


def _reach(source: Source, step: SegmentationStep) -> float:
    around = next(iter(step.outlines.values())).level_set.grid
    voxel = source.volume.grid.finest
    # In powers of two, so that the layers of one run serve the next.
    return _REACH * voxel * 2 ** max(round(np.log2((around.spacing * around.shape).max() / _IN_VIEW / voxel)), 0)


def _live(source: Source, step: SegmentationStep, reach: float) -> dict[str, Picture]:
    return {
        "level set": _overlay(source, "level set", step.level_set_on, (-reach, reach), colormap=_LEVEL_SET),
        "prior": _overlay(source, "shape prior", step.prior_on, (-reach, reach), colormap=_PRIOR),
    }


def _summary(found: Segmentation, prior: Prior) -> str:
    used = sorted(zip(found.weights, prior.names, strict=True), reverse=True)
    shares = ", ".join(f"{name} ({weight:.0%})" for weight, name in used[:5] if weight >= 0.005)
    verdict = f"Do not trust this: {found.problem}" if found.problem else f"Confidence {found.confidence:.2f}."
    return f"{verdict} Energy {found.energy:.2f}. Mixed from {shares}."


def segment_job(source: Source, examples: Prior | dict[str, Volume], options: SegmentOptions) -> Iterator[Frame]:
    prior = examples if isinstance(examples, Prior) else learn(list(examples.values()), names=list(examples))
    look, prepared = source.placement | look_of_segments(prior.segments), False
    for number, step in enumerate(iter_segment(source.volume, prior, **options)):
        if number == 0:
            reach = _reach(source, step)
        live = _live(source, step, reach)
        if step.deformation is not None and not prepared:
            prepare_grid_lines(step.deformation)
            prepared = True
        if isinstance(step, Segmentation):
            live["uncertainty"] = _overlay(
                source, "uncertainty", step.uncertainty_on, (0, 1), colormap=_DOUBT, opacity=0.6
            )
            result = Picture("labels", f"{source.name} outline", step.labels.data, look, {"contour": 0, "opacity": 0.5})
            yield Frame(1, _summary(step, prior) + source.note, live, [result], step, step.deformation)
        else:
            labels = OnDemand(source.volume.grid, step.dtype, step.labels_on)
            # Labels are the slowest layer to add, and a multiscale one cannot turn into the result.
            if len(labels.levels()) == 1:
                live[RESULT] = Picture("labels", "contour", labels, look, {"contour": 1, "opacity": 1})
            yield Frame(step.progress, f"Energy {step.energy:.2f}.", live, transform=step.deformation)
