"""The annotation jobs on real images: python benchmarks/annotation.py DATA

Filling is compared with ITK's morphological contour interpolation: pip install itk-morphologicalcontourinterpolation
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import itk
import numpy as np
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region

DATA = Path(sys.argv[1])
STEPS = [("hippocampus", 5, axis) for axis in range(3)] + [("liver_ct", 3, 0), ("abdomen_mr", 3, 0)]
# The suite, the ids that make the structure, and the axis across its slices.
STRUCTURES = {
    "corpus callosum": ("corpus_callosum", [1], None),
    "fetal head": ("fetal_head", [1], None),
    "white blood cell": ("blood_cells", [1, 2], None),
    "hippocampus": ("hippocampus", [1, 2], 1),
    "liver, CT": ("liver_ct", [1], 0),
    "liver, MR": ("abdomen_mr", [1], 0),
    "kidney, MR": ("abdomen_mr", [2], 0),
    "spleen, MR": ("abdomen_mr", [4], 0),
    "left ventricle": ("heart", [3], 0),
}


def cases(suite: str) -> Iterator[tuple[sp.Volume, sp.Volume]]:
    for path in sorted((DATA / suite / "labels").iterdir()):
        yield sp.read(DATA / suite / "images" / path.name), sp.read(path)


def mean_dice(labels: np.ndarray, truth: np.ndarray) -> float:
    scores = sp.dice(labels, truth)
    return float(np.mean([scores[label] for label in np.unique(truth[truth != 0]).tolist()]))


def filling() -> None:
    print("| Suite | Every | Axis | Error | Seconds | ITK's error | Its seconds | Ratio of errors |")
    for suite, step, axis in STEPS:
        rows = []
        for image, truth in cases(suite):
            used = np.flatnonzero(np.moveaxis(truth.data, axis, 0).any((1, 2)))
            keys = np.arange(used[0], used[-1] + 1, step)
            between, drawn = np.setdiff1d(np.arange(keys[0], keys[-1]), keys), np.zeros(truth.grid.shape, "u2")
            np.moveaxis(drawn, axis, 0)[keys] = np.moveaxis(truth.data, axis, 0)[keys]
            theirs = itk.image_from_array(drawn)
            theirs.SetSpacing(truth.grid.spacing[::-1].tolist())
            began = time.perf_counter()
            ours, middle = sp.fill_between(image, drawn, axis=axis), time.perf_counter()
            theirs, ended = (
                itk.array_from_image(itk.morphological_contour_interpolator(theirs, axis=2 - axis)),
                time.perf_counter(),
            )
            errors = (1 - mean_dice(one.take(between, axis), truth.data.take(between, axis)) for one in (ours, theirs))
            rows.append([*errors, middle - began, ended - middle])
        (error, their_error), (seconds, their_seconds) = np.mean(rows, 0)[:2], np.median(rows, 0)[2:]
        cells = error, seconds, their_error, their_seconds, error / their_error
        print(f"| `{suite}` | {step} | {axis} |", *(f"{cell:.3f} |" for cell in cells), flush=True)


def box_around(mask: np.ndarray) -> np.ndarray:
    """4% too wide on each side."""
    box = np.zeros_like(mask)
    box[bounding_region(mask, np.rint(0.04 * np.array(mask[bounding_region(mask)].shape)))] = True
    return box


def prompts(mask: np.ndarray) -> list[dict[str, np.ndarray]]:
    """A box, a smooth lasso a tenth of the size away, and a stroke through the thick part."""
    stroke, size = np.zeros_like(mask), mask.sum() ** 0.5
    depth = ndimage.distance_transform_edt(mask)
    lasso = ndimage.gaussian_filter(ndimage.distance_transform_edt(~mask) - depth, size / 10) < size / 10
    core, deepest = np.argwhere(depth > 0.6 * depth.max()), np.unravel_index(depth.argmax(), depth.shape)
    farthest = core[np.linalg.norm(core - deepest, axis=1).argmax()]
    stroke[tuple(np.linspace(deepest, farthest, 400).round().astype(int).T)] = True
    return [{"box": box_around(mask)}, {"lasso": lasso}, {"include": stroke & (depth > 1)}]


def clicked(planes: list[tuple[sp.Volume | np.ndarray, np.ndarray]]) -> float:
    """One click at the deepest point of each mask, with the others as examples."""
    scores = []
    for number, (picture, mask) in enumerate(planes):
        if isinstance(picture, sp.Volume):
            picture = sp.Volume(picture.data, sp.Grid.regular(mask.shape))
        prior = sp.learn([other for _, other in planes[:number] + planes[number + 1 :]], instances=True)
        click = np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)
        scores.append(mean_dice(sp.segment_instances(picture, prior, [click]).labels.data, mask))
    return float(np.mean(scores))


def outlining() -> None:
    print("| Structure | Box | Lasso | Scribble | Carried through the volume | Box around the volume | Click |")
    for name, (suite, ids, axis) in STRUCTURES.items():
        rows, planes = [], []
        for image, truth in list(cases(suite))[-6:]:
            mask = plane = np.isin(truth.data, ids)
            picture, solid = image, [np.nan] * 2
            if axis is not None:
                index, drawn = int(np.moveaxis(mask, axis, 0).sum((1, 2)).argmax()), np.zeros(mask.shape, "u1")
                plane, picture = mask.take(index, axis), image.data.take(index, axis)
                np.moveaxis(drawn, axis, 0)[index] = plane
                found = sp.carry(image, drawn, axis=axis), sp.outline(image, box=box_around(mask)).labels.data
                solid = [mean_dice(one, mask) for one in found]
            rows.append([mean_dice(sp.outline(picture, **one).labels.data, plane) for one in prompts(plane)] + solid)
            planes.append((picture, plane))
        cells = *np.mean(rows, 0), clicked(planes)
        print(f"| {name} |", *(f"{cell:.2f} |".replace("nan ", "") for cell in cells), flush=True)


if __name__ == "__main__":
    filling()
    outlining()
