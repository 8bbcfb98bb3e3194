"""What learning from examples gives, beyond the yardstick's tables: python benchmarks/examples.py DATA [PART ...]

The parts are `counts` (Dice against the number of examples), `stages` (an ablation, and the confidence), `absent`
(images without the structure), `turned` and `askew` (any orientation, from images and from masks), `several`
(structures, from masks), `lacking` (a structure that few examples have), `placing` (rough boxes, a click), `clicks` and
`mistakes` (simulated corrections) and `costs` (many examples, many structures).
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region, homogeneous
from napari_shapeprior.segmentation.canvas import Canvas
from napari_shapeprior.segmentation.finding import find
from napari_shapeprior.segmentation.proposal import propose
from napari_shapeprior.segmentation.weights import SPARSITY

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
from run import STRUCTURE, load_suites, loose_box

DATA = Path(sys.argv[1])
SUITES = load_suites("segment", DATA)

UNRELATED = {
    2: {"corpus_callosum", "fetal_head", "blood_cells", "brain2d", "histology"},
    3: {"hippocampus", "lesions", "heart"},
}


@cache
def read(suite: str, kind: str, case: str) -> sp.Volume:
    return sp.read(DATA / suite / kind / case)


@cache
def prior_for(suite: str, examples: tuple[str, ...]) -> sp.Prior:
    return sp.learn([read(suite, "labels", c) for c in examples], images=[read(suite, "images", c) for c in examples])


def cases(suite: str, count: int = 10) -> Iterator[tuple[sp.Prior, sp.Volume, sp.Volume]]:
    for fold in SUITES[suite]["folds"]:
        for case in fold["targets"]:
            yield (
                prior_for(suite, tuple(fold["examples"][:count])),
                read(suite, "images", case),
                read(suite, "labels", case),
            )


def mean_dice(labels: sp.Volume, truth: sp.Volume) -> float:
    return float(np.mean(list(sp.dice(labels, truth).values())))


def row(suite: str, *cells: float) -> None:
    print(f"| `{suite}` |", *(f"{cell:.3f} |" for cell in cells), flush=True)


def counts(suite: str) -> None:
    """With 1, 3, 5 and 10 examples."""
    row(
        suite, *(np.mean([mean_dice(sp.segment(x, p).labels, y) for p, x, y in cases(suite, n)]) for n in (1, 3, 5, 10))
    )


def stages(suite: str) -> None:
    """Vote, sparse weights, level set; then the rank correlation of the confidence with the true Dice."""
    rows = []
    for prior, image, truth in cases(suite):
        found, canvas, everyone = sp.segment(image, prior), Canvas(image), np.arange(len(prior))
        pose = find(canvas, prior.shapes, prior.atlas, None)[0]
        scores = []
        for sparsity in None, SPARSITY:
            drafts = propose(
                canvas, prior.shapes, prior.atlas.template, pose, everyone, prior.atlas.deform, sparsity
            ).drafts
            outlines = {
                label: replace(o, contour=replace(o.contour, phi=0.5 - drafts[label].vote, grid=drafts[label].grid))
                for label, o in found.outlines.items()
            }
            scores.append(mean_dice(replace(found, outlines=outlines, whole=None).labels_on(image.grid), truth))
        rows.append([*scores, mean_dice(found.labels, truth), found.confidence, bool(found.problem)])
    *means, _, flagged = np.mean(rows, 0)
    row(suite, *means, stats.spearmanr(*np.transpose(rows)[2:4]).statistic, flagged)


def absent(suite: str) -> None:
    """The share of images that are flagged: of unrelated suites, and of its own with the structures painted over."""
    prior, own, _ = next(cases(suite))
    flags = []
    for other in UNRELATED[own.grid.ndim] - {suite}:
        for path in sorted((DATA / other / "images").iterdir())[:3]:
            image = sp.read(path)
            grey = image.data.mean(-1) if image.has_channels else image.data
            data = np.stack([grey] * own.data.shape[-1], -1) if own.has_channels else grey
            try:
                flags.append(sp.segment(sp.Volume(data, image.grid), prior).problem is not None)
            except sp.InputError:
                flags.append(True)
    emptied = [sp.segment(painted_over(image, truth), one).problem is not None for one, image, truth in cases(suite)]
    row(suite, np.mean(flags), np.mean(emptied))


def painted_over(image: sp.Volume, labels: sp.Volume) -> sp.Volume:
    """With the surroundings mirrored into the structures and a rim around them."""
    inside = labels.data > 0
    inside = ndimage.binary_dilation(inside, iterations=max(2, int(0.06 * inside.sum() ** (1 / inside.ndim))))
    nearest = ndimage.distance_transform_edt(inside, return_distances=False, return_indices=True)
    mirrored = 2 * nearest - np.indices(inside.shape)
    return replace(
        image, data=image.data[*(at.clip(0, size - 1) for at, size in zip(mirrored, inside.shape, strict=True))]
    )


def turned(suite: str) -> None:
    """Planes turned at random. Dice and seconds with upright examples, and then with turned ones."""
    rng, fold, cells = np.random.default_rng(0), SUITES[suite]["folds"][0], []
    if read(suite, "labels", fold["targets"][0]).grid.ndim > 2:
        return

    def at_random(case: str) -> list[sp.Volume]:
        turn = homogeneous(Rotation.from_euler("z", rng.uniform(0, 360), degrees=True).as_matrix()[:2, :2])
        volumes = (read(suite, kind, case) for kind in ("images", "labels"))
        return [replace(one, grid=replace(one.grid, affine=turn @ one.grid.affine)) for one in volumes]

    targets, (images, labels) = map(at_random, fold["targets"]), zip(*map(at_random, fold["examples"]), strict=True)
    priors = prior_for(suite, tuple(fold["examples"])), sp.learn(labels, images=images)
    for image, truth in targets:
        for prior in priors:
            began = time.perf_counter()
            found = sp.segment(image, prior)
            seconds = time.perf_counter() - began
            cells += [mean_dice(found.labels, truth), seconds]
    row(suite, *np.reshape(cells, (-1, 4)).mean(0))


def whole_structure(suite: str, case: str) -> sp.Volume:
    labels = read(suite, "labels", case)
    return sp.Volume(np.isin(labels.data, STRUCTURE.get(suite, (1,))).astype("u1"), labels.grid)


def askew(suite: str) -> None:
    """From masks and a close box: upright, turned by 15°, 30° and at random, mirrored, and with examples at random.

    Then from a click, upright and at random. It is the header that turns, within the slices, and the box with it.
    """
    rng, scores = np.random.default_rng(0), []

    def lying(volume: sp.Volume, degrees: float, mirrored: bool = False) -> sp.Volume:
        ndim, turn = volume.grid.ndim, Rotation.from_euler("x", degrees, degrees=True).as_matrix()
        turn = homogeneous((turn * [1, 1, -1 if mirrored else 1])[-ndim:, -ndim:])
        return replace(volume, grid=replace(volume.grid, affine=turn @ volume.grid.affine))

    for fold in SUITES[suite]["folds"]:
        masks = [whole_structure(suite, case) for case in fold["examples"]]
        upright, any_way = sp.learn(masks), sp.learn([lying(mask, rng.uniform(0, 360)) for mask in masks])
        for case in fold["targets"]:
            image, truth, angle = read(suite, "images", case), whole_structure(suite, case), rng.uniform(0, 360)
            box, click, cells = close_box(truth, rng), deep_voxel(truth, rng), []
            ways = [(upright, degrees, False) for degrees in (0, 15, 30, angle)]
            for prior, *way in *ways, (upright, 0, True), (any_way, angle, False):
                cells.append(sp.segment(lying(image, *way), prior, box=box).labels.data)
            for turned in image, lying(image, angle):
                cells.append(sp.segment(turned, upright, include=turned.grid.to_physical(click)).labels.data)
            scores.append([mean_dice(sp.Volume(found, truth.grid), truth) for found in cells])
    row(suite, *np.mean(scores, 0))


def several(suite: str) -> None:
    """All of a suite's structures at once, from masks and a close box around them: Dice and seconds."""
    rng, scores = np.random.default_rng(0), []
    for fold in SUITES[suite]["folds"]:
        prior = sp.learn([read(suite, "labels", case) for case in fold["examples"]])
        for case in fold["targets"] * (len(prior.ids) > 1):
            image, truth = (read(suite, kind, case) for kind in ("images", "labels"))
            box, began = close_box(truth, rng), time.perf_counter()
            found, seconds = sp.segment(image, prior, box=box), time.perf_counter() - began
            scores.append([mean_dice(found.labels, truth), seconds])
    if scores:
        row(suite, *np.mean(scores, 0))


