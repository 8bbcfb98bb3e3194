"""What Annotate and Study share: propose, correct with the mouse, undo, accept or discard."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui import widgets
from qtpy.QtWidgets import QButtonGroup, QPushButton

from ..model.errors import InputError
from . import keys
from .layers import placement_on
from .live import Picture
from .panel import Frame, Job, Panel
from .proposals import ROLE, Proposal, corrected
from .strokes import BOX, CLICK, LASSO, PAN, Stroke, enclosed, follow_drag, touched
from .teaching import Teacher
from .workspace import Workspace

_TOOLS = {
    PAN: "Leave the mouse to napari. With the other tools, Shift-drag pans.",
    CLICK: "Left-click or scribble to include, and right to exclude. On an earlier object, it reopens that.",
    BOX: "Drag a box closely around an object.",
    LASSO: "Draw loosely around an object.",
}
_UNDO_STEPS = 20


class LoopPanel(Panel):
    """What the user does during a run waits for its end, so that no quick click or key is lost."""

    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self._history: deque[Proposal] = deque(maxlen=_UNDO_STEPS)
        self._waiting: deque[Callable[[], None]] = deque()
        self._first_tool, self.teacher = BOX, Teacher()
        self.tools = {name: self.button(name, tip, partial(self.pick, name)) for name, tip in _TOOLS.items()}
        group = QButtonGroup(self)
        for button in self.tools.values():
            button.setCheckable(True)
            group.addButton(button)
        self.tools[BOX].setChecked(True)
        self.teaching = widgets.CheckBox(
            text="Learn from what I accept", value=True, tooltip="Each accepted case becomes an example in the prior."
        )
        self.accept_button = self.queued(
            "Accept", f"Write the proposal into the labels. Key: {keys.ACCEPT}.", self.accept
        )
        self.undo_button = self.queued("Undo", f"Take back the last click. Key: {keys.UNDO}.", self.undo)
        self.discard_button = self.button("Discard", f"Drop the proposal. Key: {keys.DISCARD}.", self.discard)

    def workspace(self) -> Workspace:
        """Where the user is working now."""
        raise NotImplementedError

    def begin(self, space: Workspace, stroke: Stroke, prompt: dict[str, Any]) -> Job:
        """The job for a stroke that corrects no proposal."""
        raise NotImplementedError

    def accept(self) -> None:
        raise NotImplementedError

    @property
    def proposal(self) -> Proposal | None:
        return self._history[-1] if self._history else None

    @property
    def tool(self) -> str:
        return next(name for name, button in self.tools.items() if button.isChecked())

    def pick(self, tool: str) -> None:
        self.tools[tool].setChecked(True)
        if tool != PAN and (active := self.viewer.layers.selection.active) is not None:
            active.mode = "pan_zoom"

    def queued(self, text: str, tooltip: str, action: Callable[[], None]) -> QPushButton:
        return self.button(text, tooltip, partial(self.in_turn, action))

    def in_turn(self, action: Callable[[], None] | None = None) -> None:
        self._waiting.extend([action] if action else [])
        while self._waiting and not self.runner.running:
            try:
                self._waiting.popleft()()
            except InputError as error:
                self.fail(str(error))
        self.update_buttons()

    def key_actions(self) -> dict[str, QPushButton]:
        discard = self.stop_button if self.runner.running else self.discard_button
        return super().key_actions() | {
            keys.ACCEPT: self.accept_button,
            keys.UNDO: self.undo_button,
            keys.DISCARD: discard,
        }

    def listen(self, wanted: bool) -> None:
        callbacks = self.viewer.mouse_drag_callbacks
        if wanted != (self._on_drag in callbacks):
            (callbacks.append if wanted else callbacks.remove)(self._on_drag)
        super().listen(wanted)

    def _on_drag(self, viewer: Any, event: Any) -> Iterator[None]:
        latest = next(panel for panel in keys.panels_of(viewer) if isinstance(panel, LoopPanel))
        if latest is self and self.isVisible() and self.inputs():
            yield from follow_drag(viewer, event, self.tool, self._trace, self.on_stroke)

    def _trace(self, stroke: Stroke) -> None:
        path = np.r_[stroke.points, stroke.points[:1]] if stroke.encloses else stroke.points
        # On the image's own grid, and within it, so that the sliders keep their steps and their range.
        image = self.inputs()[0]
        path = np.array([image.world_to_data(point) for point in path[:: 1 + len(path) // 100]]).clip(
            0, image.level_shapes[0][: image.ndim] - 1
        )
        look = placement_on(image) | {"vector_style": "line", "edge_color": "yellow", "opacity": 1}
        width = 2 / self.viewer.scene.camera.zoom / image.extent.step[-1]
        lines = np.stack([path[:-1], np.diff(path, axis=0)], 1)
        self.live.show("stroke", Picture("vectors", "stroke", lines, look, {"edge_width": width}))

    def on_stroke(self, stroke: Stroke) -> None:
        self.live.retire("stroke", tidy=False)
        try:
            space = self.workspace()
        except InputError as error:
            self.fail(str(error))
        else:
            self.in_turn(partial(self._use, space, stroke))

    def _use(self, space: Workspace, stroke: Stroke) -> None:
        if self.proposal is not None and self.proposal.space.key != space.key:
            raise InputError(f"A proposal is waiting on {self.proposal.space.name}. Accept or discard it first.")
        grid, index = space.image.grid, space.index(stroke.points)
        if stroke.encloses:
            prompt: dict[str, Any] = {stroke.tool.lower(): enclosed(index, grid)}
        else:
            prompt = {"include" if stroke.include else "exclude": grid.to_physical(touched(index, grid))}
        if self.proposal is None:
            self._first_tool = self.tool
        self.start(
            partial(corrected, self.proposal, prompt)
            if self.corrects(stroke) and self.proposal
            else self.begin(space, stroke, prompt)
        )

    def corrects(self, stroke: Stroke) -> bool:
        """Whether it would change a proposal, not begin one."""
        return not stroke.encloses

    def clear(self) -> None:
        """A proposal outlives a run."""
        self.live.retire("stroke", tidy=False)

    def succeed(self, frame: Frame) -> None:
        if isinstance(frame.outcome, Proposal):
            self._history.append(frame.outcome)
            self.tools[CLICK if self.tool != PAN else PAN].setChecked(True)
        super().succeed(frame)
        self.finished(frame.outcome)
        self.in_turn()

    def finished(self, outcome: Any) -> None:
        """Use what a job has made, before the next one begins."""

    def abandon(self, status: str) -> None:
        self._waiting.clear()
        super().abandon(status)
        self._show()
        self.status.setText(status)

    def _show(self) -> None:
        if self.proposal is None:
            self.live.retire()
        else:
            self.live.retire(ROLE, tidy=False)  # it may have shown something else, in another place
            self.draw(self.proposal.frame())
        self.update_buttons()

    def undo(self) -> None:
        if len(self._history) > 1:
            self._history.pop()
            self._show()
        else:
            self.discard()

    def discard(self) -> None:
        if self._history:
            self._history.clear()
            self.tools[self._first_tool].setChecked(True)
            self.status.setText("Discarded.")
        self._show()

    def commit(self) -> Proposal | None:
        """Write the proposal, if any, into the labels."""
        if (proposal := self.proposal) is not None:
            proposal.space.write(proposal.edit())
            self.discard()
            self.status.setText("Accepted. Ctrl-Z in the Labels layer takes it back.")
        return proposal

    def leave(self) -> None:
        self.stop()
        self.discard()
        super().leave()

    def update_buttons(self) -> None:
        layers = self.viewer.layers
        if (proposal := self.proposal) and not (
            proposal.space.image_layer in layers and proposal.space.labels_layer in layers
        ):
            self.discard()
        super().update_buttons()
        for button in self.accept_button, self.undo_button:
            button.setEnabled(self.proposal is not None or self.runner.running)
        self.discard_button.setEnabled(self.proposal is not None and not self.runner.running)
