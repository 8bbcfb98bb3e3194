"""Using a real viewer as a person does, with Qt's own mouse and key events."""

import time

import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QPointF, Qt, QTimer
from qtpy.QtGui import QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

PLUGIN = "napari-shapeprior"
LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


def dock(viewer, name):
    return viewer.window.add_plugin_dock_widget(PLUGIN, name)[1]


def names(viewer):
    return [layer.name for layer in viewer.layers]


def shown(viewer):
    return [layer.name for layer in viewer.layers if layer.visible and layer.opacity]


def same_place(a, b):
    corners = [np.zeros(a.ndim), *(9 * np.eye(a.ndim))]
    return a.units == b.units and all(np.allclose(a.data_to_world(c), b.data_to_world(c)) for c in corners)


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        pause(10)


class Hands:
    """Positions are world coordinates in the displayed plane. Each action waits for the run that it starts."""

    def __init__(self, viewer, title):
        self.viewer, self.widget = viewer, dock(viewer, title)
        viewer.window.resize(1280, 768)
        self.canvas = viewer.window._qt_viewer.canvas.native
        pause(50)
        viewer.reset_view()

    def _send(self, kind, position, button, modifier):
        camera = self.viewer.scene.camera
        y, x = np.subtract(position, camera.center[-2:]) * camera.zoom
        at = QPointF(self.canvas.width() / 2 + x, self.canvas.height() / 2 + y)
        changed = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseMove else button
        held = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseButtonRelease else button
        QApplication.sendEvent(self.canvas, QMouseEvent(kind, at, self.canvas.mapToGlobal(at), changed, held, modifier))

    def drag(self, *path, button=LEFT, modifier=Qt.KeyboardModifier.NoModifier, wait=True, each=None):
        self._send(QEvent.Type.MouseButtonPress, path[0], button, modifier)
        for position in path[1:]:
            self._send(QEvent.Type.MouseMove, position, button, modifier)
            pause(30)
            if each:
                each()
        self._send(QEvent.Type.MouseButtonRelease, path[-1], button, modifier)
        if wait:
            self.wait()

    click = drag

    def key(self, letter, modifier=Qt.KeyboardModifier.NoModifier, wait=True):
        QTest.keyClick(self.canvas, getattr(Qt.Key, f"Key_{letter}"), modifier)
        if wait:
            self.wait()

    def undo_in_layer(self):
        self.key("Z", Qt.KeyboardModifier.ControlModifier)

    def press(self, button):
        assert button.isEnabled() and button.isVisible(), self.widget.status.text()
        QTest.mouseClick(button, LEFT)
        self.wait()

    def box(self, mask, scale=1):
        """Around a mask of the displayed plane."""
        self.press(self.widget.tools["Box"])
        index = np.argwhere(mask)
        self.drag((index.min(0) - 1.5) * scale, index.mean(0) * scale, (index.max(0) + 1.5) * scale)

    def wait(self):
        wait_until(lambda: not self.widget.runner.running)