def lacking(suite: str) -> None:
    """Only three examples have the structure with the highest id: its Dice from images, then from masks and a box."""
    rng, scores = np.random.default_rng(0), []
    for fold in SUITES[suite]["folds"]:
        images, labels = ([read(suite, kind, case) for case in fold["examples"]] for kind in ("images", "labels"))
        if (rare := int(labels[0].data.max())) == 1:
            return
        labels[3:] = [sp.Volume(one.data * (one.data != rare), one.grid) for one in labels[3:]]
        priors = sp.learn(labels, images=images), sp.learn(labels)
        for case in fold["targets"]:
            image, truth = (read(suite, kind, case) for kind in ("images", "labels"))
            found = sp.segment(image, priors[0]), sp.segment(image, priors[1], box=close_box(truth, rng))
            scores.append([sp.dice(one.labels, truth)[rare] for one in found])
    row(suite, *np.mean(scores, 0))


def close_box(truth: sp.Volume, rng: np.random.Generator) -> np.ndarray:
    """The yardstick's."""
    return sitk.GetArrayFromImage(loose_box(sitk.GetImageFromArray((truth.data > 0).view("u1")), rng))


def deep_voxel(truth: sp.Volume, rng: np.random.Generator) -> np.ndarray:
    depth = ndimage.distance_transform_edt(truth.data, truth.grid.spacing)
    return rng.choice(np.argwhere(depth >= 0.4 * depth.max()))


