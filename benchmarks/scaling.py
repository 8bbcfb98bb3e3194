"""Time and peak memory of a registration against its size: python benchmarks/scaling.py"""

import time
import timeit
import tracemalloc

import numpy as np
from inputs import textured_pair

import napari_shapeprior as sp

SHAPES = [(side,) * 3 for side in (64, 128, 256, 384)] + [(side,) * 2 for side in (256, 1024, 4096, 8192)]


def measure(pair: tuple[np.ndarray, np.ndarray], smoothness: float | None) -> str:
    tracemalloc.start()
    began = time.perf_counter()
    sp.register(*pair, smoothness=smoothness)
    seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1] + 2 * pair[0].nbytes
    tracemalloc.stop()
    if seconds < 2:  # tracing slows the Python around small kernels
        seconds = min(timeit.repeat(lambda: sp.register(*pair, smoothness=smoothness), number=1, repeat=2))
    return f"{seconds:.2f} | {1e9 * seconds / pair[0].size:.0f} | {peak / pair[0].size:.0f}"


def main() -> None:
    print("| Shape | Seconds | ns a voxel | Peak bytes a voxel | With μ = 1: seconds | ns | bytes |")
    print("| --- " * 7 + "|")
    sp.register(*textured_pair(SHAPES[0]))
    for shape in SHAPES:
        pair = textured_pair(shape)
        print(f"| {' × '.join(map(str, shape))} | {measure(pair, None)} | {measure(pair, 1)} |", flush=True)


if __name__ == "__main__":
    main()
