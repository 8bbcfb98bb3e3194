"""A batch of many small cases, against segmenting them in memory: python benchmarks/cohort.py [CASES]"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import napari_shapeprior as sp
from napari_shapeprior.samples import occluded_structure
from napari_shapeprior.study import batch, tasks

seconds: Counter[str] = Counter()


def clock(owner: Any, name: str, kind: str) -> None:
    function: Callable[..., Any] = getattr(owner, name)

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments, **options)
        seconds[kind] += time.perf_counter() - began
        return result

    setattr(owner, name, timed)


def main(count: int) -> None:
    samples = [occluded_structure(seed=seed) for seed in range(60)]
    prior = sp.learn([one.truth for one in samples[50:]], images=[one.image for one in samples[50:]])
    clock(sp.Study, "image", "reading")
    clock(sp.Study, "propose", "writing")
    clock(tasks, "labels_overlay", "overlays")
    clock(batch, "write_report", "the report")
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            sp.write(Path(folder, f"case{number}.nii.gz"), samples[number % 50].image)
        began, memory = time.perf_counter(), []
        # The two alternate, so that both see the same machine.
        for done in sp.iter_segment_study(sp.Study(Path(folder, "out"), folder), prior):
            assert done.state == "proposed"
            memory.append(psutil.Process().memory_info().rss / 1e6)
            alone = time.perf_counter()
            sp.segment(samples[int(done.name[4:]) % 50].image, prior)
            seconds["in memory"] += time.perf_counter() - alone
        total = time.perf_counter() - began - seconds["in memory"]
    print(f"{count} cases in {total:.1f} s;", ", ".join(f"{kind} {value:.1f} s" for kind, value in seconds.items()))
    files = seconds["reading"] + seconds["writing"]
    print(f"Without reading and writing the cases, {seconds['in memory'] / (total - files):.0%} of the rate in memory.")
    print("MB after a tenth, half and all:", *(f"{memory[int(share * (count - 1))]:.0f}" for share in (0.1, 0.5, 1)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