def placing(suite: str) -> None:
    """From masks, then from images: two kinds of margin, a wide one on one side, 30% out of view, and one click."""
    rng, scores = np.random.default_rng(0), []

    def boxed(prior: sp.Prior, image: sp.Volume, truth: sp.Volume, margins: Sequence[Any]) -> float:
        sides = np.array([(side.start, side.stop) for side in bounding_region(truth.data)])
        sides += np.rint(rng.uniform(*margins, sides.shape) * np.diff(sides) * (-1, 1)).astype(int)
        box = np.zeros_like(truth.data)
        box[tuple(slice(*ends) for ends in sides.clip(0))] = 1
        return mean_dice(sp.segment(image, prior, box=box).labels, truth)

    def variants(prior: sp.Prior, image: sp.Volume, truth: sp.Volume) -> list[float]:
        view, axis = [slice(0, size) for size in truth.grid.shape], rng.integers(truth.grid.ndim)
        side = bounding_region(truth.data)[axis]
        view[axis] = slice(0, side.stop - round(0.3 * (side.stop - side.start)))
        cut = (one.cropped(tuple(view)) for one in (image, truth))
        loose = [boxed(prior, image, truth, margins) for margins in ((0.05, 0.2), (0.15, 0.35))]
        click = truth.grid.to_physical(deep_voxel(truth, rng))
        wide = np.arange(2 * truth.grid.ndim).reshape(-1, 2) == rng.integers(2 * truth.grid.ndim)
        loose += [boxed(prior, image, truth, (0.3 * wide, 0.05 + 0.65 * wide)), boxed(prior, *cut, (0, 0.05))]
        return [*loose, mean_dice(sp.segment(image, prior, include=click).labels, truth)]

    for fold in SUITES[suite]["folds"]:
        masks = sp.learn([whole_structure(suite, case) for case in fold["examples"]])
        for case in fold["targets"]:
            image, prior = read(suite, "images", case), prior_for(suite, tuple(fold["examples"]))
            truths = whole_structure(suite, case), read(suite, "labels", case)
            scores.append(variants(masks, image, truths[0]) + variants(prior, image, truths[1]))
    row(suite, *np.mean(scores, 0))


