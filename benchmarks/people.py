"""Registering different people's images, beside other tools: python benchmarks/people.py DATA [METHOD ...]"""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
from run import PRODUCT, load_suites, register

MOST_PAIRS = 14


def main(data: Path, methods: list[str]) -> None:
    rows = []
    for name, suite in load_suites("segment", data).items():
        folder = data / suite["folder"]
        cases = sorted(path.name for path in (folder / "images").iterdir())
        pairs = {"truth": "labels", "pairs": list(pairwise(cases))[::2][:MOST_PAIRS]}
        cells = []
        for method in methods:
            with tempfile.TemporaryDirectory() as scratch:
                results = list(register(method, name, pairs, folder, Path(scratch)))
            dice, seconds = ([result[key] for result in results] for key in ("dice", "seconds"))
            cells.append(f"{np.mean(dice):.3f} ({min(dice):.2f}), {np.median(seconds):.2g} |")
        rows.append([f"| `{name}` | {len(pairs['pairs'])} |", *cells])
    # At the end, because greedy prints as it goes.
    print("| Suite | Pairs |", *(f"{method} |" for method in methods))
    print("| --- " * (2 + len(methods)) + "|")
    for row in rows:
        print(*row)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [PRODUCT])
