import dask.array as da
import numpy as np
import pytest
from phantoms import inner_points, oblique_grid, phantom, smooth_warp, turn
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous
from napari_shapeprior.model.layout import carried


@pytest.fixture(params=[2, 3])
def transform(request):
    ndim = request.param
    fixed = oblique_grid((32, 48, 48)[-ndim:], (2, 1, 1.2)[-ndim:])
    moving = sp.Grid.regular((70, 64, 60)[-ndim:], 1.1, fixed.centre - 35, "mm")
    return smooth_warp(fixed, 4, turn(fixed, 12, 2.0) @ homogeneous([1.01] * ndim), moving)


def test_there_and_back(transform):
    points = np.r_[inner_points(transform.fixed), transform.fixed.corners * 3]
    np.testing.assert_allclose(transform.apply_points(transform.inverse().apply_points(points)), points, atol=1e-3)


def test_points_follow_the_image(transform):
    point = transform.moving.centre + 3
    blob = np.exp(-((np.indices(transform.moving.shape).T - transform.moving.to_index(point)) ** 2).sum(-1).T / 6)
    landed = ndimage.center_of_mass(transform.apply(blob).data)
    np.testing.assert_allclose(landed, transform.fixed.to_index(transform.apply_points(point)), atol=0.3)


def test_composition_is_one_after_the_other(transform):
    second = smooth_warp(transform.fixed, 2, turn(transform.fixed, -5), seed=3)
    points = inner_points(transform.moving)
    expected = second.apply_points(transform.apply_points(points))
    np.testing.assert_allclose(transform.then(second).apply_points(points), expected, atol=1e-3)
    np.testing.assert_allclose(transform.then(transform.inverse()).apply_points(points), points, atol=1e-3)


def test_jacobian_is_the_change_of_volume(transform):
    vectors, grid = transform.displacement().data, transform.fixed
    slopes = np.stack(np.gradient(vectors, axis=tuple(range(grid.ndim))), -1) @ np.linalg.inv(grid.affine[:-1, :-1])
    inside = (slice(1, -1),) * grid.ndim
    expected = np.linalg.det(slopes + np.eye(grid.ndim))
    np.testing.assert_allclose(transform.jacobian().data[inside], expected[inside], atol=2e-3)


