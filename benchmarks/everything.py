"""Every feature through Python, the command and the widgets, at the usual size and at ten times that:

    xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/everything.py [--compile] [FEATURE ...]

Each cell is one new process: the seconds of its first run and of its second, and its peak memory in MB. The command is
always a first run, start-up included. With --compile, the kernels' cache is emptied before each cell.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import napari_shapeprior as sp

SHAPES = {"usual": (64, 128, 128), "ten times": (138, 276, 276)}
COMMANDS = {
    "learn": "learn --labels labels --images images -o out.shapeprior",
    "segment from masks": "segment image.nii --prior masks.shapeprior --box box.nii -o out.nii.gz",
    "segment from images": "segment image.nii --prior images.shapeprior -o out.nii.gz",
    "register": "register image.nii images/1.nii -o out.nii",
    "apply": "apply field.nrrd truth.nii -o out.nii.gz",
    "measure": "evaluate truth.nii labels/1.nii",
}
FEATURES = [*COMMANDS, "outline", "correct", "carry", "fill", "instances", "surface"]


def prepare(shape: tuple[int, ...]) -> None:
    from inputs import structure
    from scipy import ndimage

    from napari_shapeprior.samples import grains

    for folder in "images", "labels":
        Path(folder).mkdir()
    for seed in range(5):
        image, truth, box, examples = structure(shape, seed)
        sp.write(f"images/{seed}.nii" if seed else "image.nii", image)
        sp.write(f"labels/{seed}.nii" if seed else "truth.nii", truth)
        if not seed:
            mask = np.zeros_like(truth)
            mask[box] = 1
            sp.write("box.nii", mask)
            sp.write("masks.shapeprior", sp.learn(examples))
    sp.write("images.shapeprior", in_python("learn")())
    sp.write("field.nrrd", in_python("register")().transform)
    sample, copies = grains(), (1, 1) if shape == SHAPES["usual"] else (2, 5)
    centres = np.array(ndimage.center_of_mass(sample.truth > 0, sample.truth, np.unique(sample.truth)[1:]))
    sp.write("grains.nii", np.tile(sample.image, copies))
    sp.write("seeds.csv", np.concatenate([centres + np.multiply(at, sample.truth.shape) for at in np.ndindex(copies)]))
    sp.write("grains.shapeprior", sp.learn([sample.truth * (sample.truth <= 3)], instances=True))


def slices_of(truth: sp.Volume, feature: str) -> np.ndarray:
    index = np.arange(len(truth.data))
    return truth.data * (index % 4 == 0 if feature == "fill" else index == len(index) // 2)[:, None, None]


def in_python(feature: str) -> Callable[[], Any]:
    image, truth, box = map(sp.read, ("image.nii", "truth.nii", "box.nii"))
    match feature:
        case "learn":
            labels, images = ([*map(sp.read, sorted(Path(name).iterdir()))] for name in ("labels", "images"))
            return partial(sp.learn, labels, images=images)
        case "segment from masks":
            return partial(sp.segment, image, sp.read_prior("masks.shapeprior"), box=box)
        case "segment from images":
            return partial(sp.segment, image, sp.read_prior("images.shapeprior"))
        case "register":
            return partial(sp.register, image, sp.read("images/1.nii"))
        case "apply":
            return partial(sp.read_transform("field.nrrd").apply_labels, truth)
        case "measure":
            return partial(sp.measure, truth, sp.read("labels/1.nii"))
        case "outline":
            return partial(sp.outline, image, box=slices_of(box, feature))
        case "correct":
            return lambda: sp.correct(sp.reopen(image, truth), exclude=np.argwhere(slices_of(truth, feature))[0])
        case "carry" | "fill":
            return partial(sp.carry if feature == "carry" else sp.fill_between, image, slices_of(truth, feature))
        case "instances":
            inputs = sp.read("grains.nii"), sp.read_prior("grains.shapeprior"), sp.read_points("seeds.csv")
            return partial(sp.segment_instances, *inputs)
    return partial(sp.surface, truth)


def in_widget(feature: str) -> Callable[[], float]:
    """A function that does what the user does, and returns the seconds until the result is on screen."""
    import napari
    from viewer import fresh_widget, pause, watch

    from napari_shapeprior.plugin.annotate_widget import ALIKE
    from napari_shapeprior.plugin.shelf import shelf
    from napari_shapeprior.plugin.strokes import BOX, CLICK, Stroke

    titles = {"learn": "Learn shape prior", "register": "Register", "apply": "Apply transform"}
    titles |= dict.fromkeys(("measure", "surface"), "Measure")
    viewer, truth = napari.Viewer(), sp.read("truth.nii")
    widget = fresh_widget(viewer, "Segment with shape prior" if "from" in feature else titles.get(feature, "Annotate"))
    start, middle = widget.run_button.click, np.argwhere(slices_of(truth, "carry"))

    def show(path: str) -> Any:
        return viewer.open(path, plugin="napari-shapeprior")[0]

    show("grains.nii" if feature == "instances" else "image.nii")
    match feature:
        case "learn":
            watch(widget, partial(widget.add_folders, Path("labels"), Path("images")))
        case "segment from masks" | "segment from images":
            shelf.put(sp.read_prior(f"{feature.split()[-1]}.shapeprior"))
            widget.place.value = show("box.nii") if "masks" in feature else None
        case "register":
            show("images/1.nii")
        case "apply":
            widget.file.value, widget.layer.value = "field.nrrd", show("truth.nii")
        case "measure" | "surface":
            widget.labels.value, widget.reference.value = show("truth.nii"), show("labels/1.nii")
            start = widget.add_surface if feature == "surface" else start
        case "outline":
            corners = np.array([middle.min(0), middle.max(0)])
            box = np.c_[corners[[0, 0, 1, 1], :2], corners[[0, 1, 1, 0], 2]]
            start = partial(widget.on_stroke, Stroke(BOX, True, box))
        case "correct":
            show("truth.nii")
            start = partial(widget.on_stroke, Stroke(CLICK, False, middle[:1]))
        case "carry" | "fill":
            viewer.add_labels(slices_of(truth, feature), units=("mm",) * 3)
            start = widget.fill if feature == "fill" else partial(widget.carry, 0)
        case "instances":
            shelf.put(sp.read_prior("grains.shapeprior"))
            widget.kind.value, widget.seeds.value = ALIKE, viewer.add_points(sp.read_points("seeds.csv"), units="mm")

    def once() -> float:
        pause(2000)
        viewer.dims.set_point(0, middle[0, 0] * (viewer.dims.ndim == 3))
        seconds = watch(widget, start).seconds
        if widget.progress.value() != 100:
            raise RuntimeError(widget.status.text())
        if hasattr(widget, "discard"):
            widget.discard()
            widget.labels.value.undo()
        return seconds

    return once


def cell(feature: str, interface: str) -> str:
    if interface == "command":
        command = [Path(sys.executable).with_name("shapeprior"), *COMMANDS[feature].split(), "--overwrite"]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return f"{time.perf_counter() - began:.2f}, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024}"
    once = in_widget(feature) if interface == "widget" else partial(timeit.timeit, in_python(feature), number=1)
    return f"{once():.2f}, {once():.2f}, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}"


def in_new_process(folder: str, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if "--compile" in sys.argv else {})
        command = [sys.executable, Path(__file__).resolve(), *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def main() -> None:
    print("| Feature | Size | Python | Command | Widget |\n" + "| --- " * 5 + "|")
    for size in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(folder, "--prepare", size)
            for feature in [name for name in sys.argv[1:] if name in FEATURES] or FEATURES:
                ways = [way * (way != "command" or feature in COMMANDS) for way in ("python", "command", "widget")]
                cells = (way and in_new_process(folder, "--cell", feature, way) for way in ways)
                print(f"| {feature} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--prepare", size]:
            prepare(SHAPES[size])
        case ["--cell", feature, interface]:
            print(cell(feature, interface))
        case _:
            main()