def clicks(suite: str) -> None:
    """As `outline`, then five clicks at the deepest point of the error: Dice before, after, error removed, seconds."""
    rng, scores, seconds = np.random.default_rng(0), [], []
    for fold in SUITES[suite]["folds"]:
        prior = sp.learn([whole_structure(suite, case) for case in fold["examples"]])
        for case in fold["targets"]:
            truth = whole_structure(suite, case)
            found = sp.segment(read(suite, "images", case), prior, box=close_box(truth, rng))
            before = mean_dice(found.labels, truth)
            for _ in range(5):
                wrong = found.labels.data != truth.data
                (crop,) = ndimage.find_objects(wrong.view("u1"))
                depth = ndimage.distance_transform_edt(np.pad(wrong[crop], 1), truth.grid.spacing)
                index = np.array(np.unravel_index(depth.argmax(), depth.shape)) - 1 + [side.start for side in crop]
                began = time.perf_counter()
                found = sp.correct(
                    found, **{"include" if truth.data[tuple(index)] else "exclude": truth.grid.to_physical(index)}
                )
                seconds.append(time.perf_counter() - began)
            scores.append([before, mean_dice(found.labels, truth)])
    before, after = np.mean(scores, 0)
    row(suite, before, after, (after - before) / (1 - before), np.median(seconds))


def mistakes(suite: str) -> None:
    """The error that one click removes, when a ball on the true outline has been cut out of it, or added to it."""
    rng, removed = np.random.default_rng(0), []
    for case in (case for fold in SUITES[suite]["folds"] for case in fold["targets"]):
        image, truth = read(suite, "images", case), whole_structure(suite, case).data > 0
        spacing, centre = image.grid.spacing, rng.choice(np.argwhere(truth & ~ndimage.binary_erosion(truth)))
        radius = rng.uniform(0.25, 0.6) * (truth.sum() * spacing.prod()) ** (1 / truth.ndim)
        ball = radius > np.linalg.norm((np.indices(truth.shape).T - centre) * spacing, axis=-1).T
        for kind, labels in ("include", truth & ~ball), ("exclude", truth | ball):
            depth = ndimage.distance_transform_edt(labels != truth, spacing)
            click = image.grid.to_physical(rng.choice(np.argwhere(depth >= 0.75 * depth.max())))
            fixed = sp.correct(sp.reopen(image, labels), **{kind: click}).labels.data > 0
            removed.append(1 - (fixed != truth).sum() / (labels != truth).sum())
    row(suite, *np.reshape(removed, (-1, 2)).mean(0))


def costs() -> None:
    """Seconds to segment with 10 and 100 examples, and with 1 and 50 structures."""

    def seconds(call: Callable[[], object]) -> float:
        return min(timeit.repeat(call, number=1, repeat=3))

    for suite in "corpus_callosum", "hippocampus":
        prior, image, _ = next(cases(suite))
        names = SUITES[suite]["folds"][0]["examples"]
        labels, images = ([read(suite, kind, case) for case in names] for kind in ("labels", "images"))
        many = prior.with_examples(labels * 9, images=images * 9)
        times = [seconds(partial(sp.segment, image, p)) for p in (prior, many)]
        adding = seconds(partial(prior.with_examples, labels[:1], images=images[:1]))
        print(f"{suite}: {times[0]:.2f} s with 10, {times[1]:.2f} s with 100; {adding:.2f} s to add an eleventh")

    names = sorted(path.name for path in (DATA / "brain2d" / "images").iterdir())
    images, labels = ([read("brain2d", kind, case) for case in names] for kind in ("images", "labels"))
    ids, sizes = np.unique([volume.data for volume in labels], return_counts=True)
    for count in 1, 50:
        kept = ids[1:][np.argsort(-sizes[1:])[:count]]
        masks = [sp.Volume(volume.data * np.isin(volume.data, kept), volume.grid) for volume in labels]
        began = time.perf_counter()
        prior = sp.learn(masks[1:], images=images[1:])
        learning, call = time.perf_counter() - began, partial(sp.segment, images[0], prior)
        dice = mean_dice(call().labels, masks[0])
        print(
            f"brain2d, {len(prior.ids)} structures: {seconds(call):.2f} s, Dice {dice:.2f}; {learning:.0f} s to learn"
        )


if __name__ == "__main__":
    for part in sys.argv[2:] or (
        "stages",
        "absent",
        "turned",
        "askew",
        "several",
        "lacking",
        "counts",
        "placing",
        "clicks",
        "mistakes",
        "costs",
    ):
        print(globals()[part].__doc__)
        for suite in [()] if part == "costs" else [(name,) for name in SUITES]:
            globals()[part](*suite)
