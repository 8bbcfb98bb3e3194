"""How the window behaves during a run: xvfb-run -a python benchmarks/viewer.py

Set NUMBA_CACHE_DIR to an empty folder to see the first run after installing.
"""

import time
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from scaling import textured_pair

import napari_shapeprior as sp

PLUGIN = "napari-shapeprior"


def watch(name: str, widget: Any, stop_after: float | None = None) -> None:
    ticks, frames, loop = [], [], QEventLoop()

    def tick() -> None:
        ticks.append(time.perf_counter())
        if stop_after is not None and ticks[-1] - ticks[0] > stop_after:
            widget.stop_button.click()
        if not widget.runner.running:
            ticks.append(time.perf_counter())
            loop.quit()

    def count(frame: Any) -> None:
        frames.extend([time.perf_counter()] * bool(frame.live))

    widget.runner.advanced.connect(count)
    timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer, timeout=tick)
    timer.start()
    ticks.append(time.perf_counter())
    widget.run_button.click()
    loop.exec()
    timer.stop()
    widget.runner.advanced.disconnect(count)
    first = f"{frames[0] - ticks[0]:.2f}" if frames else "–"
    total = f"{ticks[-1] - ticks[0]:.2f}" if stop_after is None else f"{ticks[-1] - ticks[-2]:.2f} to stop"
    print(f"| {name} | {total} | {first} | {len(frames)} | {np.diff(ticks).max():.2f} |", flush=True)


def main() -> None:
    viewer = napari.Viewer()
    print("| Run | Seconds | First frame | Frames | Longest stall |\n| --- | --- | --- | --- | --- |")
    segment = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment with shape prior")[1]
    for sample in "structure_2d", "structure_3d":
        viewer.layers.clear()
        viewer.open_sample(PLUGIN, sample)
        settle()
        for turn in "first", "again":
            watch(f"Segment, {sample[-2:].upper()} sample, {turn}", segment)
    register = viewer.window.add_plugin_dock_widget(PLUGIN, "Register")[1]
    for shape in (512, 512), (160, 192, 160):
        viewer.layers.clear()
        pair = textured_pair(shape)
        for image in pair:
            viewer.add_image(image)
        settle()
        for turn in "first", "again":
            watch(f"Register, {shape}, {turn}", register)
        began = time.perf_counter()
        sp.register(*pair)
        print(f"| The same from Python | {time.perf_counter() - began:.2f} | | | |")
    watch("The same, stopped", register, stop_after=0.6)
    viewer.close()


def settle() -> None:
    loop = QEventLoop()
    QTimer.singleShot(700, loop.quit)
    loop.exec()


if __name__ == "__main__":
    main()
