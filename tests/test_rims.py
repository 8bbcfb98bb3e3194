"""The kernels for first guesses, against SciPy and against trying everything."""

from itertools import product

import numpy as np
import pytest
from phantoms import ellipse
from scipy import ndimage

from napari_shapeprior.annotation.patches import filled, pieces
from napari_shapeprior.kernels import rims

SHAPES = [(1, 40, 53), (17, 22, 25)]


def blobs(shape, seed):
    return rims.cleared(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5) > -0.03)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 1.2, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_depths_rims_and_filled_pieces(shape, sizes, seed):
    mask = blobs(shape, seed)
    depth, exact = rims.depth_in(mask, np.array(sizes)), ndimage.distance_transform_edt(mask, sizes)
    assert (depth >= exact - 1e-4).all()
    assert (depth <= 1.25 * exact).all()
    flat = mask.squeeze()
    np.testing.assert_array_equal(rims.rim_of(depth), np.flatnonzero(flat & ~ndimage.binary_erosion(flat)))
    np.testing.assert_array_equal(pieces(mask, mask, 0).squeeze(), ndimage.binary_fill_holes(flat))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_bay_on_the_border_is_not_a_hole(shape):
    mask = np.random.default_rng(0).random(shape) < 0.75
    np.testing.assert_array_equal(filled(mask).squeeze(), ndimage.binary_fill_holes(mask.squeeze()))


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_normal_part_of_a_slope_is_across(shape):
    depth = rims.depth_in(ellipse(shape, (7.5, 9, 9) if shape[0] > 1 else (1, 15, 15)), np.ones(3))
    z, y, x = np.indices(shape) - (np.array(shape) - 1).reshape(3, 1, 1, 1) / 2
    outwards, around = (np.array(one) / np.linalg.norm(one, axis=0).clip(1) for one in ((z, y, x), (0 * z, x, -y)))
    assert rims.slopes_across(depth, outwards[None], np.ones(3), rims.rim_of(depth)).min() > 0.9
    assert rims.slopes_across(depth, around[None], np.ones(3), rims.rim_of(depth)).mean() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_the_best_loop(seed):
    gains = np.random.default_rng(seed).normal(size=(8, 3))
    gains[2, 1] = 99  # the search is exact if the place where its lap begins is certain

    def total(path):
        return gains[range(8), path].sum() - 0.3 * ((path - np.roll(path, 1)) ** 2).sum()

    assert total(rims.best_loop(gains, 0.3)) == pytest.approx(max(map(total, np.array([*product(range(3), repeat=8)]))))
