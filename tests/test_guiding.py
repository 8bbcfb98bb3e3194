"""Registration with landmarks and masks as people really make them, and with missing data."""

import numpy as np
import pytest
from phantoms import ellipse, error, inner_points, phantom, smooth_warp, turn

import napari_shapeprior as sp


def pair(shape=(160, 160), voxels=6, degrees=5, shift=3.0):
    moving = sp.Volume.from_array(phantom(shape))
    truth = smooth_warp(moving.grid, voxels, turn(moving.grid, degrees, shift))
    return truth.apply(moving), moving, truth


def landmarks(truth, count, slip=0.0, seed=0):
    here = inner_points(truth.fixed, count)
    return here, truth.inverse().apply_points(here) + np.random.default_rng(seed).normal(0, slip, here.shape)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
@pytest.mark.parametrize("seed", range(2))
def test_landmarks_that_are_a_little_off_do_not_spoil_a_clear_match(count, seed):
    fixed, moving, truth = pair()
    aligned = sp.register(fixed, moving, landmarks=landmarks(truth, count, 1.5, seed))
    assert error(aligned.transform, truth) < 0.8
    assert not aligned.failed


def test_one_landmark_leaves_the_rotation_to_the_images():
    fixed, moving, truth = pair(degrees=130)
    assert error(sp.register(fixed, moving, landmarks=landmarks(truth, 1)).transform, truth) < 0.3


def test_the_verdict_says_how_far_the_landmarks_are_left_apart():
    fixed, moving, truth = pair()
    here, there = landmarks(truth, 5, 1.5)
    aligned = sp.register(fixed, moving, landmarks=(here, there))
    misses = np.linalg.norm(aligned.transform.apply_points(there) - here, axis=1)
    np.testing.assert_allclose(aligned.landmark_misses, misses)
    assert f"Landmarks within {misses.max():.3g}." in aligned.verdict
    assert sp.register(fixed, moving, model="rigid").landmark_misses is None


@pytest.mark.parametrize("shape", [(160, 160), (60, 60, 60)])
def test_swapped_landmarks_are_named(shape):
    fixed, moving, truth = pair(shape, 2)
    here, there = landmarks(truth, 9)
    other = int(np.linalg.norm(here - here[0], axis=1).argmax())
    there[[0, other]] = there[[other, 0]]
    with pytest.raises(sp.InputError, match=f"landmarks 1 and {other + 1}, .* same order"):
        sp.register(fixed, moving, landmarks=(here, there))


def test_landmarks_that_contradict_each_other_fail():
    image, here = phantom((160, 160)), np.array([[60, 60], [62, 60], [100, 100]])
    aligned = sp.register(image, image, landmarks=(here, here + np.array([[0, 20], [0, -20], [0, 0]])))
    assert "is missed by" in aligned.problem


@pytest.mark.parametrize("shape", [(160, 160), (48, 56, 64)])
@pytest.mark.parametrize("gaps", ["scattered", "rows"])
def test_an_image_that_is_mostly_gaps(shape, gaps):
    fixed, moving, truth = pair(shape, 3)
    missing = np.random.default_rng(0).random(shape) < 0.7 if gaps == "scattered" else np.indices(shape)[0] % 3 > 0
    aligned = sp.register(fixed, np.where(missing, np.nan, moving.data))
    assert error(aligned.transform, truth) < 0.5
    assert not aligned.failed


@pytest.mark.parametrize("side", ["fixed_mask", "moving_mask"])
def test_a_mask_of_thin_stripes(side):
    fixed, moving, truth = pair((320, 320), 4, 12, 14.0)
    stripes = (np.indices((320, 320)) % 32 < 5).any(0)
    aligned = sp.register(fixed, moving, smoothness=30, **{side: stripes})  # nothing holds a soft field between them
    assert error(aligned.transform, truth) < 0.5


def test_masks_of_one_part_in_each_image_give_its_place_and_size():
    parts = ellipse((128, 128), (16, 28), (40, 50)), ellipse((128, 128), (26, 20), (80, 70))
    images = (phantom((128, 128), seed) for seed in (0, 1))
    found = sp.register(*images, model="affine", fixed_mask=parts[0], moving_mask=parts[1]).transform
    assert sp.dice(found.apply_labels(parts[1].astype("u1")), parts[0].astype("u1"))[1] > 0.8


def test_masks_of_unlike_extent_do_not_stretch_a_clear_match():
    fixed, moving, truth = pair(voxels=2)
    masks = {"fixed_mask": ellipse((160, 160), (55, 55)), "moving_mask": ellipse((160, 160), (25, 35), (70, 90))}
    found = sp.register(fixed, moving, **masks).transform
    point = np.array([[70.0, 90.0], [60, 80], [80, 105]])
    assert np.abs(found.apply_points(point) - truth.apply_points(point)).max() < 0.5


def test_masks_around_a_round_outline_leave_the_rotation_to_the_images():
    fixed, moving, truth = pair(voxels=2, degrees=100, shift=0.0)
    around = ellipse((160, 160), (62, 62))
    assert error(sp.register(fixed, moving, fixed_mask=around, moving_mask=around).transform, truth) < 0.4
