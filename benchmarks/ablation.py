"""The mixture against plain SSD, over a range of smoothness: python benchmarks/ablation.py DATA"""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import napari_shapeprior as sp

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
from run import PRODUCT, measure

SMOOTHNESS = 0.3, 1, 3, 10, 30


def main(data: Path) -> None:
    print("| Suite | Features | Data term |", *(f"μ = {mu} |" for mu in SMOOTHNESS))
    print("| --- " * (3 + len(SMOOTHNESS)) + "|")
    for suite, score, digits in ("lesions", "error", 2), ("brain3d", "dice", 3):
        for features in "raw", "local":
            for term in "mixture", "ssd":
                cells = []
                for mu in SMOOTHNESS:
                    options = {"features": features, "data_term": term, "smoothness": mu}
                    with patch.object(sp, "register", partial(sp.register, **options)):
                        cells.append(f"{measure('register', suite, PRODUCT, data, cases=2)[score]:.{digits}f} |")
                print(f"| `{suite}` | {features} | {term} |", *cells, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
