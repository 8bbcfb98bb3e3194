"""Running a generator in a thread worker, and handing its latest item to the window."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from napari.qt.threading import create_worker
from qtpy.QtCore import QObject, QThreadPool, QTimer, Signal
from qtpy.QtWidgets import QWidget

from ..model.errors import plain_message

_POLL_MILLISECONDS = 15
_FRAME_SECONDS = 0.075, 0.6  # the least and the most between frames
_SHARE = 0.12  # of the time, for drawing
_LONG_SECONDS = 0.03  # to hand over one item


@dataclass(eq=False)
class _Run:
    """What one worker shares with the window. Only the latest item is kept, so slow drawing queues nothing."""

    latest: deque[Any] = field(default_factory=lambda: deque(maxlen=1))
    unfinished: Any = None
    outcome: tuple[Any, Exception | None] | None = None
    cancelled: bool = False


def _work(run: _Run, job: Callable[[], Iterator[Any]]) -> Iterator[None]:
    # Every error is caught here: after a RuntimeError, napari's worker would signal neither failure nor an end.
    item = None
    try:
        for item in job():
            if run.cancelled or not threading.main_thread().is_alive():
                return
            run.latest.append(item)
            yield  # lets napari end the worker when the application quits
        run.outcome = item, None
    except Exception as error:
        run.outcome = None, error


@atexit.register
def _wait_for_workers() -> None:
    """Qt aborts the process if it is torn down under a worker."""
    if (pool := QThreadPool.globalInstance()) is not None:
        pool.waitForDone()


class _PaintLater(QTimer):
    """Qt would paint before it next looks at keys and clicks, which would then wait for both.

    This belongs to the window, so that it outlives a dock that is closed meanwhile, and keeps neither alive.
    """

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        window.setUpdatesEnabled(False)
        self.start(1)

    def timerEvent(self, _: object) -> None:
        cast(QWidget, self.parent()).setUpdatesEnabled(True)
        self.stop()
        self.deleteLater()


class Runner(QObject):
    """Emits `advanced` with items as they come, then `succeeded` with the last one, or `failed` with a message."""

    advanced = Signal(object)
    succeeded = Signal(object)
    failed = Signal(str)

    def __init__(self, parent: QWidget, is_drawn: Callable[[Any], bool] = lambda _: True) -> None:
        """An item is emitted again and again until it `is_drawn`, or a newer one comes."""
        super().__init__(parent)
        self._panel, self._is_drawn, self._next_frame = parent, is_drawn, 0.0
        self._drawing_since: float | None = None
        self._costs = deque([0.0], 2)  # one slow frame, such as one with a new layer, says nothing about the next
        self._run: _Run | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)

    @property
    def running(self) -> bool:
        return self._run is not None

    def start(self, job: Callable[[], Iterator[Any]]) -> None:
        self.cancel()
        self._run = _Run()
        create_worker(_work, self._run, job, _start_thread=True)
        # A run that ends at once is drawn only once.
        self._next_frame, self._drawing_since = time.perf_counter() + _FRAME_SECONDS[0], None
        self._timer.start(_POLL_MILLISECONDS)

    def cancel(self) -> None:
        """Let go of the worker at once; it ends by itself at its next item, even if it is compiling now."""
        if self._run is not None:
            self._run.cancelled = True
        self._run = None
        self._timer.stop()

    def _poll(self) -> None:
        window, began = self._panel.window(), time.perf_counter()
        if self._run is not None and window is not None and window.updatesEnabled():
            self._drain(self._run)
            if time.perf_counter() - began > _LONG_SECONDS:
                _PaintLater(window)

    def _drain(self, run: _Run) -> None:
        if self._drawing_since is not None:
            # By now the frame has been painted too. Both hold up the solver, so costly frames come less often.
            self._costs.append(time.perf_counter() - self._drawing_since - _POLL_MILLISECONDS / 1000)
            self._next_frame = self._drawing_since + float(np.clip(min(self._costs) / _SHARE, *_FRAME_SECONDS))
            self._drawing_since = None
        result, problem = run.outcome or (None, None)
        if problem is not None or (run.outcome and self._is_drawn(result)):
            self.cancel()
            self.succeeded.emit(result) if problem is None else self.failed.emit(plain_message(problem))
        elif run.outcome:
            self.advanced.emit(result)
        elif (run.latest or run.unfinished) and (began := time.perf_counter()) >= self._next_frame:
            self.advanced.emit(item := run.latest.pop() if run.latest else run.unfinished)
            run.unfinished = None if self._is_drawn(item) else item
            self._drawing_since = None if run.unfinished else began
