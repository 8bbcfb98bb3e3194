import os
import sys
from pathlib import Path

import pytest
from cohorts import case
from hands import PLUGIN
from npe2 import PluginManifest
from qtpy.QtCore import Qt, QThreadPool

import napari_shapeprior as sp
from napari_shapeprior.plugin.shelf import shelf


@pytest.fixture(scope="session")
def data():
    """The folder of real images, which is not part of the project."""
    folder = Path(os.environ.get("SHAPEPRIOR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "suites.json").exists():
        pytest.skip("set SHAPEPRIOR_DATA to the folder of evaluation data")
    return folder


@pytest.fixture(scope="session")
def prior_file(tmp_path_factory):
    """A prior with images, for the cases in `cohorts`."""
    images, labels = zip(*map(case, range(101, 105)), strict=True)
    sp.write(path := tmp_path_factory.mktemp("prior") / "bean.shapeprior", sp.learn(labels, images=images))
    return path


@pytest.fixture
def viewer(request, npe2pm):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("needs a display")
    shelf.put(None)
    npe2pm.register(PluginManifest.from_distribution(PLUGIN))
    viewer = request.getfixturevalue("make_napari_viewer")(show=True)
    yield viewer
    for widget in list(viewer.window.dock_widgets.values()):
        viewer.window.remove_dock_widget(getattr(widget, "native", widget))
    assert QThreadPool.globalInstance().waitForDone(120_000)


@pytest.fixture
def run(qtbot):
    def click_and_wait(widget):
        assert widget.run_button.isEnabled(), widget.status.text()
        qtbot.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)
        qtbot.waitUntil(lambda: not widget.runner.running, timeout=120_000)
        return widget.result

    return click_and_wait
