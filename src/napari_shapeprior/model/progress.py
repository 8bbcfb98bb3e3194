"""Following one of the library's generators to its end."""

from collections.abc import Callable, Iterable
from typing import Any


def follow_to_end(steps: Iterable[Any], report: Callable[[float], object]) -> Any:
    """The last item. `report` gets the progress, from 0 to 1, at each."""
    for step in steps:
        report(step if isinstance(step, float) else getattr(step, "progress", 1))
    return step
