import dask.array as da
import numpy as np
import pytest
from phantoms import ellipse, noisy, oblique_grid, overlap
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region, homogeneous
from napari_shapeprior.samples import occluded_structure
from napari_shapeprior.segmentation import canvas
from napari_shapeprior.segmentation.appearance import CLOSE, Appearance
from napari_shapeprior.segmentation.distance import signed_distance
from napari_shapeprior.segmentation.placement import in_box


@pytest.fixture(scope="module", params=[2, 3])
def case(request):
    sample = occluded_structure(request.param)
    prior = sp.learn(sample.examples)
    return sample, prior, sp.segment(sample.image, prior, box=sample.box)


def test_the_result_is_complete(case):
    sample, _, found = case
    assert (found.labels.data.shape, found.labels.data.dtype) == (sample.image.shape, np.uint8)
    np.testing.assert_array_equal(found.level_set.data < 0, found.labels.data)
    assert overlap(found.prior.data < 0, sample.truth) > 0.93
    assert found.weights.sum() == pytest.approx(1)
    assert found.energy < 0
    assert found.outlines[1].inside.weights.sum() == pytest.approx(1)


def test_steps_stream(case):
    sample, prior, found = case
    steps = list(sp.iter_segment(sample.image, prior, box=sample.box))
    progress = [step.progress for step in steps]
    assert len(steps) > 3
    assert progress == sorted(progress)
    np.testing.assert_array_equal(steps[-1].labels.data, found.labels.data)
    assert not np.array_equal(steps[0].labels_on(found.labels.grid).data, found.labels.data)


def test_a_rough_start(case):
    sample, prior, _ = case
    start = np.roll(ndimage.binary_dilation(sample.truth, iterations=2), 3, -1)
    assert overlap(sp.segment(sample.image, prior, start=start).labels.data, sample.truth) > 0.93


def test_a_box_on_one_slice_of_a_volume():
    sample = occluded_structure(3)
    box = sample.box * (np.arange(48) == 24)[:, None, None]
    assert overlap(sp.segment(sample.image, sp.learn(sample.examples), box=box).labels.data, sample.truth) > 0.92


@pytest.mark.parametrize("spacing", [0.0005, 1000])
def test_the_size_of_the_voxels_does_not_matter(case, spacing):
    sample, _, expected = case
    prior = sp.learn([sp.Volume.from_array(mask, spacing=spacing) for mask in sample.examples])
    found = sp.segment(sp.Volume.from_array(sample.image, spacing=spacing), prior, box=sample.box)
    assert overlap(found.labels.data, expected.labels.data) > 0.99


def test_storage_order_and_intensity_scale_do_not_matter(case):
    sample, prior, expected = case
    ndim = sample.image.ndim
    affine = homogeneous(np.eye(ndim)[::-1] * [-1, *[1] * (ndim - 1)], np.eye(ndim)[-1] * (sample.image.shape[-1] - 1))
    image = sp.Volume((1e4 - 300 * sample.image.T[::-1]).astype(">f8"), sp.Grid(sample.image.shape[::-1], affine))
    found = sp.segment(image, prior, box=sp.Volume.from_array(sample.box))
    assert overlap(found.labels.data[::-1].T, expected.labels.data) > 0.98


