"""Accuracy on real images, scored independently by the yardstick. Skipped without the data."""

from pathlib import Path

import pytest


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
        ("abdomen_mr", 0.835),
    ],
)
def test_segment(measure, suite, dice):
    assert measure("segment", suite)["dice"] >= dice


@pytest.mark.parametrize(("suite", "dice"), [("brain3d", 0.715), ("brain2d", 0.575), ("heart", 0.81)])
def test_register_by_overlap(measure, suite, dice):
    row = measure("register", suite)
    assert row["dice"] >= dice
    assert row["folded%"] == 0


@pytest.mark.parametrize(("suite", "error"), [("histology", 12.5), ("contrasts", 1.2), ("lesions", 0.6)])
def test_register_by_landmarks(measure, suite, error):
    row = measure("register", suite)
    assert row["error"] <= error
    assert row["folded%"] == 0