def test_any_resolution(transform):
    def ramp(grid):
        return sp.Volume(grid.to_physical(np.moveaxis(np.indices(grid.shape), 0, -1)).astype("f4"), grid)

    fine = transform.fixed.resized(np.array(transform.fixed.shape) * 2)
    carried = transform.apply(ramp(transform.moving.resized(np.array(transform.moving.shape) // 2)), onto=fine).data
    middle = tuple(slice(size // 3, -size // 3) for size in fine.shape)
    np.testing.assert_allclose(carried[middle], transform.inverse().apply_points(ramp(fine).data[middle]), atol=1e-2)


@pytest.mark.parametrize(
    ("dtype", "ids"), [("u4", [0, 7, 16777217, 614454277]), ("i8", [0, -3, 2**60 + 1]), (">u2", [0, 1, 10])]
)
def test_ids_survive_and_never_blend(transform, dtype, ids):
    labels = np.array(ids, dtype)[np.indices(transform.moving.shape).sum(0) // 6 % len(ids)]
    carried = transform.apply_labels(labels).data
    assert set(np.unique(carried).tolist()) == set(ids)
    assert carried.dtype == np.dtype(dtype).newbyteorder("=")


def test_a_lazy_image_gives_the_same_lazily(transform):
    image = (1000 * phantom(transform.moving.shape).clip(0)).astype("u2")
    for carry in transform.apply, transform.apply_labels:
        lazy = carry(da.from_array(image, 16)).data
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(lazy, carry(image).data)


def test_an_image_larger_than_memory_is_carried_chunk_by_chunk():
    huge = sp.Volume.from_array(da.full((4000, 4000, 4000), 7, dtype="u1", chunks=200))
    coarse = huge.grid.resized((40, 40, 40))
    carried = smooth_warp(coarse, 1).apply(huge, onto=huge).data
    assert carried.shape == huge.data.shape
    assert (carried[2000:2010, 2000:2010, 2000:2010].compute() == 7).all()
    with pytest.raises(sp.InputError, match="coarser level"):
        sp.register(huge, huge)


def test_values_are_carried_between_grids_that_meet():
    grid = sp.Grid.regular((1, 20, 30))
    left, right = grid.cropped(np.s_[:, :, :10]), grid.cropped(np.s_[:, :, 10:])
    values = np.random.default_rng(0).random((2, *grid.shape), "f4")
    np.testing.assert_allclose(carried(values, grid, right), values[..., 10:], atol=1e-6)
    assert np.isnan(carried(values[0, ..., :10], left, right, np.nan)).all()
    assert (grid.meets(left), left.meets(grid), left.meets(right)) == (True, True, False)


def test_units_are_converted():
    microns = sp.Volume.from_array(phantom((20, 20)), spacing=500, unit="µm")
    grid = sp.Grid.regular((20, 20), 0.5, unit="mm")
    np.testing.assert_allclose(sp.Transform.placement(grid, microns.grid).apply(microns).data, microns.data, atol=1e-5)
    np.testing.assert_allclose(sp.Transform.placement(grid, microns.grid).apply_points([1000, 0]), [1, 0])


def test_dice():
    a, b = np.zeros((2, 8, 8), int)
    a[:4], b[:2], b[7] = 5, 5, 9
    assert sp.dice(a, b) == {5: pytest.approx(2 / 3), 9: 0}
    flipped = sp.Volume(b[::-1], sp.Grid((8, 8), homogeneous([-1, 1], [7, 0])))
    assert sp.dice(flipped, sp.Volume.from_array(b)) == {5: 1, 9: 1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sp.Volume.from_array(np.zeros((2, 3, 4, 5))), "channel_axis"),
        (lambda: sp.Volume.from_array(np.zeros((3, 4)), spacing=(1, 0)), "spacing"),
        (lambda: sp.Volume.from_array(np.zeros((3, 4)), spacing=(1, 1, 1)), "one for each"),
        (lambda: sp.Volume.from_array(np.zeros((3, 4), complex)), "real numbers"),
        (lambda: smooth_warp(sp.Grid.regular((9, 9)), 1).apply(np.zeros((4, 4, 4))), "2D"),
        (lambda: smooth_warp(sp.Grid.regular((9, 9)), 1).apply_points([[1, 2, 3]]), "2 coordinates"),
        (lambda: smooth_warp(sp.Grid.regular((9, 9)), 1).apply_labels(np.full((9, 9), 0.5)), "whole numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(sp.InputError, match=message):
        call()


@pytest.mark.parametrize("shape", [(1, 4, 5), (3, 1, 1), (1, 1, 1)])
def test_a_mask_one_voxel_thick_stays_that_thin_in_a_volume(shape):
    thin, grid = sp.Volume.from_array(np.ones(shape, "u1"), origin=2), sp.Grid.regular((9, 9, 9))
    placement = sp.Transform.placement(grid, thin.grid)
    assert placement.apply_labels(thin).data.sum() == placement.apply(thin).data.sum() == np.prod(shape)


@pytest.mark.parametrize("step", [1, 3, -2])
def test_grids_along_the_fields_axes_agree_with_single_points(transform, step):
    """They take a quicker way. This one also reaches past the field's edges."""
    onto = transform.fixed.padded(np.full(transform.fixed.ndim, 5)).cropped(
        (slice(None, None, step),) * transform.fixed.ndim
    )
    image = phantom(transform.moving.shape)
    points = transform.inverse().apply_points(onto.to_physical(np.moveaxis(np.indices(onto.shape), 0, -1)))
    expected = ndimage.map_coordinates(
        image, np.moveaxis(transform.moving.to_index(points), -1, 0), order=1, cval=np.nan
    )
    known = ~np.isnan(expected)
    assert known.mean() > 0.3
    np.testing.assert_allclose(transform.apply(image, onto=onto).data[known], expected[known], atol=1e-3)
