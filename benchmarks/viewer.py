"""How the window behaves during a run: xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/viewer.py

Set NUMBA_CACHE_DIR to an empty folder to see the first run after installing.
"""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import napari
import numpy as np
from inputs import structure, textured_pair
from qtpy.QtCore import QCoreApplication, QEventLoop, Qt, QTimer
from qtpy.QtOpenGLWidgets import QOpenGLWidget

import napari_shapeprior as sp
from napari_shapeprior.plugin.shelf import shelf

PLUGIN = "napari-shapeprior"
VOLUME, PLANE = (300, 512, 512), (2048, 2048)


@dataclass(frozen=True)
class Watched:
    seconds: float
    first_frame: float
    frames: int
    longest_stall: float


def pause(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def watch(widget: Any, start: Callable[[], None] | None = None) -> Watched:
    """From the click until the run has ended. A stall is a gap between two ticks of a 5 ms timer.

    A frame counts when the canvas has painted it, and so does the end of the run.
    """
    ticks, painted, unpainted, loop = [], [], [], QEventLoop()
    canvas = widget.window().findChild(QOpenGLWidget)

    def tick() -> None:
        ticks.append(time.perf_counter())
        if not widget.runner.running and not unpainted:
            loop.quit()

    def note(frame: Any) -> None:
        if frame.live:
            unpainted.append(frame)

    def count() -> None:
        if unpainted:
            painted.append(time.perf_counter())
            unpainted.clear()

    links = [(widget.runner.advanced, note), (widget.runner.succeeded, note), (canvas.frameSwapped, count)]
    for signal, slot in links:
        signal.connect(slot)
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer, timeout=tick)
    timer.start()
    ticks.append(time.perf_counter())
    (start or widget.run_button.click)()
    loop.exec()
    timer.stop()
    for signal, slot in links:
        signal.disconnect(slot)
    return Watched(ticks[-1] - ticks[0], (painted or ticks[-1:])[0] - ticks[0], len(painted), np.diff(ticks).max())


def napari_alone(viewer: Any) -> None:
    """What the window needs to add a layer, with no run going on."""

    data, seconds = np.zeros(VOLUME, np.uint8), []
    viewer.add_image(data)
    for _ in range(5):
        pause(300)
        seconds.append(timeit.timeit(lambda: (viewer.add_labels(data), QCoreApplication.processEvents()), number=1))
    print(f"napari alone: {np.median(seconds):.3f} s to add a layer")


def compare(name: str, widget: Any, in_python: Callable[[], object]) -> None:
    """The first run, which makes the live layers; then medians, with and without drawing the frames before the last."""

    def run(streaming: bool) -> Watched:
        pause(1200)
        return watch(widget, None if streaming else quietly)

    def quietly() -> None:
        widget.run_button.click()
        widget.runner._next_frame = np.inf

    first, rounds = run(True), [(run(True), run(False), timeit.timeit(in_python, number=1)) for _ in range(3)]
    again = sorted((streamed for streamed, _, _ in rounds), key=lambda watched: watched.seconds)[1]
    quiet, alone = np.median([(watched.seconds, seconds) for _, watched, seconds in rounds], 0)
    for turn, watched in ("first", first), ("again", again):
        rate = watched.frames / max(watched.seconds - watched.first_frame, 1e-3)
        cells = watched.seconds, quiet, alone, watched.first_frame, rate, watched.longest_stall
        print(f"| {name}, {turn} |", *(f"{cell:.2f} |" for cell in cells), flush=True)


def fresh_widget(viewer: Any, title: str) -> Any:
    for widget in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(widget)
    viewer.layers.clear()
    return viewer.window.add_plugin_dock_widget(PLUGIN, title)[1]


def main() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1280, 768)
    print(
        "| Run | Seconds | Without streaming | In Python | First frame | Frames a second | Longest stall |\n"
        + "| --- " * 7
        + "|"
    )
    for shape in VOLUME, PLANE:
        image, _, box, examples = structure(shape)
        widget = fresh_widget(viewer, "Segment with shape prior")
        shelf.put(prior := sp.learn(examples))
        viewer.add_image(image)
        corners = np.array([[side.start, side.stop - 1] for side in box]).T
        viewer.add_shapes([corners], shape_type="line")
        mask = sp.Volume.from_array(np.ones(corners[1] - corners[0] + 1, bool), origin=corners[0])
        compare(f"Segment, {shape}", widget, partial(sp.segment, image, prior, box=mask))
    for shape in VOLUME, PLANE:
        widget, pair = fresh_widget(viewer, "Register"), textured_pair(shape)
        for image in pair:
            viewer.add_image(image)
        compare(f"Register, {shape}", widget, partial(sp.register, *pair))
    fresh_widget(viewer, "Register")
    napari_alone(viewer)
    viewer.close()


if __name__ == "__main__":
    main()
