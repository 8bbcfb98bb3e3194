"""The hot kernels against this machine's limits: python benchmarks/kernels.py"""

import timeit
from collections.abc import Callable

import numba
import numpy as np

from napari_shapeprior.kernels import filters, levelset, moments, sampling
from napari_shapeprior.kernels.pool import run_rows

SHAPE = (192, 256, 256)  # far larger than the caches
VOXELS = int(np.prod(SHAPE))


def best(call: Callable[[], object]) -> float:
    call()
    return min(timeit.repeat(call, number=1, repeat=5))


@numba.njit(nogil=True)
def _add(a, b, out, start, stop):
    for row in range(start, stop):
        for x in range(a.shape[1]):
            out[row, x] = a[row, x] + b[row, x]


@numba.njit(nogil=True, fastmath=True)
def _polynomial(values, start, stop):
    for row in range(start, stop):
        line = values[row]
        for _ in range(2000):
            for x in range(len(line)):
                total = t = line[x]
                for _ in range(16):
                    total = total * t + np.float32(0.25)
                line[x] = total


def main() -> None:
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 1, *SHAPE), "f4")
    rows = [array.reshape(-1, 4096) for array in (a, b)]
    # Into a new array, as the kernels do: the system's clearing of fresh pages is part of the limit.
    bandwidth = 12 * VOXELS / best(lambda: run_rows(_add, len(rows[0]), VOXELS, *rows, np.empty_like(rows[0])))
    small = np.full((16, 4096), 0.1, "f4")
    flops = 32 * 2000 * small.size / best(lambda: run_rows(_polynomial, len(small), VOXELS, small))
    print(f"Limits: {bandwidth / 1e9:.0f} GB/s, {flops / 1e9:.0f} GFLOP/s\n")

    field = filters.smooth(rng.random((3, *SHAPE), "f4"), (2, 2, 2))
    coarse, sizes = filters.resize(field, tuple(size // 2 for size in SHAPE)), np.ones(3)
    # The bytes that each pass must read and write, and the arithmetic, for each voxel.
    cases = {
        "smooth, σ = 1": (lambda: filters.smooth(a, (1, 1, 1)), 24, 39),
        "enlarge a field": (lambda: filters.resize(coarse, SHAPE), 31.5, 16),
        "warp": (lambda: sampling.warp(a, np.eye(4), SHAPE, field, np.nan), 20, 63),
        "moments": (lambda: moments.moments(a, b, (2, 2, 2)), 13.5, 56),
        "level-set step": (lambda: levelset.descend(a[0], b[0], b[0], b[0], sizes, 1, 1, 0.1, 1), 60, 42),
    }
    print("| Kernel | ns a voxel | GB/s | GFLOP/s | Share of the nearer limit |\n| --- | --- | --- | --- | --- |")
    for name, (call, size, operations) in cases.items():
        rate = VOXELS / best(call)
        share = max(size * rate / bandwidth, operations * rate / flops)
        print(f"| {name} | {1e9 / rate:.2f} | {size * rate / 1e9:.0f} | {operations * rate / 1e9:.0f} | {share:.0%} |")


if __name__ == "__main__":
    main()
