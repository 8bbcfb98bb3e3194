"""Placing a prior as people do: by a box that is loose or cut off, by a click off the middle, or by a dab."""

import numpy as np
import pytest
from phantoms import broken_ring, case, ellipse, noisy, overlap, phantom, worst
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.kernels.alignment import alignments, interleaved
from napari_shapeprior.kernels.contrast import edge_directions
from napari_shapeprior.model.grid import bounding_region


def box_around(mask, margin):
    box, sides = np.zeros(mask.shape, bool), []
    for side in bounding_region(mask != 0):
        width = round(margin * (side.stop - side.start))
        sides.append(slice(max(side.start - width, 0), side.stop + width))
    box[tuple(sides)] = True
    return box


def arch(seed, shape=(130, 190)):
    """Thin, so that a pose which is off misses it altogether."""
    radii = np.random.default_rng(seed).uniform(0.95, 1.05, 2) * (40, 50)
    return ellipse(shape, radii, (85, 95)) & ~ellipse(shape, radii - 9, (85, 95)) & (np.arange(shape[0]) < 85)[:, None]


@pytest.fixture(scope="module")
def arches():
    return sp.learn([arch(seed) for seed in range(6)])


@pytest.fixture(scope="module")
def with_images():
    images, labels = zip(*map(case, range(4)), strict=True)
    return sp.learn(labels, images=images)


@pytest.mark.parametrize("margin", [0.02, 0.15, 0.25, 0.35])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_loose_box_around_a_thin_structure(arches, margin, sign):
    truth = arch(10)
    found = sp.segment(sign * noisy(truth, 1, 0.25), arches, box=box_around(truth, margin))
    assert overlap(found.labels.data, truth) > 0.93


@pytest.mark.parametrize("sides", [(20, 85, 45, 146), (45, 112, 45, 146), (45, 85, 3, 146), (45, 85, 45, 188)])
def test_a_box_that_is_far_too_wide_on_one_side(arches, sides):
    truth, box = arch(10), np.zeros((130, 190), bool)
    box[slice(*sides[:2]), slice(*sides[2:])] = True
    assert overlap(sp.segment(noisy(truth, 1, 0.25), arches, box=box).labels.data, truth) > 0.93


@pytest.mark.parametrize("blank", range(5, 11))
def test_a_close_box_is_not_cut_short_at_a_blank_slice(blank):
    truth = ellipse((16, 64, 64), (6, 18, 22))
    image = 2 + noisy(truth) + 0.6 * phantom(truth.shape)
    image[blank] = 0
    assert overlap(sp.segment(image, sp.learn([truth]), box=truth).labels.data, truth) > 0.93


def test_a_box_that_is_too_tight(arches):
    truth = arch(10)
    assert overlap(sp.segment(noisy(truth, 1, 0.25), arches, box=box_around(truth, -0.12)).labels.data, truth) > 0.93


def test_a_close_box_keeps_a_nucleus_whose_cell_has_the_clearer_outline():
    shape = 130, 130
    nucleus, cell = ellipse(shape, (30, 30)) & ~ellipse(shape, (12, 12), (38, 65)), ellipse(shape, (41, 41))
    prior = sp.learn([ellipse(shape, (radius, radius)) for radius in (26, 30, 34, 38)])
    found = sp.segment(noisy(nucleus + 1.0 * cell), prior, box=box_around(nucleus, 0.02))
    assert overlap(found.labels.data, nucleus) > 0.9


def test_a_loose_box_around_a_volume():
    def shell(seed, shape=(56, 60, 64)):
        radii = np.random.default_rng(seed).uniform(0.95, 1.05, 3) * (13, 15, 17)
        return ellipse(shape, radii) & ~ellipse(shape, radii - 4)

    found = sp.segment(noisy(shell(9), 0, 0.2), sp.learn([*map(shell, range(5))]), box=box_around(shell(9), 0.25))
    assert overlap(found.labels.data, shell(9)) > 0.9


def test_a_close_box_keeps_the_outer_of_two_outlines():
    """The inner one is as clear, and of the examples' size."""
    shape = 120, 120
    outer, inner = ellipse(shape, (30, 40)), ellipse(shape, (21, 28))
    prior = sp.learn([ellipse(shape, (20 + seed, 27 + seed)) for seed in range(4)])
    found = sp.segment(noisy(1.0 * outer + inner), prior, box=box_around(outer, 0.02))
    assert overlap(found.labels.data, outer) > 0.95


@pytest.mark.parametrize("side", [np.s_[:, 80:], np.s_[:, :110]])
def test_a_structure_that_the_images_edge_cuts(arches, side):
    truth = arch(10)[side]
    found = sp.segment(noisy(arch(10), 1, 0.25)[side], arches, box=box_around(truth, 0.02))
    assert overlap(found.labels.data, truth) > 0.9


@pytest.mark.parametrize("margin", [0.02, 0.2, 0.35])
def test_a_loose_box_with_example_images(with_images, margin):
    image, truth = case(20)
    found = sp.segment(image, with_images, box=box_around(truth, margin))
    assert worst(found, truth) > 0.9
    assert not found.problem


