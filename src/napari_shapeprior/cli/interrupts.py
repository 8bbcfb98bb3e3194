"""Making sure that Ctrl-C stops a command. Python drops one that lands in a finaliser, often without a trace."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


class Interrupts:
    """Watches for Ctrl-C from its creation until `close`."""

    def __init__(self) -> None:
        self._pressed = False
        self._report, sys.unraisablehook = sys.unraisablehook, self._again
        # A shell starts background jobs with Ctrl-C ignored, and they must stay so.
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        self._handles = is_usual and threading.current_thread() is threading.main_thread()
        if self._handles:
            signal.signal(signal.SIGINT, self._press)

    def _press(self, *_: object) -> None:
        self._pressed = True
        raise KeyboardInterrupt

    def _again(self, ignored: "sys.UnraisableHookArgs") -> None:
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            self._report(ignored)

    def between(self, items: Iterable[Item]) -> Iterator[Item]:
        """Stop after the item during which one was lost."""
        for item in items:
            if self._pressed:
                raise KeyboardInterrupt
            yield item

    def close(self) -> None:
        sys.unraisablehook = self._report
        if self._handles:
            signal.signal(signal.SIGINT, signal.default_int_handler)
