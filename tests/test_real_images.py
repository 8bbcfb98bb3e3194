"""Accuracy on real images, scored independently by the yardstick. Skipped without the data."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from phantoms import turn

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region


@pytest.fixture
def measure(data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "yardstick")
    import run

    return lambda task, suite: run.measure(task, suite, run.PRODUCT, data)


@pytest.mark.parametrize(
    ("suite", "dice"),
    [
        ("corpus_callosum", 0.94),
        ("hippocampus", 0.8),
        ("fetal_head", 0.95),
        ("blood_cells", 0.982),
        ("abdomen_mr", 0.89),
        ("liver_ct", 0.92),
    ],
)
def test_outline(measure, suite, dice):
    assert measure("outline", suite)["dice"] >= dice


@pytest.mark.parametrize(
    ("suite", "dice"),
    [
        ("corpus_callosum", 0.95),
        ("hippocampus", 0.86),
        ("fetal_head", 0.95),
        ("blood_cells", 0.94),
        ("abdomen_mr", 0.88),
    ],
)
def test_segment(measure, suite, dice):
    assert measure("segment", suite)["dice"] >= dice


@pytest.mark.parametrize(("suite", "dice"), [("brain3d", 0.715), ("brain2d", 0.575), ("heart", 0.825)])
def test_register_by_overlap(measure, suite, dice):
    row = measure("register", suite)
    assert row["dice"] >= dice
    assert row["folded%"] == 0


@pytest.mark.parametrize(("suite", "error"), [("histology", 12.5), ("contrasts", 1.2), ("lesions", 0.6)])
def test_register_by_landmarks(measure, suite, error):
    row = measure("register", suite)
    assert row["error"] <= error
    assert row["folded%"] == 0


def cases(data, suite, names):
    folders = data / suite / "images", data / suite / "labels"
    return [[sp.read(next(folder.glob(f"{name}.*"))) for name in names] for folder in folders]


def mean_dice(labels, truth):
    return np.mean(list(sp.dice(labels, truth).values()))


@pytest.mark.parametrize(
    ("suite", "names", "dice"),
    [
        ("abdomen_mr", ("chaos_01", "chaos_10"), 0.79),  # thick slices
        ("heart", ("p019_ED", "p028_ED"), 0.75),
        ("corpus_callosum", ("USM_0050529", "Yale_0050567"), 0.88),  # the skull also fits when it is turned
        ("fetal_head", ("404_HC", "445_HC"), 0.93),  # another size, and only faintly alike
    ],
)
def test_register_two_people(data, suite, names, dice):
    images, (truth, moving) = cases(data, suite, names)
    assert mean_dice(sp.register(*images).transform.apply_labels(moving), truth) > dice


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 0, 1)])
def test_register_another_person_with_the_axes_in_another_order(data, order):
    images, labels = cases(data, "abdomen_mr", ("chaos_01", "chaos_03"))
    affine = np.eye(4)[[*order, 3]] @ images[1].grid.affine
    image, moving = (
        sp.Volume(one.data, sp.Grid(one.grid.shape, affine, one.grid.unit)) for one in (images[1], labels[1])
    )
    assert mean_dice(sp.register(images[0], image).transform.apply_labels(moving), labels[0]) > 0.6


@pytest.mark.parametrize("names", [("trt03", "trt04"), ("trt05", "trt06")])
def test_register_another_person_turned_and_half_the_size(data, names):
    (fixed, moving), (truth, labels) = cases(data, "brain2d", names)
    upright = mean_dice(sp.register(fixed, moving).transform.apply_labels(labels), truth)
    for degrees in range(10, 360, 70):
        grid = replace(moving.grid, affine=np.diag([0.5, 0.5, 1]) @ turn(moving.grid, degrees) @ moving.grid.affine)
        found = sp.register(fixed, replace(moving, grid=grid)).transform
        assert mean_dice(found.apply_labels(replace(labels, grid=grid)), truth) > upright - 0.03


def test_most_unrelated_planes_are_flagged(data):
    suites = "corpus_callosum", "fetal_head", "blood_cells", "histology", "brain2d"
    planes = [sp.read(min((data / suite / "images").iterdir())).channels()[0, 0] for suite in suites]
    assert np.mean([sp.register(*pair).failed for pair in permutations(planes, 2)]) > 0.5


def test_segment_a_heart_that_was_scanned_sideways(data):
    images, labels = cases(data, "heart", ("p059_ED", "p001_ED", "p008_ED", "p019_ED", "p028_ED"))
    assert mean_dice(sp.segment(images[0], sp.learn(labels[1:], images=images[1:])).labels, labels[0]) > 0.75


def test_a_box_around_a_hippocampus_without_examples(data):
    names = sorted(path.name.split(".")[0] for path in (data / "hippocampus" / "labels").iterdir())[:4]
    scores = []
    for image, truth in zip(*cases(data, "hippocampus", names), strict=True):
        box = np.zeros(truth.grid.shape, bool)
        box[bounding_region(truth.data)] = True
        scores.append(mean_dice(sp.outline(image, box=box).labels.data, truth.data > 0))
    assert np.mean(scores) > 0.55


def test_a_liver_grows_from_a_slice_near_its_end(data):
    scores = []
    for image, labels in zip(*cases(data, "abdomen_mr", ("chaos_01", "chaos_03", "chaos_05")), strict=True):
        liver = labels.data == 1
        areas = liver.sum((1, 2))
        drawn = np.arange(len(areas)) == np.argmax(areas > 0.2 * areas.max())
        scores.append(mean_dice(sp.carry(image, (liver * drawn[:, None, None]).astype("u1")), liver))
    assert np.mean(scores) > 0.66
