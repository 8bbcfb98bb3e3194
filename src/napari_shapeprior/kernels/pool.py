"""One thread pool for the whole package.

numba's own parallel loops can abort the process when napari runs its own at the same time. Here each job writes only
its own part of the output, so results do not depend on the number of threads.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 150_000  # simple operations; fewer take less time than waking a thread
_WORTH_A_JOB = 25_000  # values; a job on fewer is mostly Python, and threads would fight over the GIL
_thread = threading.local()


def thread_count() -> int:
    """The cores this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    return 1 if getattr(_thread, "in_pool", False) else numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's work off the pool, where it would wait behind a solver's."""
    before, _thread.in_pool = getattr(_thread, "in_pool", False), True
    try:
        yield
    finally:
        _thread.in_pool = before


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "shapeprior", lambda: setattr(_thread, "in_pool", True))


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_rows(loop: Callable[..., None], rows: int, cost: int, *arguments: Any) -> None:
    """Call ``loop(*arguments, start, stop)`` over ``range(rows)``, on as many threads as `cost` operations justify."""
    if cost < 2 * _WORTH_A_THREAD:
        loop(*arguments, 0, rows)
        return
    parts = max(1, min(thread_count(), rows, cost // _WORTH_A_THREAD))
    own, *others = pairwise([rows * part // parts for part in range(parts + 1)])
    jobs = [_pool().submit(loop, *arguments, *span) for span in others]
    loop(*arguments, *own)
    for job in jobs:
        job.result()


def run_each(function: Callable[[Item], Result], items: Iterable[Item], size: float = math.inf) -> list[Result]:
    """Map over independent jobs, each on arrays of about `size` values. The kernels that they call run serially."""
    items = list(items)
    shared = thread_count() > 1 and len(items) > 1 and size >= _WORTH_A_JOB
    return list((_pool().map if shared else map)(function, items))
