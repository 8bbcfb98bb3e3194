"""The annotation jobs as library functions."""

import dask.array as da
import numpy as np
import pytest
from phantoms import ellipse, noisy, oblique_grid, overlap
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region
from napari_shapeprior.samples import grains, movie, occluded_structure


def prompts(truth):
    box, scribble = np.zeros((2, *truth.shape), bool)
    box[bounding_region(truth, 2)] = True
    middle = tuple(np.argwhere(truth).mean(0).astype(int))
    scribble[(*middle[:-1], slice(middle[-1] - 5, middle[-1] + 5))] = True
    return {"box": box, "lasso": ndimage.binary_dilation(truth, iterations=3), "include": scribble}


@pytest.mark.parametrize("kind", ["box", "lasso", "include"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [(70, 90), (30, 44, 50)])
def test_an_outline_from_nothing(kind, sign, shape):
    truth = ellipse(shape, np.divide(shape, 3.2)) & ~ellipse(shape, np.divide(shape, 7), np.divide(shape, 3))
    found = sp.outline(sign * noisy(truth), **{kind: prompts(truth)[kind]})
    assert overlap(found.labels, truth) > 0.96
    assert found.problem is None


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_box_on_one_slice_outlines_the_whole_object(axis):
    truth, grid = ellipse((34, 40, 46), (9, 12, 15)), oblique_grid((34, 40, 46), (1.3, 1, 1))
    box = prompts(truth)["box"] & (np.indices(truth.shape)[axis] == truth.shape[axis] // 2)
    assert overlap(sp.outline(sp.Volume(noisy(truth), grid), box=box).labels, truth) > 0.95


@pytest.mark.parametrize("noise", [0.1, 0.6])
def test_a_box_around_a_ring_in_a_volume(noise):
    z, y, x = np.indices((30, 60, 60)) - np.reshape([15, 30, 30], (3, 1, 1, 1))
    truth = np.hypot(np.hypot(y, x) - 17, z) < 6
    assert overlap(sp.outline(noisy(truth, noise=noise), box=prompts(truth)["box"]).labels, truth) > 0.9


@pytest.mark.parametrize("seed", range(8))
def test_any_box_in_a_volume_of_noise_gives_an_outline_there(seed):
    rng, shape = np.random.default_rng(seed), (14, 20, 24)
    image = sp.Volume(rng.normal(size=shape), oblique_grid(shape, rng.choice([1, 2, 9], 3)))
    box, low = np.zeros(shape, bool), rng.integers(np.subtract(shape, 2))
    box[tuple(map(slice, low, low + rng.choice([2, 3, 20], 3)))] = True
    steps = list(sp.iter_outline(image, box=box))
    assert (np.diff([step.progress for step in steps]) >= 0).all()
    assert steps[-1].labels.data[box].any() or steps[-1].problem


@pytest.mark.parametrize("shape", [(40, 50), (12, 20, 24), (1, 30, 30), (80, 90, 100)])
def test_reopening_changes_no_voxel(shape):
    rng = np.random.default_rng(0)
    labels = np.array([0, 7, 0, 614454277], "u4")[
        np.digitize(ndimage.gaussian_filter(rng.normal(size=shape), 2), [-0.03, 0, 0.03])
    ]
    image = sp.Volume(noisy(labels > 0), oblique_grid(shape, (2, 1, 1)[-len(shape) :]))
    np.testing.assert_array_equal(sp.reopen(image, labels).labels.data, labels, strict=True)
    np.testing.assert_array_equal(sp.reopen(image, labels, ids=[7]).labels.data, labels * (labels == 7))


@pytest.mark.parametrize("seed", range(3))
def test_a_box_around_a_hollow_shape_does_not_pick_the_background(seed):
    sample = occluded_structure(seed=seed)
    assert overlap(sp.outline(sample.image, box=sample.box).labels, sample.truth) > 0.7


@pytest.mark.parametrize("radius", [6, 17, 70])
def test_one_click_finds_a_clear_object_of_any_size(radius):
    truth = ellipse((200, 200), (radius, 1.1 * radius))
    assert overlap(sp.outline(noisy(truth), include=[100, 100]).labels, truth) > 0.95


def test_a_click_far_from_any_edge_of_a_flat_object():
    truth = ellipse((400, 400), (120, 140))
    assert overlap(sp.outline(np.uint8(truth), include=[200, 200]).labels, truth) > 0.98


@pytest.mark.parametrize("kind", ["box", "lasso", "include"])
def test_an_object_cut_by_the_edge_in_oblong_pixels(kind):
    truth = ellipse((60, 160), (18, 36), (6, 70))
    image = sp.Volume.from_array(noisy(truth), spacing=(2, 1))
    assert overlap(sp.outline(image, **{kind: prompts(truth)[kind]}).labels, truth) > 0.96


def test_a_scribble_marks_the_faint_object_and_not_the_body_around_it():
    body, truth = ellipse((220, 220), (90, 80)), ellipse((220, 220), (12, 20), (90, 130))
    image = noisy(body + 0.2 * truth, noise=0.03)
    assert overlap(sp.outline(image, include=prompts(truth)["include"]).labels, truth) > 0.93


@pytest.mark.parametrize("where", [np.s_[5], np.s_[5, 3:9], np.s_[5, 6, 7], np.s_[:]])
def test_thin_and_full_labels_reopen_as_they_are(where):
    labels = np.zeros((12, 14, 16), "u1")
    labels[where] = 1
    np.testing.assert_array_equal(sp.reopen(noisy(labels), labels).labels.data, labels)


def test_an_edit_spares_other_objects_and_what_was_painted_meanwhile():
    labels = ellipse((60, 60), (12, 12)).astype("u1")
    labels[20:40, 42:50] = 2
    opened = sp.reopen(noisy(labels > 0), labels, ids=[1])
    found = sp.correct(opened, include=[[30, 45], [15, 30]], exclude=[[30, 20]])
    labels[30, 20], labels[30, 30] = 5, 0
    edit, after = sp.edit_for(labels, found, reopened=opened), labels.copy()
    after[edit.indices] = edit.values
    assert [after[at] for at in ((15, 30), (30, 19), (30, 20), (30, 30))] == [1, 0, 5, 0]
    np.testing.assert_array_equal(after == 2, labels == 2)


def test_an_edit_lands_on_labels_with_another_grid():
    truth = ellipse((60, 60), (12, 18))
    target = sp.Volume.from_array(np.zeros((130, 60), "u1"), spacing=(-0.5, 1), origin=(62, 0))
    edit = sp.edit_for(target, sp.reopen(noisy(truth), truth))
    target.data[edit.indices] = edit.values
    assert sp.dice(target, sp.Volume.from_array(truth))[1] > 0.97


@pytest.mark.parametrize("form", [np.asarray, list, da.from_array])
def test_a_moving_object_is_carried_until_it_vanishes(form):
    sample = movie()
    labels = np.zeros_like(sample.truth)
    labels[8] = sample.truth[8]
    carried = sp.carry(form(sample.image), labels)
    assert min(sp.dice(carried, sample.truth).values()) > 0.93
    assert not (carried[-3:] == 1).any()
    assert not labels[:8].any()


def test_carrying_leaves_labelled_voxels_and_stops_at_the_same_id():
    truth = np.broadcast_to(ellipse((40, 40), (9, 12)), (9, 40, 40))
    labels = np.zeros(truth.shape, "u2")
    labels[2][truth[2]], labels[4, 20, 20], labels[6, 20, 20] = 300, 9, 300
    slices = list(sp.iter_carry(noisy(truth), labels, start=2, axis=0, direction=1))
    assert [one.index for one in slices] == [3, 4, 5]
    assert slices[1].labels[20, 20] == 9
    assert overlap(slices[2].labels == 300, truth[0]) > 0.97


def test_an_outline_that_ignores_the_edges_survives_a_still_movie():
    frame, drawn = noisy(ellipse((50, 60), (15, 20))), ellipse((50, 60), (8, 12), (20, 20))
    labels = np.zeros((12, 50, 60), "u1")
    labels[0] = drawn
    assert overlap(sp.carry([frame] * 12, labels)[-1], drawn) > 0.95


@pytest.mark.parametrize("job", [sp.carry, sp.fill_between])
def test_a_movie_of_volumes(job):
    truth = np.array([ellipse((20, 30, 40), (5, 6 + t / 2, 7), (10, 15, 12 + 2 * t)) for t in range(6)])
    labels = (truth.T * [1, 0, 0, 0, 0, job is sp.fill_between]).T.astype("u1")
    assert overlap(job([noisy(frame, t) for t, frame in enumerate(truth)], labels), truth) > 0.92


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_filling_follows_the_image_along_any_axis(axis):
    z, y, x = np.indices((31, 50, 50))
    truth = np.moveaxis(np.hypot(y - 25, x - 25) < 10 + 2.5 * np.sin(np.pi * z / 6) ** 2, 0, axis)
    grid, keys = oblique_grid(truth.shape, (1, 1, 1)), np.moveaxis(z % 6 == 0, 0, axis)
    labels = sp.Volume((truth & keys) * np.uint32(16777217), grid, {16777217: sp.Segment("tube", (1, 0, 0))})
    filled = sp.fill_between(sp.Volume(noisy(truth), grid), labels)
    blind = sp.fill_between(sp.Volume(np.zeros(truth.shape), grid), labels)
    assert 1 - overlap(filled, truth) < 0.75 * (1 - overlap(blind, truth))
    np.testing.assert_array_equal(filled.data[keys], labels.data[keys], strict=True)
    assert filled.segments == labels.segments


def test_filling_follows_an_object_that_moves_farther_than_its_size():
    sample = movie()
    labels = (sample.truth.T * (np.arange(24) % 10 == 0)).T.astype("u1")
    assert min(sp.dice(sp.fill_between(sample.image, labels)[:21], sample.truth[:21]).values()) > 0.88


def test_filling_keeps_to_each_structures_own_slices():
    labels = np.zeros((40, 30, 30), "u1")
    labels[:6, 5:15, 5:15], labels[[30, 35], 15:25, 15:25] = 1, 2
    filled = sp.fill_between(noisy(labels > 0), labels, axis=0)
    assert np.flatnonzero(filled.any((1, 2))).tolist() == [*range(6), *range(30, 36)]


def centres(truth):
    return np.array(ndimage.center_of_mass(truth > 0, truth, np.unique(truth)[1:]))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("ndim", [2, 3])
def test_one_click_on_each_grain_at_any_rotation(ndim, seed):
    sample = grains(ndim, seed)
    prior = sp.learn([sample.truth * (sample.truth <= 3)], instances=True)
    clicks = centres(sample.truth)
    clicks += np.random.default_rng(0).uniform(-2, 2, clicks.shape)
    scores = list(sp.dice(sp.segment_instances(sample.image, prior, clicks).labels, sample.truth).values())
    assert np.mean(scores) > 0.93
    assert min(scores) > 0.8


@pytest.mark.parametrize("scale", [0.4, 2.2])
def test_a_click_finds_a_clear_object_of_another_size_than_the_examples(scale):
    prior = sp.learn([ellipse((60, 60), (radius, 1.4 * radius)) for radius in (14, 15, 16)], instances=True)
    truth = ellipse((160, 160), (21 * scale, 15 * scale))
    assert overlap(sp.segment_instances(noisy(truth), prior, [[80, 80]]).labels, truth) > 0.95


def test_touching_grains_in_heavy_noise_are_not_merged():
    sample = grains()
    image = sample.image + np.random.default_rng(0).normal(0, 0.25, sample.image.shape)
    prior = sp.learn([sample.truth * (sample.truth <= 3)], instances=True)
    assert min(sp.dice(sp.segment_instances(image, prior, centres(sample.truth)).labels, sample.truth).values()) > 0.8


def test_rough_labels_keep_their_ids_and_a_mask_is_split():
    sample = grains()
    prior = sp.learn([sample.truth * (sample.truth <= 3)], instances=True)
    cores = sample.truth * (ndimage.minimum_filter(sample.truth, 4) == ndimage.maximum_filter(sample.truth, 4))
    found = sp.segment_instances(sample.image, prior, cores * np.uint32(100_000))
    assert min(sp.dice(found.labels, sample.truth * np.uint32(100_000)).values()) > 0.9
    assert len(sp.segment_instances(sample.image, prior, cores > 0).outlines) == sample.truth.max()


def test_sizes_and_scores_are_physical():
    labels, reference = np.zeros((2, 10, 20, 20), "u4")
    labels[2:6, 5:10, 5:15], reference[2:6, 5:10, 7:17], reference[8, 0, 0] = 16777217, 16777217, 3
    grid = oblique_grid(labels.shape, (3, 0.8, 0.5))
    missed, row = sp.measure(sp.Volume(labels, grid, {16777217: sp.Segment("block", (1, 0, 0))}), reference)
    assert (row["id"], row["name"], row["voxels"], row["unit"]) == (16777217, "block", 200, "mm³")
    assert [row[key] for key in ("size", "dice", "hd95")] == pytest.approx([240, 0.8, 1.0])
    assert (missed["voxels"], missed["dice"]) == (0, 0)
    (flat,) = sp.measure(sp.Volume.from_array(labels[3:4], spacing=(9, 2, 0.5), unit="µm"))
    assert (flat["size"], flat["unit"]) == (pytest.approx(50), "µm²")


@pytest.mark.parametrize("flip", [1, -1])
def test_a_surface_is_closed_and_faces_outwards(flip):
    ball = ellipse((20, 30, 30), (8, 12, 12), (4, 15, 15))
    mesh = sp.surface(sp.Volume.from_array(ball, spacing=(2 * flip, 1, 1), origin=50))
    assert np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6 == pytest.approx(2 * ball.sum(), rel=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image, labels: sp.outline(image), "Give a box"),
        (lambda image, labels: sp.outline(image, box=labels, lasso=labels), "Choose one"),
        (lambda image, labels: sp.reopen(image, labels, ids=[4]), "no id 4"),
        (lambda image, labels: sp.carry(image, labels, axis=0), "start="),
        (lambda image, labels: sp.carry(image, labels, start=0, axis=0), "no label"),
        (lambda image, labels: sp.carry(image[0], labels[0]), "no slices"),
        (lambda image, labels: sp.carry(list(image), labels[1:]), "each frame"),
        (lambda image, labels: sp.fill_between(image, labels), "nothing to fill"),
        (lambda image, labels: sp.surface(labels[5]), "3D"),
        (lambda image, labels: sp.segment_instances(image, sp.learn([labels]), []), "0 seeds"),
    ],
)
def test_bad_input_is_named(call, message):
    labels = ellipse((12, 20, 20), (3, 5, 5)).astype("u1")
    with pytest.raises(sp.InputError, match=message):
        call(noisy(labels), labels)
