"""A viewer with the sample data, and both widgets ready to run."""

from typing import Any

import napari

_PLUGIN = "napari-shapeprior"
_BESIDE = (0, 210)  # the pair goes to the right of the structure


def prepare(viewer: Any) -> tuple[Any, Any]:
    """Returns the Segment and the Register widget."""
    fixed, moving = viewer.open_sample(_PLUGIN, "pair")
    fixed.translate = moving.translate = _BESIDE
    _, register = viewer.window.add_plugin_dock_widget(_PLUGIN, "Register")
    viewer.open_sample(_PLUGIN, "structure_2d")
    _, segment = viewer.window.add_plugin_dock_widget(_PLUGIN, "Segment with shape prior")
    viewer.reset_view()
    return segment, register


def show_demo() -> None:
    prepare(napari.Viewer(title="Shape prior demo: press Run"))
    napari.run()
