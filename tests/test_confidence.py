"""The confidence, and the flag on images that lack the structures."""

from dataclasses import replace

import numpy as np
import pytest
from phantoms import case, ellipse, noisy, overlap, worst
from scipy import ndimage, stats

import napari_shapeprior as sp
from napari_shapeprior.plugin.teaching import wants_tuning
from napari_shapeprior.segmentation.prior import untuned_prior

SHAPE = 120, 120


@pytest.fixture(scope="module")
def prior():
    images, labels = zip(*map(case, range(6)), strict=True)
    return sp.learn(labels, images=images)


def test_noisier_images_are_ranked_as_their_dice_is(prior):
    rng, rows = np.random.default_rng(0), []
    for seed, noise in enumerate(np.linspace(0, 1.2, 10), 20):
        image, truth = case(seed)
        found = sp.segment(image + noise * image.std() * rng.standard_normal(image.shape), prior)
        rows.append((worst(found, truth), np.mean([one.confidence for one in found.outlines.values()])))
    assert stats.spearmanr(*np.transpose(rows)).statistic > 0.7


def test_a_boundary_that_the_image_hides_lowers_the_confidence():
    truth = ellipse(SHAPE, (35, 28))
    prior, confidences = sp.learn([truth]), []
    for rows in 0, 45, 70:
        shown = truth.copy()
        shown[:rows] = 1
        confidences.append(sp.segment(noisy(shown), prior, box=truth).confidence)
    assert (np.diff(confidences) < -0.01).all()


def test_a_click_that_defies_the_image_lowers_the_confidence():
    truth = ellipse(SHAPE, (35, 28))
    found = sp.segment(noisy(truth), sp.learn([truth]), box=truth)
    assert overlap(found.labels.data, truth) > 0.97
    assert sp.correct(found, include=(60, 98)).confidence < found.confidence


def test_a_structure_that_should_be_there_and_is_empty_counts_as_nothing(prior):
    found = sp.segment(case(20)[0], prior)
    (label, first), (_, second) = found.outlines.items()
    empty = replace(first.contour, phi=np.abs(first.contour.phi) + 1, psi=np.abs(first.contour.psi) + 1)
    lost = replace(found, outlines=found.outlines | {label: replace(first, contour=empty)})
    assert lost.confidence == pytest.approx(second.confidence / 2)


def test_a_saved_prior_keeps_its_usual_residual(prior, tmp_path):
    sp.write(path := tmp_path / "a.shapeprior", prior)
    kept, own = ([one.residual for one in side.atlas.tunings.values()] for side in (sp.read_prior(path), prior))
    assert kept == own
    assert min(own) > 0


def test_hippocampi_that_are_painted_over_are_mostly_flagged(data):
    paths = sorted((data / "hippocampus" / "images").iterdir())[:12]
    images, labels = ([sp.read(data / "hippocampus" / kind / p.name) for p in paths] for kind in ("images", "labels"))
    prior, flags = sp.learn(labels[:6], images=images[:6]), []
    for image, truth in zip(images[6:], labels[6:], strict=True):
        inside = ndimage.binary_dilation(truth.data, iterations=2)
        nearest = ndimage.distance_transform_edt(inside, return_distances=False, return_indices=True)
        mirrored = np.clip(2 * nearest - np.indices(inside.shape), 0, np.reshape(inside.shape, (3, 1, 1, 1)) - 1)
        flags.append(
            [bool(sp.segment(one, prior).problem) for one in (image, replace(image, data=image.data[*mirrored]))]
        )
    own, painted = np.sum(flags, 0)
    assert (own, painted > 3) == (0, True)


def test_tuning_waits_until_the_last_case_has_all_its_structures():
    images, labels = zip(*map(case, range(3)), strict=True)
    begun = labels[2] * (labels[2] == labels[2].max())
    assert not wants_tuning(untuned_prior([*labels[:2], begun], images=images))
    assert wants_tuning(untuned_prior(labels, images=images))
