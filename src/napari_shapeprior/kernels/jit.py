"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

# All of fastmath but the assumption of finite values: NaN marks missing data.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop that releases the GIL.

    The cache notices changes to the kernel's own file only, so a kernel calls nothing from another file.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS)(function)


def as_float32(array: ArrayLike) -> Array:
    """The array in the one layout that kernels are compiled for, copied only if need be."""
    out = np.ascontiguousarray(array, np.float32)
    return out if out.flags.behaved else out.copy()
