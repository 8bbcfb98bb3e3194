"""Running a generator in a thread worker, and handing its latest item to the window."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from napari.qt.threading import create_worker
from qtpy.QtCore import QObject, QThreadPool, QTimer, Signal

from ..model.errors import plain_message

_POLL_MILLISECONDS = 15
_FRAME_SECONDS = 0.075, 0.6  # the least and the most between frames
_SHARE = 0.12  # of the time, for drawing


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


class Runner(QObject):
    """Emits `advanced` with items as they come, then `succeeded` with the last one, or `failed` with a message."""

    advanced = Signal(object)
    succeeded = Signal(object)
    failed = Signal(str)

    def __init__(self, parent: QObject, is_drawn: Callable[[Any], bool] = lambda _: True) -> None:
        """An item is emitted again and again until it `is_drawn`, or a newer one comes."""
        super().__init__(parent)
        self._is_drawn, self._next_frame = is_drawn, 0.0
        self._drawing_since: float | None = None
        self._run: _Run | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._drain)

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

    def _drain(self) -> None:
        run = self._run
        if run is None:
            return
        if self._drawing_since is not None:
            # By now the frame has been painted too. Both hold up the solver, so costly frames come less often.
            cost, (least, most) = time.perf_counter() - self._drawing_since - _POLL_MILLISECONDS / 1000, _FRAME_SECONDS
            self._next_frame, self._drawing_since = self._drawing_since + min(max(cost / _SHARE, least), most), None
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