def test_thick_slices_on_an_oblique_grid(case):
    sample, prior, _ = case
    ndim, home = sample.image.ndim, sp.Grid.regular(sample.image.shape)
    grid = oblique_grid(np.array(home.shape) // (3, 1, 1)[:ndim], (3, 1, 1)[:ndim], 15)
    grid = sp.Grid(grid.shape, homogeneous(np.ones(ndim), home.centre - grid.centre) @ grid.affine)
    onto = sp.Transform.placement(grid, home)
    truth, box = onto.apply_labels(sample.truth).data, np.zeros(grid.shape, bool)
    box[bounding_region(truth)] = True
    found = sp.segment(onto.apply(sample.image, fill=0.25), prior, box=box)
    assert found.labels.grid.matches(grid)
    assert overlap(found.labels.data, truth) > 0.92


@pytest.mark.parametrize("shape", [(45, 52, 61), (1, 150, 171), (140, 163)])
def test_a_large_region_is_read_in_slabs_with_the_same_result(monkeypatch, shape):
    image = sp.Volume(ndimage.gaussian_filter(noisy(ellipse(shape, np.divide(shape, 3))), 2), oblique_grid(shape, 1.0))
    view = canvas.Canvas(image)
    part = view.grid.padded(3 * view.grid.spanned)
    whole = view.picture(part, coarse := part.coarsened(2.6)).values
    monkeypatch.setattr(canvas, "_WORTH_BINNING", 0)
    monkeypatch.setattr(canvas, "_SLAB", 2000)
    slabs = view.picture(part, coarse).values
    assert np.nanmax(np.abs(slabs - whole)) < 0.06
    assert np.mean(np.isnan(slabs) != np.isnan(whole)) < 0.1


def test_a_lazy_image_is_read_around_the_box_only():
    sample = occluded_structure(3)
    huge = da.pad(da.from_array(sample.image), ((0, 0), (0, 2000), (0, 2000)))
    found = sp.segment(huge, sp.learn(sample.examples), box=sp.Volume.from_array(sample.box))
    assert overlap(found.labels.data[:, :64, :80], sample.truth) > 0.94


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_axis_of_one_voxel_gives_the_2d_result(axis):
    sample = occluded_structure()
    expected = sp.segment(sample.image, sp.learn(sample.examples), box=sample.box).labels.data
    image, box, *examples = (np.expand_dims(array, axis) for array in (sample.image, sample.box, *sample.examples))
    np.testing.assert_array_equal(
        sp.segment(image, sp.learn(examples), box=box).labels.data, np.expand_dims(expected, axis)
    )


@pytest.mark.parametrize("radius", [4, 15, 30.2])
@pytest.mark.parametrize("sign", [1, -1])
def test_inside_stays_inside_from_one_example(radius, sign):
    disc = ellipse((64, 64), (radius, radius))
    found = sp.segment(sign * noisy(disc), sp.learn([ellipse((64, 64), (20, 20))]), box=ndimage.binary_dilation(disc))
    assert overlap(found.labels.data, disc) > 0.94


def test_colour_and_missing_data():
    disc = ellipse((80, 80), (20, 26))
    image = np.stack([noisy(disc), 1 - noisy(disc, 1), noisy(0 * disc, 2)], -1)
    image[18:28, 35:45] = np.nan
    found = sp.segment(image, sp.learn([ellipse((64, 64), (20, 20))]), box=disc, channel_axis=-1)
    assert overlap(found.labels.data, disc) > 0.98


def test_a_structure_cut_by_the_edge_with_a_hole():
    def ring(centre, outer):
        return ellipse((70, 90), (outer, outer), centre) & ~ellipse((70, 90), (outer / 2,) * 2, centre)

    truth = ring((22, 40), 26)
    found = sp.segment(noisy(truth), sp.learn([ring((19, 50), 22), ring((26, 45), 29)]), box=truth)
    assert overlap(found.labels.data, truth) > 0.97


@pytest.mark.parametrize("shape", [(5, 64, 64), (8, 8, 8)])
def test_small_and_thin_volumes(shape):
    truth = ellipse(shape, np.array(shape) * 0.35)
    assert overlap(sp.segment(noisy(truth, noise=0.03), sp.learn([truth]), box=truth).labels.data, truth) > 0.8


def three_structures(seed, ids=(8, 16777217, 614454277)):
    """Two halves that touch, and a disc apart from them."""
    a, b, c = np.random.default_rng(seed).uniform(-2, 2, 3)
    body = ellipse((100, 120), (24 + a, 32 + b), (50, 45))
    left = np.indices(body.shape)[1] < 45 + c
    return (
        ids[0] * (body & left) + ids[1] * (body & ~left) + ids[2] * ellipse(body.shape, (10 + c,) * 2, (40 + a, 98))
    ).astype("u4")


def test_several_structures_keep_their_ids_and_leave_no_slivers():
    examples = [three_structures(seed) for seed in range(3)]
    examples[1][examples[1] == 614454277] = 0
    truth = three_structures(9)
    found = sp.segment(noisy(np.unique(truth, return_inverse=True)[1] / 3, noise=0.05), sp.learn(examples), box=truth)
    assert found.labels.data.dtype == np.uint32
    assert min(sp.dice(found.labels, truth).values()) > 0.93
    assert found.labels.data[30:70, 35:55].all()
    assert found.outlines[614454277].weights[1] == 0


DISC = ellipse((32, 32), (9, 9))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.learn([]), "0 examples"),
        (lambda: sp.learn([DISC, 0 * DISC]), "Example 2 is empty"),
        (lambda: sp.learn([noisy(DISC)]), "whole numbers"),
        (lambda: sp.learn([np.arange(1024).reshape(32, 32)]), "limit is 500"),
        (lambda: sp.learn([DISC, np.ones((8, 8, 8))]), "one kind"),
        (lambda: sp.segment(noisy(DISC), [DISC], box=DISC), "`learn`"),
        (lambda: sp.segment(noisy(DISC), sp.learn([DISC])), "box"),
        (lambda: sp.segment(noisy(DISC), sp.learn([DISC]), box=0 * DISC), "box is empty"),
        (lambda: sp.segment(noisy(DISC), sp.learn([DISC]), box=sp.Volume.from_array(DISC, origin=99)), "outside"),
        (lambda: sp.segment(0 * DISC, sp.learn([DISC]), box=DISC), "blank"),
        (lambda: sp.segment(np.ones((8, 32, 32)), sp.learn([DISC]), box=DISC), "examples are 2D"),
        (lambda: sp.segment(noisy(DISC), sp.learn([DISC]), box=DISC, sparsity=np.nan), "sparsity"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sp.InputError, match=message):
        call()


