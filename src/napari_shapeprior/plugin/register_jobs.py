"""What the Register widget's worker does: run the library, and describe the layers for each step."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from napari.utils.colormaps import Colormap

from ..kernels.jit import Array
from ..model.grid import Grid
from ..model.transform import Transform
from ..model.volume import Volume
from ..registration.api import RegisterOptions, iter_register
from ..registration.result import Registration, RegistrationStep
from ..registration.series import Series, iter_register_series
from .grid_lines import prepare_grid_lines
from .layers import TRANSFORM_KEY, SeriesSource, Source
from .live import RESULT, Picture
from .on_demand import OnDemand
from .panel import Frame

_GLOW = {
    "colormap": Colormap([[1, 0.4, 0, 0], [1, 0.4, 0, 1]], name="weight"),
    "opacity": 0.3,
    "contrast_limits": (0, 1),
}


def _large_residuals(step: RegistrationStep, part: Grid) -> Array:
    """The wide component's weighting function, times the weight that it loses: two alike components show nothing."""
    narrow, wide = step.mixture.deviations[:, 0]
    return step.weights_on(part).data[..., -1] * max(1 - (narrow / wide) ** 2, 0)


def _status(step: RegistrationStep) -> str:
    deviations = ", ".join(f"{deviation:.2f}" for deviation in step.mixture.deviations[:, 0])
    return f"{step.stage.capitalize()} stage. Energy {step.energy:.3f}, σ {deviations}."


def pair_job(fixed: Source, moving: Source, options: RegisterOptions) -> Iterator[Frame]:
    grid, source = fixed.volume.grid, moving.volume
    look = fixed.placement | moving.look

    def warping(transform: Transform) -> dict[str, Picture]:
        data = OnDemand(
            grid, source.data.dtype, lambda part: transform.apply(source, onto=part), source.data.shape[grid.ndim :]
        )
        return {RESULT: Picture("image", f"{moving.name} (warping)", data, look, beneath=True)}

    # The search for a start can be too long to wait for. If it is quick, this frame is never drawn.
    start = options.get("initial") or Transform.placement(grid, source.grid)
    if isinstance(start, Transform) and start.fixed.ndim == grid.ndim:
        start.apply(source, onto=grid.cropped((slice(0, 1),) * grid.ndim))  # compiled here, not in the window's thread
        yield Frame(0, "Looking for a start.", warping(start))
    for number, step in enumerate(iter_register(fixed.volume, source, **options)):
        live = warping(step.transform)
        if len(step.mixture.weights) > 1:
            weights = OnDemand(grid, np.float32, partial(_large_residuals, step))
            live["weights"] = Picture("image", "weighting function", weights, fixed.placement | _GLOW)
        if number == 0:
            prepare_grid_lines(step.transform)
        if isinstance(step, Registration):
            del live[RESULT]
            metadata = {TRANSFORM_KEY: step.transform}
            result = Picture("image", f"{moving.name} registered", step.warped.data, look, {}, metadata, True)
            yield Frame(1, step.verdict + fixed.note + moving.note, live, [result], step, step.transform)
        else:
            yield Frame(step.progress, _status(step), live, transform=step.transform)


def series_job(series: SeriesSource, labels: Volume | None, to: str, options: RegisterOptions) -> Iterator[Frame]:
    first = series.frames[series.current]
    for item in iter_register_series(series.frames, reference=series.current, to=to, **options):
        if isinstance(item, Series):
            results = [Picture("image", f"{series.name} registered", item.warped, series.placement | series.look)]
            if labels is not None:
                carried = np.stack([volume.data for volume in item.carry_labels(labels)])
                results.append(Picture("labels", f"{series.name} labels", carried, series.placement))
            yield Frame(1, item.verdict, {}, results, item)
        else:
            # One frame, without the series' axis, so that it shows wherever the slider is.
            render = partial(lambda step, part: step.step.transform.apply(series.frames[step.frame], onto=part), item)
            warped = OnDemand(first.grid, first.data.dtype, render, first.data.shape[first.grid.ndim :])
            live = {RESULT: Picture("image", f"{series.name} (warping)", warped, series.frame_placement | series.look)}
            yield Frame(item.progress, f"Frame {item.frame}. {_status(item.step)}", live)