@pytest.mark.parametrize("click", [(80, 50), (50, 95), (62, 130), (82, 140)])
def test_a_click_anywhere_on_a_long_structure(arches, click):
    truth = arch(10)
    assert overlap(sp.segment(noisy(truth, 1, 0.25), arches, include=click).labels.data, truth) > 0.93


@pytest.mark.parametrize("radius", [16, 28, 46])
def test_a_click_within_a_wall_of_any_of_the_examples_sizes(radius):
    image, truth = broken_ring((radius, round(1.25 * radius)))
    prior = sp.learn([ellipse((130, 150), (size, 1.25 * size)) for size in (15, 22, 30, 40, 50)])
    found = sp.segment(image, prior, include=np.array(image.shape) * (0.42, 0.58))
    assert overlap(found.labels.data, truth) > 0.88


@pytest.mark.parametrize("end", [0, -1])
def test_a_click_near_one_end_is_no_worse_than_none(with_images, end):
    image, truth = case(20)
    deep = np.argwhere(ndimage.distance_transform_edt(truth != 0) > 5)
    assert worst(sp.segment(image, with_images, include=deep[end]), truth) > 0.9


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("offset", [0, -9, 10])
@pytest.mark.parametrize("kind", ["box", "start"])
def test_a_mark_on_any_one_slice_of_a_volume(axis, offset, kind):
    shape = 56, 60, 64
    prior = sp.learn([ellipse(shape, np.multiply((14, 17, 15), size)) for size in (0.92, 1, 1.08)])
    truth, drawn = ellipse(shape, (14.5, 17, 15)), np.zeros(shape, bool)
    index = shape[axis] // 2 + offset
    np.moveaxis(drawn, axis, 0)[index] = truth.take(index, axis)
    assert overlap(sp.segment(noisy(truth, 0, 0.3), prior, **{kind: drawn}).labels.data, truth) > 0.95


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_dab_grows_but_a_small_objects_own_mask_does_not(noise):
    shape = 120, 120
    prior = sp.learn([ellipse(shape, (28 + seed, 36 + seed)) for seed in range(4)])
    outer, inner = ellipse(shape, (30, 38)), ellipse(shape, (7, 9), (57, 64))
    for image, truth in (outer, outer), (1.0 * outer + inner, inner):
        assert overlap(sp.segment(noisy(image, 0, noise), prior, start=inner).labels.data, truth) > 0.93


@pytest.mark.parametrize("normal", [(0, 0.6, 0.8), (0, 1, 0), (2 / 3, -1 / 3, 2 / 3)])
def test_edge_directions_are_one_across_an_edge_and_negative_along_it(normal):
    shape, voxel = (24 if normal[0] else 1, 24, 24), np.array([2.0, 1, 1])
    heights = np.tensordot(normal * voxel, np.indices(shape), 1)
    found = edge_directions(np.float32(heights), voxel, 1, 0)[:, shape[0] // 2, 12, 12]
    across = np.array(normal[3 - (ndim := 2 + (shape[0] > 1)) :])
    along = np.r_[np.zeros(ndim - 2), across[-1], -across[-2]] / np.hypot(*across[-2:])
    assert found @ np.outer(across, across)[np.triu_indices(ndim)] == pytest.approx(1, abs=1e-3)
    assert found @ np.outer(along, along)[np.triu_indices(ndim)] == pytest.approx(-1 / (ndim - 1), abs=1e-3)


def test_a_box_that_is_off_does_not_move_what_the_example_images_place():
    def dots(seed):
        spots = sum(
            number * ellipse((110, 130), (4, 4), at) for number, at in enumerate(((35, 40), (70, 50), (50, 95)), 1)
        )
        return phantom((110, 130)) + noisy(0.4 * (spots > 0), seed, 0.03), spots

    (image, truth), (images, labels) = dots(9), zip(*map(dots, range(4)), strict=True)
    found = sp.segment(image, sp.learn(labels, images=images), box=np.roll(truth, (5, 7), (0, 1)))
    assert worst(found, truth) > 0.85


@pytest.mark.parametrize("shift", [(6, 14), (-6, 0), (5, -12)])
def test_a_box_that_is_off_around_a_thin_structure(arches, shift):
    found = sp.segment(noisy(arch(10), 1, 0.25), arches, box=np.roll(arch(10), shift, (0, 1)))
    assert overlap(found.labels.data, arch(10)) > 0.93


@pytest.mark.parametrize("shape", [(1, 20, 24), (12, 14, 16)])
def test_alignments_agree_with_numpy(shape):
    rng, ndim = np.random.default_rng(0), 2 + (shape[0] > 1)
    directions = edge_directions(rng.normal(size=shape).astype("f4"), np.ones(3), 1.0, 1.0)
    points, normals = rng.integers(-2, 22, (3, 300)) * (np.array(shape) > 1)[:, None], rng.normal(size=(3, 300))
    normals[: 3 - ndim] = 0
    within = ((points.T >= 0) & (shape > points.T)).all(1)
    units, (rows, columns) = (normals / np.linalg.norm(normals, axis=0))[-ndim:, within], np.triu_indices(ndim)
    expected = (units[rows] * units[columns] * directions[:, *points[:, within]]).sum() / 300
    found = alignments(interleaved(directions), np.eye(4)[None], 2 * np.eye(3)[None], points + 0.3, normals)
    np.testing.assert_allclose(found, expected, atol=1e-5)