@pytest.mark.parametrize("zoom", [0.5, 2])
def test_a_box_of_another_size_overrules_the_examples_volume(zoom):
    sample = occluded_structure()
    image = ndimage.zoom(sample.image, zoom, order=1)
    truth, box = (ndimage.zoom(mask, zoom, order=0) for mask in (sample.truth, sample.box))
    assert overlap(sp.segment(image, sp.learn(sample.examples), box=box).labels.data, truth) > 0.93


def test_the_expected_volume_lies_between_the_examples_and_the_boxs():
    shape, radii = (120, 120), np.array([20, 30])
    whole, grid = sp.learn([ellipse(shape, radii)] * 3).shapes.whole, sp.Grid.regular((1, *shape))

    def expected(growth):
        region = bounding_region(ellipse(shape, growth * radii)[None])
        return np.exp(in_box(whole, region, grid).content[0]) / (np.pi * radii.prod())

    assert expected(1.05) == pytest.approx(1, abs=0.04)
    assert 1.1 < expected(1.05 * 1.2) < 0.97 * 1.2**2


def test_unmixing_recovers_both_sides_from_a_poor_guess():
    truth, grid = ellipse((100, 100), (25, 25))[None] > 0, sp.Grid.regular((1, 100, 100))
    image = np.float32(0.3 + 0.4 * truth + np.random.default_rng(0).normal(0, 0.05, truth.shape))
    guess = np.roll(signed_distance(np.float32(truth), grid), 8, 2)
    force = Appearance(image[None], grid, guess, 12, CLOSE).unmixed(guess, 4)
    mistaken = (guess < 0) != truth
    assert np.where(truth, -force, force)[mistaken].mean() > 0.8
