"""Images in which a structure looks unlike the examples, is missing, or has a twin."""

import numpy as np
import pytest
from phantoms import ellipse, noisy, overlap, phantom, rotation
from scipy import ndimage
from scipy.linalg import block_diag

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous
from napari_shapeprior.segmentation.appearance import Appearance
from napari_shapeprior.segmentation.prior import untuned_prior
from napari_shapeprior.segmentation.whereabouts import Whereabouts, view_from

SHAPE = 120, 150


def two_organs(seed, contrast=0.9):
    """The second organ is `contrast` brighter than the body around it."""
    rng = np.random.default_rng(seed)
    left, right = (ellipse(SHAPE, rng.uniform((15, 12), (19, 15)), rng.normal((60, x), 1.5)) for x in (52, 95))
    image = 1 + 0.3 * phantom(SHAPE) + noisy(0.9 * left + contrast * right, seed, 0.04)
    return image, np.uint8(left + 2 * right)


@pytest.fixture(scope="module")
def prior():
    images, labels = zip(*map(two_organs, range(5)), strict=True)
    return sp.learn(labels, images=images)


@pytest.mark.parametrize("seed", range(10, 13))
def test_an_organ_of_the_opposite_contrast_is_outlined_and_reported(prior, seed):
    image, truth = two_organs(seed, -0.6)
    found = sp.segment(image, prior)
    assert min(sp.dice(found.labels, truth).values()) > 0.93
    assert found.problem


def test_from_one_example_too():
    (example, labels), (image, truth) = two_organs(0), two_organs(10, -0.6)
    assert min(sp.dice(sp.segment(image, sp.learn([labels], images=[example])).labels, truth).values()) > 0.93


@pytest.mark.parametrize("seed", range(10, 13))
def test_a_missing_organ_is_reported(prior, seed):
    image, truth = two_organs(seed, 0)
    found = sp.segment(image, prior)
    assert sp.dice(found.labels, truth)[1] > 0.93
    assert found.problem


def test_separation_is_the_share_that_the_two_sides_do_not_have_in_common():
    grid, phi = sp.Grid.regular((1, 200, 40)), np.float32(np.indices((1, 200, 40))[2] - 19.5)
    for share in 0, 0.5, 1:
        image = np.float32((phi < 0) & (np.arange(200)[:, None] < 200 * share))
        assert Appearance(image[None], grid, phi, 20).separation(phi, 8) == pytest.approx(share, abs=0.03)


def test_the_confidence_from_masks_does_not_depend_on_the_margin():
    truth = ellipse((200, 200), (60, 45))
    assert sp.segment(noisy(truth), sp.learn([truth]), box=truth).confidence > 0.9


def twins(seed):
    """Two like blobs far apart, and the mask of each."""
    rng = np.random.default_rng(seed)
    masks = [ellipse((90, 200), (11, 8), rng.normal((45, x), 2)) for x in (50, 150)]
    return noisy(masks[0] | masks[1], seed), masks


@pytest.mark.parametrize("side", [0, 1])
def test_of_two_alike_the_one_in_the_usual_place_is_taken(side, tmp_path):
    example, masks = twins(0)
    sp.write(tmp_path / "a.shapeprior", sp.learn([masks[side]], images=[example]))
    prior = sp.read_prior(tmp_path / "a.shapeprior")
    for seed in range(1, 5):
        image, masks = twins(seed)
        assert overlap(sp.segment(image, prior).labels.data, masks[side]) > 0.9


@pytest.mark.parametrize("shift", [(0, 100), (25, 130)])
def test_the_only_one_is_found_wherever_it_lies(shift):
    truth = twins(0)[1][0]
    moved = ndimage.shift(truth, shift, order=0)
    assert overlap(sp.segment(noisy(moved, 1), sp.learn([truth], images=[noisy(truth)])).labels.data, moved) > 0.9


@pytest.mark.parametrize("images", [True, False])
def test_one_structure_on_blank_background_does_not_stop_the_rest(images):
    left, speck, right = (ellipse((100, 260), (r, r), (50, x)) for r, x in ((35, 45), (4, 130), (35, 215)))
    body = left | right
    labels = np.uint8(body + 2 * speck)
    prior = sp.learn([labels] * 3, images=[np.float32(labels > 0)] * 3 if images else None)
    found = sp.segment(np.float32(body), prior, box=labels)
    assert overlap(found.labels.data == 1, body) > 0.95
    assert 2 not in found.labels.data


def test_a_second_look_leaves_a_neighbour_alone():
    def cell(seed):
        rng = np.random.default_rng(seed)
        whole, core = (ellipse((90, 90), rng.uniform(0.9, 1.1, 2) * radius) for radius in (26, 20))
        return noisy(0.12 * whole + core, seed, 0.05), np.uint8(whole) + core

    example, labels = cell(0)
    prior = sp.learn([labels], images=[example])
    for image, truth in map(cell, range(1, 5)):
        assert min(sp.dice(sp.segment(image, prior).labels, truth).values()) > 0.7


def test_a_turn_of_the_whole_image_keeps_the_usual_place():
    image = sp.Grid.regular((1, 101, 101))
    whereabouts = Whereabouts.of([view_from(np.array([0, 50, 20]), image)] * 3, image)

    def favour(place, degrees):
        return whereabouts.favour_at(np.linalg.inv(homogeneous(1.2 * block_diag(1, rotation(degrees, 2)), (0, *place))))

    turned_place = 50 + rotation(90, 2) @ (0, -30)
    assert favour((50, 20), 0) == favour((50, 20), 90) == pytest.approx(favour(turned_place, 90)) == whereabouts.weight
    assert max(favour(turned_place, 0), favour(turned_place, -90)) < 0.1 * whereabouts.weight


def test_the_head_of_an_arm_is_not_taken_for_a_turned_ventricle(data):
    def fullest_slice(name):
        image, labels = (sp.read(data / "heart" / kind / f"{name}.nii.gz") for kind in ("images", "labels"))
        z, grid = (labels.data == 3).sum((1, 2)).argmax(), sp.Grid.regular(image.data.shape[1:], image.grid.spacing[1:])
        return sp.Volume(image.data[z], grid), sp.Volume(np.uint8(labels.data[z] == 3), grid)

    images, labels = zip(*map(fullest_slice, ["p008_ED", "p066_ES"]), strict=True)
    prior = sp.learn(labels, images=images)
    for image, truth in map(fullest_slice, ["p019_ED", "p028_ED", "p039_ED", "p066_ED"]):
        assert overlap(sp.segment(image, prior).labels.data, truth.data) > 0.5


def test_a_click_in_a_dark_liver_does_not_shrink_all_organs_onto_the_gut(data):
    def read(kind, number):
        return sp.read(data / "abdomen_mr" / kind / f"chaos_{number:02}.nii.gz")

    images, labels = ([read(kind, n) for n in (8, 39, 13, 3, 32, 36, 5, 22, 21, 19)] for kind in ("images", "labels"))
    image = read("images", 15)
    found = sp.segment(image, untuned_prior(labels, images=images), include=image.grid.to_physical((16, 65, 31)))
    assert sp.dice(found.labels, read("labels", 15))[1] > 0.5
