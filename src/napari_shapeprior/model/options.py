"""Checks on the options of the public functions."""

import math
from collections.abc import Collection
from numbers import Real

from .errors import InputError


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}. Use one of {', '.join(map(repr, choices))}.")


def check_range(name: str, value: object, least: float, most: float = math.inf) -> None:
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} is {value!r}. Give a number {allowed}.")
