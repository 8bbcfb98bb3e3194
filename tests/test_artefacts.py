"""What is in an image but not in its subject: padding, hot pixels and glare."""

import numpy as np
import pytest
from phantoms import case, ellipse, error, overlap, phantom, smooth_warp, turn
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.intensity import intensities
from napari_shapeprior.registration.padding import unpadded


def slide(shape=(120, 140), seed=0):
    """Faint tissue on a bright ground."""
    return 220 - 15 * phantom(shape, seed) + np.random.default_rng(seed).normal(0, 0.3, shape)


def turned(image, degrees, fill=0):
    return ndimage.rotate(image, degrees, (-2, -1), order=1, mode="grid-constant", cval=fill)


@pytest.mark.parametrize("shape", [(120, 140), (40, 44, 48)])
@pytest.mark.parametrize("degrees", [0, 10, 30, 45])
@pytest.mark.parametrize("fill", [0, 255])
def test_padding_is_found_to_within_its_seam(shape, degrees, fill):
    share, image = (
        turned(np.pad(array, (3, 12), constant_values=value), degrees, value).round(3)
        for array, value in ((np.ones(shape), 0), (slide(shape), fill))
    )
    found = unpadded(sp.Volume.from_array(image))
    assert share[found].min() > 0.5
    assert found[ndimage.minimum_filter(share, 5) == 1].all()


def test_the_padding_of_a_colour_image_is_one_colour():
    image = np.pad(np.stack([slide(), 0 * slide(), slide()], -1), [(20, 0), (0, 0), (0, 0)])
    found = unpadded(sp.Volume.from_array(image, channel_axis=-1))
    assert not found[:20].any()
    assert found[21:].all()


@pytest.mark.parametrize(
    "image",
    [
        slide(),
        slide() * ellipse((120, 140), (50, 60)),
        slide() * ellipse((120, 140), (22, 60)),
        slide((40, 44, 48)) * ellipse((40, 44, 48), (15, 18, 20)),
        slide((12, 44, 48)) * (((np.indices((44, 48)) / 19 - 1.15) ** 4).sum(0) < 1),
        np.pad(np.ones((40, 50)), 20),
    ],
    ids=["full", "masked", "slender", "solid", "trunk", "drawing"],
)
def test_an_objects_own_outline_is_no_padding(image):
    assert unpadded(sp.Volume.from_array(image)) is None


@pytest.mark.parametrize("seed", range(3))
def test_two_padded_pictures_are_matched_by_their_content_not_their_frames(seed):
    image = slide((160, 180), seed)
    truth = smooth_warp(grid := sp.Grid.regular(image.shape), 2, turn(grid, 6, (5, -7)), seed=seed)
    frame = np.pad(np.ones((120, 140)), 20)
    assert error(sp.register(truth.apply(image).data * frame, image * frame).transform, truth) < 0.3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign", [1, -1])
def test_hot_pixels_in_one_image(seed, sign):
    image = phantom((120, 140), seed)
    truth = smooth_warp(grid := sp.Grid.regular(image.shape), 5, turn(grid, 5), seed=seed)
    specked = np.where(np.random.default_rng(seed).random(image.shape) < 0.005, 60 * sign, image)
    assert error(sp.register(truth.apply(image), specked).transform, truth) < 0.4


def test_sparse_spots_in_both_images_are_the_signal():
    rng = np.random.default_rng(0)
    places = np.argwhere(beads := np.pad(rng.random((170, 170)) < 0.0012, 15))
    spots = ndimage.gaussian_filter(30.0 * beads, 1.3)
    truth = smooth_warp(grid := sp.Grid.regular(spots.shape), 2, turn(grid, 3, 2))
    pair = [side + rng.normal(0, 0.1, spots.shape) for side in (truth.apply(spots).data, spots)]
    misses = sp.register(*pair).transform.apply_points(places) - truth.apply_points(places)
    assert np.linalg.norm(misses, axis=1).mean() < 0.25


def scan(padding=None, seed=0):
    """A CT slice in Hounsfield units, and an organ that is 45 of them brighter than the body."""
    shape, rng = (140, 140), np.random.default_rng(seed)
    bumps, (y, x) = ndimage.gaussian_filter(rng.normal(size=shape), 6), np.indices(shape)
    body = ellipse(shape, (42, 50))
    organ = body & (np.hypot((y - 70) / 24, (x - 43) / 18) + 0.1 * bumps / bumps.std() < 1)
    image = (ndimage.gaussian_filter(-1000.0 + 1020 * body + 45 * organ, 0.6) + rng.normal(0, 8, shape)).astype("i2")
    return image if padding is None else np.where(ellipse(shape, (70, 70)), image, np.int16(padding)), organ


@pytest.mark.parametrize("padding", [-2000, -3024, -32768])
def test_the_value_around_a_cts_circle_counts_as_air(padding):
    plain, padded = (intensities(sp.Volume.from_array(scan(value)[0]), "image")[0] for value in (None, padding))
    assert np.abs(plain - padded)[0, 0, ellipse((140, 140), (70, 70))].max() < 0.03
    assert padded[0, 0, 0, 0] == 0


@pytest.mark.parametrize("offset", [0, -300])
def test_the_background_of_masked_tissue_keeps_its_distance(offset):
    image = ellipse((90, 90), (35, 35)) * (500 + 500 * ellipse((90, 90), (15, 15)) + slide((90, 90)) - 220) + offset
    assert intensities(sp.Volume.from_array(image), "image")[1] == offset


def test_air_in_view_does_not_hide_a_faint_organ():
    prior = sp.learn([ellipse((140, 140), radii) for radii in ((24, 18), (22, 19), (25, 16))])
    scans = [scan(seed=seed) for seed in range(10)]
    assert np.mean([overlap(sp.segment(image, prior, box=organ).labels.data, organ) for image, organ in scans]) > 0.97


@pytest.mark.parametrize("with_images", [False, True])
def test_scattered_missing_voxels_hardly_change_an_outline(with_images):
    images, labels = zip(*map(case, range(4)), strict=True)
    prior = sp.learn(labels[1:], images=images[1:] if with_images else None)
    holed = np.where(np.random.default_rng(0).random(images[0].shape) < 0.6, np.nan, images[0])
    whole, found = (
        sp.segment(image, prior, box=None if with_images else labels[0] > 0) for image in (images[0], holed)
    )
    assert min(sp.dice(found.labels, whole.labels).values()) > 0.95
