"""Structures that lie another way round than their example masks."""

from functools import cache

import numpy as np
import pytest
from phantoms import noisy, overlap, rotation, worst
from scipy import ndimage
from test_placing import box_around

import napari_shapeprior as sp


def hook(seed, degrees=0, ndim=2):
    """A bent rod with a knob at one end, whose halves have the ids 1 and 2. No turn or mirror leaves it the same."""
    side = {2: 150, 3: 60}[ndim]
    sizes = side * np.random.default_rng(seed).uniform(0.95, 1.05, ndim)
    points = (np.moveaxis(np.indices((side,) * ndim), 0, -1) - side / 2) @ rotation(degrees, ndim) / sizes
    *z, y, x = np.moveaxis(points, -1, 0)
    depth = sum((one - 1.5 * x * np.abs(x)) ** 2 for one in z)
    rod = (depth + (y - 2 * x * x + 0.08) ** 2 < 0.055**2) & (np.abs(x) < 0.3)
    knob = depth + (y - 0.08) ** 2 + (x - 0.25) ** 2 < 0.11**2
    return (rod | knob) * np.where(x < 0, 1, 2).astype("u1")


@cache
def prior(angles=(0,) * 5, ndim=2):
    return sp.learn([hook(seed, degrees, ndim) > 0 for seed, degrees in enumerate(angles)])


def placed(way, truth):
    if way == "click":
        return {"include": [np.unravel_index(ndimage.distance_transform_edt(truth).argmax(), truth.shape)]}
    if way == "start":
        return {"start": ndimage.binary_dilation(truth, iterations=5)}
    return {"box": box_around(truth, 0.2 if way == "loose" else 0.03)}


def score(truth, examples, way="box"):
    return overlap(sp.segment(noisy(truth > 0, 1, 0.3), examples, **placed(way, truth)).labels.data, truth)


@pytest.mark.parametrize("degrees", [22, 68, 180, 260])
@pytest.mark.parametrize("way", ["box", "loose", "click", "start"])
def test_a_turned_structure(degrees, way):
    assert score(hook(9, degrees), prior(), way) > 0.93


@pytest.mark.parametrize("way", ["box", "click"])
def test_a_mirrored_structure(way):
    assert score(hook(9, 30)[:, ::-1], prior(), way) > 0.93


@pytest.mark.parametrize("truth", [hook(9, 35, 3), hook(9, 0, 3)[..., ::-1], np.rot90(hook(9, 0, 3), 2, (1, 2))])
def test_a_turned_or_mirrored_volume(truth):
    assert score(truth, prior(ndim=3)) > 0.88


@pytest.mark.parametrize("ndim", [2, 3])
def test_examples_that_lie_any_way(ndim):
    examples = prior((0, 75, 140, 200, 290), ndim)
    assert examples.shapes.lie_any_way
    assert not examples.suspects
    assert score(hook(9, 105, ndim), examples) > {2: 0.93, 3: 0.88}[ndim]


def test_upright_examples_stay_and_an_added_one_is_turned():
    grown = prior().with_examples([hook(7, 120) > 0])
    assert [example.askew for example in grown.shapes.examples] == [False] * 5 + [True]
    assert all((example.grid.direction == np.eye(3)).all() for example in grown.shapes.examples[:5])
    assert grown.shapes.whole.overlaps.min() > 0.9


def test_the_turns_survive_the_file(tmp_path):
    sp.write(tmp_path / "a.shapeprior", examples := prior((0, 75, 140, 200, 290)))
    assert score(hook(9, 20), sp.read_prior(tmp_path / "a.shapeprior")) == score(hook(9, 20), examples)


def test_several_structures_keep_their_ids():
    truth = hook(9, 170)
    found = sp.segment(noisy(truth, 1, 0.2), sp.learn([hook(seed) for seed in range(5)]), box=truth)
    assert worst(found, truth) > 0.85


@pytest.mark.parametrize("way", ["click", "start"])
def test_with_example_images(way):
    masks = [hook(seed) > 0 for seed in range(3)]
    examples = sp.learn(masks, images=[noisy(mask, seed, 0.3) for seed, mask in enumerate(masks, 5)])
    assert score(hook(9, 130), examples, way) > 0.93


def test_a_mirror_image_of_several_structures_is_reported():
    several, one = sp.learn([hook(seed) for seed in range(5)]), prior()
    image, truth = noisy(hook(9)[:, ::-1], 1, 0.2), hook(9)[:, ::-1]
    assert "mirrored" in sp.segment(image, several, box=truth).problem
    assert sp.segment(image, one, box=truth).problem is None
