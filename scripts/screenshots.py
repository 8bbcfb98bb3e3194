"""Make the pictures in docs/images from the sample data.

xvfb-run -a -s "-screen 0 1600x1000x24" python scripts/screenshots.py
"""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtTest import QTest

PLUGIN = "napari-shapeprior"
FOLDER = Path(__file__).parents[1] / "docs" / "images"


def shoot(name: str, sample: str, title: str, **choices: Any) -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1280, 760)
    viewer.open_sample(PLUGIN, sample)
    widget = viewer.window.add_plugin_dock_widget(PLUGIN, title)[1]
    for control, value in choices.items():
        getattr(widget, control).value = value
    widget.run_button.click()
    while widget.runner.running:
        QTest.qWait(50)
    viewer.reset_view()
    QTest.qWait(500)
    viewer.screenshot(FOLDER / f"{name}.png", canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    shoot("segment", "structure_2d", "Segment with shape prior")
    shoot("register", "pair", "Register")
