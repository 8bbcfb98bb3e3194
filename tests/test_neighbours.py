"""Structures that touch or hold each other, from example masks alone."""

import numpy as np
import pytest
from phantoms import ellipse, noisy, worst

import napari_shapeprior as sp


def cell(seed, shape=(96, 100), size=None):
    """A cell (3) with a nucleus (8) of two lobes, which may lie anywhere in it."""
    rng, middle = np.random.default_rng(seed), np.divide(shape, 2)
    labels = 3 * ellipse(shape, 0.38 * np.array(shape) * rng.uniform(0.95, 1.05, len(shape)))
    for _ in range(2):
        radii = (size or rng.uniform(0.14, 0.24)) * np.array(shape)
        labels[ellipse(shape, radii, middle * rng.uniform(0.8, 1.2, len(shape))) & (labels > 0)] = 8
    return labels


def ventricles(seed, cavity=None, shape=(110, 130)):
    """A crescent (1) beside a wall (2) around a cavity (3)."""
    rng, centre = np.random.default_rng(seed), (55, 78)
    labels = 1 * ellipse(shape, rng.uniform(0.95, 1.05, 2) * (33, 30), (55, 48))
    labels[ellipse(shape, (30, 30), centre)] = 2
    labels[ellipse(shape, [cavity or rng.uniform(15, 24)] * 2, centre)] = 3
    return labels


def picture(labels, tones):
    return noisy(np.select([labels == label for label in tones], list(tones.values())), 1, 0.06)


@pytest.mark.parametrize("shape", [(96, 100), (40, 44, 48)])
@pytest.mark.parametrize("tones", [{3: 0.6, 8: 1}, {3: -0.5, 8: -1}, {3: 1, 8: 0.4}])
def test_a_small_nucleus_does_not_fill_its_cell(shape, tones):
    truth, prior = cell(20, shape, 0.12), sp.learn([cell(seed, shape) for seed in range(6)])
    assert worst(sp.segment(picture(truth, tones), prior, box=truth), truth) > 0.9


@pytest.mark.parametrize("cavity", [11, 25])
@pytest.mark.parametrize("turns", [0, 1, 2])
def test_a_wall_between_two_alike(cavity, turns):
    truth, prior = np.rot90(ventricles(20, cavity), turns), sp.learn([ventricles(seed) for seed in range(6)])
    assert worst(sp.segment(picture(truth, {1: 1, 2: 0.35, 3: 1}), prior, box=truth), truth) > 0.9


def test_neighbours_that_look_the_same_are_parted_by_their_shapes():
    def halves(seed):
        outer = cell(seed) > 0
        return outer * (1 + ellipse(outer.shape, (22, 22)))

    found = sp.segment(noisy(halves(20) > 0), sp.learn([halves(seed) for seed in range(6)]), box=halves(20))
    assert worst(found, halves(20)) > 0.85


def test_missing_data_between_them():
    truth, prior = cell(20), sp.learn([cell(seed) for seed in range(6)])
    image = picture(truth, {3: 0.6, 8: 1})
    image[40:50, 20:60] = np.nan
    assert worst(sp.segment(image, prior, box=truth), truth) > 0.88
