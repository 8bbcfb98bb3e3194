"""Carrying and filling in frames that are noisy, fade, flicker or go missing."""

import numpy as np
import pytest
from phantoms import ellipse, noisy, overlap
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.kernels.votes import nearby_votes, sample_votes

Y, X = np.indices((60, 60)) - 30
SHAPES = {"ring": np.abs(np.hypot(Y, X) - 15) < 1.2, "bar": (np.abs(Y + 0.5) < 1) & (np.abs(X) < 20)}


def carried(frames, first):
    labels = np.zeros((len(frames), *first.shape), "u1")
    labels[0] = first
    return sp.carry(list(frames), labels)


def drifting(count, seed):
    """Texture that sways, and a disc on it that follows none of its edges."""
    rng, disc = np.random.default_rng(seed), np.hypot(Y, X) < 11
    texture = ndimage.gaussian_filter(rng.normal(size=disc.shape), 2)
    places = [(Y + 30 + 4 * np.sin(t / 4 + X / 30), X + 30 + 3 * np.sin(t / 5 + Y / 25)) for t in range(count)]
    frames, truth = (
        np.array([ndimage.map_coordinates(each, at, order=1, mode="nearest") for at in places])
        for each in (texture / texture.std() + 4, disc * 1.0)
    )
    return frames + rng.normal(0, 0.1, frames.shape), truth > 0.5


@pytest.mark.parametrize("shape", [(1, 6, 9), (4, 3, 5)])
def test_votes_match_their_definition(shape):
    rng = np.random.default_rng(0)
    (target, source), share = rng.normal(size=(2, 3, *shape)), rng.random(shape)
    source[:, 0, 1, 2] = np.nan
    offsets, weights, expected = rng.integers(-3, 4, (40, 3)), rng.random(40), np.zeros((2, *shape))
    for at in np.ndindex(shape):
        for there, weight in zip(offsets + at, weights, strict=True):
            if ((there >= 0) & (there < shape)).all():
                vote = np.nan_to_num((1 + ((target[:, *at] - source[:, *there]) ** 2).sum()) ** -3)
                expected[:, *at] += weight * vote * np.array([share[*there], 1 - share[*there]])
    np.testing.assert_allclose(nearby_votes(target, source, share, offsets, weights), expected, rtol=1e-3, atol=1e-7)
    samples = rng.normal(size=(5, 3))
    squares = ((np.moveaxis(target, 0, -1)[..., None, :] - samples) ** 2).sum(-1)
    np.testing.assert_allclose(sample_votes(target, samples), ((1 + squares) ** -3).mean(-1), rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_an_outline_does_not_wear_away_in_a_long_movie(seed):
    frames, truth = drifting(40, seed)
    assert overlap(carried(frames, truth[0])[-1], truth[-1]) > 0.92


@pytest.mark.parametrize("gains", [0.96 ** np.arange(30), np.resize([1, 0.5, 1.4], 30)], ids=["fading", "flicker"])
def test_a_change_of_exposure_loses_nothing(gains):
    frames, truth = drifting(30, 0)
    assert overlap(carried(frames * gains[:, None, None], truth[0])[-1], truth[-1]) > 0.92


@pytest.mark.parametrize("name", SHAPES)
def test_a_thin_structure_survives_noise(name):
    frames = [noisy(SHAPES[name], seed, noise=0.15) for seed in range(10)]
    assert overlap(carried(frames, SHAPES[name])[-1], SHAPES[name]) > 0.9


@pytest.mark.parametrize("name", SHAPES)
def test_a_thin_structure_is_filled_where_the_image_does_not_show_it(name):
    truth = np.broadcast_to(SHAPES[name], (11, 60, 60))
    labels = (truth.T * (np.arange(11) % 5 == 0)).T.astype("u1")
    assert overlap(sp.fill_between(np.random.default_rng(0).normal(size=truth.shape), labels), truth) > 0.95


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_missing_frame_is_passed_over(value):
    frames, truth = drifting(8, 0)
    frames[3] = value
    found = carried(frames, truth[0])
    assert not found[3].any()
    assert overlap(found[4:], truth[4:]) > 0.93


def test_a_plain_background_between_two_objects_ends_the_first():
    frames = np.array([ellipse((40, 40), (9, 12))] * 7, "u1")
    frames[3] = 0
    assert np.flatnonzero(carried(frames, frames[0]).any((1, 2))).tolist() == [0, 1, 2]


@pytest.mark.parametrize("job", [sp.carry, sp.fill_between])
@pytest.mark.parametrize("seed", range(25))
def test_any_labels_on_any_frames_stay_as_they_are(job, seed):
    rng = np.random.default_rng(seed)
    shape, channels = (5, *rng.choice([4, 5, 17, 30], 2)), rng.choice([1, 2, 5])
    image = rng.normal(size=(*shape, channels)) * rng.choice([0, 1e-6, 1, 1], (5, 1, 1, 1))
    image[rng.random(shape) < rng.choice([0, 0.3, 0.95])] = np.nan
    labels = np.zeros(shape, "u2")
    labels[[0, 4]] = rng.choice([0, 3, 700], (2, *shape[1:])) * (rng.random(shape[1:]) < rng.random())
    labels[[0, 4], 0, 0] = 3
    found = job(image, labels, axis=0, channel_axis=-1, **({"start": 0} if job is sp.carry else {}))
    np.testing.assert_array_equal(found[labels != 0], labels[labels != 0], strict=True)
    assert set(np.unique(found)) <= {0, 3, 700}
