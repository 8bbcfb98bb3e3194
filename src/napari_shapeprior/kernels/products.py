"""Matrix products on our own threads. BLAS starts threads that keep spinning afterwards, and slow everything else."""

import numpy as np

from .jit import Array, as_float32, kernel
from .pool import run_rows

_COLUMNS = 512  # at a time, so that they stay in the cache


@kernel
def _multiply(a: Array, b: Array, out: Array, start: int, stop: int) -> None:
    inner = len(b)
    for begin in range(start * _COLUMNS, min(stop * _COLUMNS, b.shape[1]), _COLUMNS):
        n = min(_COLUMNS, b.shape[1] - begin)
        for i in range(len(a)):
            total, row = out[i, begin : begin + n], a[i]
            total.fill(0)
            for k in range(0, inner - 3, 4):
                p, q, r, s = b[k, begin:], b[k + 1, begin:], b[k + 2, begin:], b[k + 3, begin:]
                t, u, v, w = row[k], row[k + 1], row[k + 2], row[k + 3]
                for x in range(n):
                    total[x] += t * p[x] + u * q[x] + v * r[x] + w * s[x]
            for k in range(inner - inner % 4, inner):
                p, t = b[k, begin:], row[k]
                for x in range(n):
                    total[x] += t * p[x]


def multiply(a: Array, b: Array) -> Array:
    """``a @ b`` in float32, where `b` has long rows."""
    out = np.empty((len(a), b.shape[1]), np.float32)
    run_rows(_multiply, -(-b.shape[1] // _COLUMNS), out.size * len(b) // 16, as_float32(a), as_float32(b), out)
    return out
