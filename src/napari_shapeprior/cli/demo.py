"""The demo: in the viewer if there can be one, and otherwise as scores and a picture."""

import os
import sys
import time
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import typer
from matplotlib.figure import Figure

from ..io.safety import replacing
from ..model.errors import InputError
from ..model.scores import dice
from ..registration.api import register
from ..samples import contrast_pair, occluded_structure
from ..segmentation.api import segment
from ..segmentation.prior import learn


def _can_open_viewer() -> bool:
    has_display = sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return has_display and find_spec("napari") is not None and any(map(find_spec, ("PyQt6", "PySide6")))


def run_demo(viewer: bool, picture: Path | None) -> None:
    if viewer and picture is None and _can_open_viewer():
        from ..plugin.demo import show_demo

        show_demo()
        return
    if picture is None:
        names = (Path(f"shapeprior-demo{f'-{number}' if number > 1 else ''}.png") for number in count(1))
        picture = next(name for name in names if not name.exists())
    if picture.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG file, but {picture.name} has another ending. Use .png.")
    typer.echo("Running both jobs. The first run after installing also compiles the solvers.")
    figure = Figure(figsize=(12, 7), layout="constrained")
    top, bottom = figure.subplots(2, 3, subplot_kw={"xticks": [], "yticks": []})

    structure, began = occluded_structure(), time.perf_counter()
    prior = learn(structure.examples)
    guided = segment(structure.image, prior, box=structure.box)
    seconds = time.perf_counter() - began
    plain = segment(structure.image, prior, box=structure.box, shape_weight=0, sparsity=0)
    scores = [dice(found.labels, structure.truth)[1] for found in (plain, guided)]
    typer.echo(f"Segmentation: Dice {scores[1]:.3f} with the shape prior, {scores[0]:.3f} without ({seconds:.2f} s).")
    titles = "Image and box", f"Plain level set: Dice {scores[0]:.2f}", f"With the shape prior: Dice {scores[1]:.2f}"
    for axes, mask, title in zip(top, (structure.box, plain.labels.data, guided.labels.data), titles, strict=True):
        axes.imshow(structure.image, cmap="gray")
        axes.contour(mask, [0.5], colors="orange")
        axes.set_title(title)

    pair, began = contrast_pair(), time.perf_counter()
    aligned = register(pair.fixed, pair.moving, fixed_labels=pair.fixed_labels, moving_labels=pair.moving_labels)
    typer.echo(f"Registration: {aligned.verdict} ({time.perf_counter() - began:.2f} s)")
    unaligned = register(pair.fixed, pair.moving, model="rigid", features="raw", max_steps=1)
    images = pair.moving**0.3, aligned.warped.data**0.3, unaligned.weights.data[..., -1]
    titles = (
        f"Moving: CC {aligned.cc_before:.3f}",
        f"Registered: CC {aligned.cc_after:.3f}",
        "Weighting function, unaligned",
    )
    for axes, image, title in zip(bottom, images, titles, strict=True):
        axes.imshow(image, cmap="gray", vmin=0.1**0.3 if image is not images[2] else 0)
        axes.contour(pair.fixed_labels > 0, [0.5], colors="orange", linewidths=0.8)
        axes.set_title(title)
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=90)
    typer.echo(f"Saved {picture}.")
