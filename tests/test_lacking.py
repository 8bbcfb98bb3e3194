"""Examples that lack a structure, because it was not drawn or is not there."""

import json
from dataclasses import replace

import numpy as np
import pytest
from phantoms import ellipse, noisy, overlap, worst
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.segmentation.classifier import Classifier
from napari_shapeprior.segmentation.completion import completed
from napari_shapeprior.segmentation.examples import gather


def organs(seed, ndim=2, inner=False):
    """An organ, a larger one beside it and, if `inner`, a third that takes a part of the first."""
    rng, shape = np.random.default_rng(seed), (36, 70, 130)[-ndim:]
    centre, sizes = (18, 35, 35)[-ndim:] + rng.uniform(-3, 3, ndim), rng.uniform(0.93, 1.07, (2, ndim))
    labels = ellipse(shape, sizes[0] * (9, 18, 16)[-ndim:], centre).astype("u1")
    labels[ellipse(shape, sizes[1] * (11, 22, 26)[-ndim:], centre + (0, 0, 48)[-ndim:])] = 2
    labels[inner & ellipse(shape, [8] * ndim, centre)] = 3
    return noisy(np.take([0, 1, 0.5, 2], labels), seed), labels


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("with_images", [False, True])
def test_a_structure_that_was_drawn_in_only_two_examples_is_found(ndim, with_images):
    images, labels = zip(*(organs(seed, ndim) for seed in range(6)), strict=True)
    labels = [*labels[:2], *(one * (one == 1) for one in labels[2:])]
    image, truth = organs(9, ndim)
    prior = sp.learn(labels, images=images if with_images else None)
    assert worst(sp.segment(image, prior, box=None if with_images else truth > 0), truth) > 0.93


@pytest.mark.parametrize("zoom", [1, 2])
def test_what_an_example_lacks_is_lent_at_its_own_place_and_size(zoom):
    whole = organs(0)[1]
    moved = np.pad(np.kron(whole, np.ones((zoom, zoom), "u1")), ((30, 0), (0, 9)))
    examples = gather([whole, moved * (moved == 1)])[0]
    first, second = completed(examples)
    assert first is examples[0]
    for label in 1, 2:
        lent = second.grid.to_physical(np.argwhere(second.labels == label))[:, 1:]
        np.testing.assert_allclose(lent.mean(0), np.argwhere(moved == label).mean(0), atol=2)
        assert len(lent) == pytest.approx((moved == label).sum(), rel=0.1)


def test_examples_that_share_no_structure_stay_as_they_are():
    labels = organs(0, inner=True)[1]
    examples = gather([labels * (labels != 2), labels * (labels == 2)])[0]
    assert completed(examples) == examples


@pytest.fixture(scope="module")
def seldom_inner():
    images, labels = zip(*(organs(seed, inner=seed < 2) for seed in range(8)), strict=True)
    return sp.learn(labels, images=images)


@pytest.mark.parametrize("inner", [False, True])
def test_a_rare_structure_is_outlined_only_where_the_image_has_it(seldom_inner, inner):
    image, truth = organs(9, inner=inner)
    found = sp.segment(image, seldom_inner)
    assert set(np.unique(found.labels.data)) == set(np.unique(truth))
    assert worst(found, truth) > 0.9
    assert found.confidence > 0.9
    assert (found.weights[:2].sum() > 0.35) == inner


def test_a_click_brings_in_a_structure_that_was_left_out(seldom_inner):
    image, truth = organs(9)
    centre = np.argwhere(truth == 1).mean(0).round()
    labels = sp.segment(image, seldom_inner, include={3: centre}).labels.data
    assert (labels == 3).sum() > 20
    assert overlap(labels, truth) > 0.97


@pytest.mark.parametrize("lacking", [1, 3])
def test_what_is_lent_within_or_around_a_structure_leaves_no_gap(lacking):
    first, second = (organs(seed, inner=True)[1] for seed in (0, 1))
    second[:, 57:], first[:, 57:] = 0, 0
    second = np.where((second == 3) & (np.roll(second, 4, 0) != 3), 1, second)
    whole = completed(gather([first, second * (second != lacking)])[0])[1].labels[0] > 0
    np.testing.assert_array_equal(whole, ndimage.binary_fill_holes(whole))


def test_a_structure_that_is_added_to_a_tuned_prior_spoils_no_other():
    images, labels = zip(*(organs(seed, inner=True) for seed in range(6)), strict=True)
    tuned = sp.learn([one * (one == 3) for one in labels[:4]], images=images[:4])
    grown, (image, truth) = tuned.with_examples(labels[4:], images=images[4:]), organs(9, inner=True)
    found = sp.segment(image, grown)
    assert worst(found, truth) > 0.9
    assert (found.problem, grown.expected_dice) == (None, {})


def test_a_classifier_ignores_a_feature_that_never_varied():
    features = np.random.default_rng(0).normal(size=(3, 500)).astype("f4") * np.float32([[1], [1], [0]])
    classifier = Classifier.fit(features, features[0] > 0)
    moved = classifier.logits(features + np.float32([[0], [0], [1]]))
    np.testing.assert_array_equal(moved, classifier.logits(features))
    assert ((moved > 0) == (features[0] > 0)).mean() > 0.95


@pytest.mark.parametrize(("whole", "fullest"), [((), [0, 1, 2, 3]), ((1, 3), [1, 3]), ((0, 1, 2), [0, 1, 2])])
def test_examples_that_lack_much_are_left_out_of_the_search(whole, fullest):
    labels = [organs(seed)[1] for seed in range(4)]
    assert (
        sp.learn([one if n in whole else one * (one == 1) for n, one in enumerate(labels)]).shapes.fullest.tolist()
        == fullest
    )


def test_lacking_a_small_structure_leaves_no_example_out(seldom_inner):
    assert len(seldom_inner.shapes.fullest) == len(seldom_inner)


def test_the_head_of_a_hippocampus_is_found_though_only_one_example_has_it(data):
    folder = data / "hippocampus"
    (fold,) = json.loads((data / "suites.json").read_text())["segment"]["hippocampus"]["folds"]
    cases = fold["targets"][10:16] + fold["targets"][:8]
    images, labels = ([sp.read(folder / kind / case) for case in cases] for kind in ("images", "labels"))
    drawn = [labels[0], *(replace(one, data=one.data * (one.data == 2)) for one in labels[1:6])]
    prior = sp.learn(drawn, images=images[:6])
    scores = [
        sp.dice(sp.segment(image, prior).labels, truth)[1] for image, truth in zip(images[6:], labels[6:], strict=True)
    ]
    assert np.mean(scores) > 0.65
