"""Score napari-shapeprior beside its peers on real data, in one run.

    python run.py register brain3d --data DATA --methods shapeprior,greedy
    python run.py segment all --data DATA    # examples with images; nothing drawn
    python run.py outline all --data DATA    # example masks alone, and a loose box round the structure

Every result is read back and scored with SimpleITK. Times are medians per case, in memory and warm,
without reading files; the time to learn a prior is shown apart. Of the peers, only `sam` gets colour.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from peers import PEERS, from_field, like
from scipy import ndimage

PRODUCT = "shapeprior"
STRUCTURE = {"hippocampus": (1, 2), "blood_cells": (1, 2)}  # what `outline` finds; label 1 elsewhere
Row = dict[str, float]


def read_grey(path: Path) -> sitk.Image:
    image = sitk.ReadImage(str(path))
    if image.GetNumberOfComponentsPerPixel() > 1:
        return like(sitk.GetArrayFromImage(image)[..., :3].mean(-1, dtype="f4"), image)
    return sitk.Cast(image, sitk.sitkFloat32)


def read_labels(path: Path) -> sitk.Image:
    return sitk.ReadImage(str(path), sitk.sitkUInt16)


def timed(call: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*args, **options), time.perf_counter() - start


def dice(a: np.ndarray, b: np.ndarray) -> float:
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def hd95(a: np.ndarray, b: np.ndarray, spacing: tuple[float, ...]) -> float:
    if not a.any():
        return float(np.linalg.norm(np.multiply(a.shape, spacing)))
    (crop,) = ndimage.find_objects((a | b).astype("u1"))
    edge_a, edge_b = (m[crop] & ~ndimage.binary_erosion(m[crop]) for m in (a, b))
    return max(
        float(np.percentile(ndimage.distance_transform_edt(~far, spacing)[near], 95))
        for near, far in ((edge_a, edge_b), (edge_b, edge_a))
    )


def score_labels(found: sitk.Image, truth: sitk.Image) -> Row:
    a = sitk.GetArrayFromImage(sitk.Resample(found, truth, sitk.Transform(), sitk.sitkNearestNeighbor))
    b = sitk.GetArrayFromImage(truth)
    pairs = [(a == i, b == i) for i in np.unique(b[b > 0])]
    return {
        "dice": np.mean([dice(*pair) for pair in pairs]),
        "hd95": np.mean([hd95(*pair, truth.GetSpacing()[::-1]) for pair in pairs]),
    }


def jacobian(transform: sitk.Transform, grid: sitk.Image) -> np.ndarray:
    n = grid.GetDimension()
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    field = sitk.GetArrayFromImage(sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *geometry))
    voxels = field @ np.linalg.inv(np.reshape(grid.GetDirection(), (n, n)) * grid.GetSpacing()).T.astype("f4")
    slopes = np.stack(np.gradient(voxels, axis=tuple(range(n)))[::-1], -1)
    return np.linalg.det(slopes[(slice(2, -2),) * n] + np.eye(n, dtype="f4"))


def score_transform(transform: sitk.Transform, suite: dict, folder: Path, pair: list[str], grid: sitk.Image) -> Row:
    if suite["truth"] == "labels":
        truth, moving = (read_labels(folder / "labels" / name) for name in pair)
        a = sitk.GetArrayFromImage(sitk.Resample(moving, truth, transform, sitk.sitkNearestNeighbor))
        b = sitk.GetArrayFromImage(truth)
        ids = suite.get("only") or set(np.unique(b)) - {0, *suite.get("ignore", ())}
        row = {"dice": np.mean([dice(a == i, b == i) for i in ids])}
    else:
        files = (folder / "landmarks" / f"{name.split('.')[0]}.csv" for name in pair)
        fixed, moving = (np.loadtxt(file, delimiter=",", skiprows=1) for file in files)
        row = {
            "error": np.mean(
                [np.linalg.norm(transform.TransformPoint(p) - q) for p, q in zip(fixed, moving, strict=False)]
            )
        }
    return row | {"folded%": 100 * (jacobian(transform, grid) <= 0).mean()}


def register(method: str, name: str, suite: dict, folder: Path, scratch: Path) -> Iterator[Row]:
    for number, pair in enumerate(suite["pairs"]):
        paths = [folder / "images" / case for case in pair]
        fixed, moving = map(read_grey, paths)
        if method == PRODUCT:
            import napari_shapeprior as sp

            volumes = [sp.read(path) for path in paths]
            if number == 0:
                sp.register(*volumes)
            result, seconds = timed(sp.register, *volumes)
            sp.write(scratch / "field.nrrd", result.transform)
            transform = from_field(sitk.ReadImage(str(scratch / "field.nrrd")))
        else:
            transform, seconds = timed(PEERS["register"][method], fixed, moving, suite.get("multimodal", False))
        yield score_transform(transform, suite, folder, pair, fixed) | {"seconds": seconds}


def product_labels(image: Path, prior: Any, scratch: Path, warm: bool, **options: Any) -> tuple[sitk.Image, float]:
    import napari_shapeprior as sp

    volume = sp.read(image)
    if warm:
        sp.segment(volume, prior, **options)
    result, seconds = timed(sp.segment, volume, prior, **options)
    sp.write(scratch / "labels.nrrd", result.labels)
    return read_labels(scratch / "labels.nrrd"), seconds


def segment(method: str, name: str, suite: dict, folder: Path, scratch: Path) -> Iterator[Row]:
    warm = True
    for fold in suite["folds"]:
        images, labels = ([folder / kind / case for case in fold["examples"]] for kind in ("images", "labels"))
        if method == PRODUCT:
            import napari_shapeprior as sp

            if warm:
                sp.learn([*map(sp.read, labels[:3])], images=[*map(sp.read, images[:3])])
            prior, learning = timed(sp.learn, [*map(sp.read, labels)], images=[*map(sp.read, images)])
        else:
            examples, learning = list(zip(map(read_grey, images), map(read_labels, labels), strict=False)), 0.0
        for case in fold["targets"]:
            if method == PRODUCT:
                found, seconds = product_labels(folder / "images" / case, prior, scratch, warm)
                warm = False
            else:
                found, seconds = timed(PEERS["segment"][method], read_grey(folder / "images" / case), examples)
            yield score_labels(found, read_labels(folder / "labels" / case)) | {"learn": learning, "seconds": seconds}


def loose_box(mask: sitk.Image, rng: np.random.Generator) -> sitk.Image:
    """The bounding box with each face moved by up to 5% of the size inwards or 10% outwards."""
    array = sitk.GetArrayFromImage(mask)
    sides = []
    for side in ndimage.find_objects(array)[0]:
        before, after = np.rint(rng.uniform(-0.05, 0.1, 2) * (side.stop - side.start)).astype(int)
        sides.append(slice(max(side.start - before, 0), side.stop + after))
    box = np.zeros_like(array)
    box[tuple(sides)] = 1
    return like(box, mask)


def outline(method: str, name: str, suite: dict, folder: Path, scratch: Path) -> Iterator[Row]:
    def structure(case: str) -> sitk.Image:
        labels = read_labels(folder / "labels" / case)
        return like(np.isin(sitk.GetArrayFromImage(labels), STRUCTURE.get(name, (1,))).astype("u1"), labels)

    def as_volume(image: sitk.Image) -> Any:
        sitk.WriteImage(image, str(scratch / "mask.nrrd"))
        return sp.read(scratch / "mask.nrrd")

    rng, warm = np.random.default_rng(0), True
    for fold in suite["folds"]:
        masks, learning = [structure(case) for case in fold["examples"]], 0.0
        if method == PRODUCT:
            import napari_shapeprior as sp

            if warm:
                sp.learn([as_volume(mask) for mask in masks[:3]])
            prior, learning = timed(sp.learn, [as_volume(mask) for mask in masks])
        for case in fold["targets"]:
            truth = structure(case)
            box = loose_box(truth, rng)
            if method == PRODUCT:
                found, seconds = product_labels(folder / "images" / case, prior, scratch, warm, box=as_volume(box))
                warm = False
            else:
                image = (sitk.ReadImage if method == "sam" else read_grey)(folder / "images" / case)
                found, seconds = timed(PEERS["outline"][method], image, masks, box)
            yield score_labels(found, truth) | {"learn": learning, "seconds": seconds}


TASKS = {"register": register, "segment": segment, "outline": outline}


def load_suites(task: str, data: Path) -> dict[str, dict]:
    return json.loads((data / "suites.json").read_text())["register" if task == "register" else "segment"]


def measure(task: str, name: str, method: str, data: Path, cases: int = 1000) -> Row:
    """Mean scores, the worst case and the median time of one method on one suite."""
    suite = load_suites(task, data)[name]
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        if method != PRODUCT:
            warnings.simplefilter("ignore")
        results = TASKS[task](method, name, suite, data / suite["folder"], Path(scratch))
        rows = [row for _, row in zip(range(cases), results, strict=False)]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    summary = {key: (np.median if key in ("seconds", "learn") else np.mean)(column) for key, column in columns.items()}
    worst = min(columns["dice"]) if "dice" in columns else max(columns["error"])
    return {key: float(value) for key, value in (summary | {"worst": worst, "cases": len(rows)}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("suites", help="names with commas between, or 'all'")
    parser.add_argument("--methods", default=PRODUCT, help=f"{PRODUCT} or a name in peers.PEERS, with commas between")
    parser.add_argument("--cases", type=int, default=1000, help="at most this many cases a suite")
    parser.add_argument("--data", type=Path, required=True, help="the folder with suites.json")
    args = parser.parse_args()
    for name in load_suites(args.task, args.data) if args.suites == "all" else args.suites.split(","):
        for method in args.methods.split(","):
            row = measure(args.task, name, method, args.data, args.cases)
            print(f"{args.task} {name:16} {method:14}", *(f"{k}={v:.4g}" for k, v in row.items()), flush=True)


if __name__ == "__main__":
    main()
