"""Registering what a microscope shows: texture up to the edges, and shot noise."""

import numpy as np
import pytest
from phantoms import error, smooth_warp, turn
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous

MARGIN = 40


def views(shape, make_truth, photons=60, grain=1.0, spots=None):
    """Two noisy views of a larger random scene, and the true transform."""
    rng, wide = np.random.default_rng(0), tuple(np.add(shape, 2 * MARGIN))
    scene = ndimage.gaussian_filter(rng.normal(size=wide) if spots is None else 1.0 * (rng.random(wide) < spots), grain)
    scene = sp.Volume.from_array(scene.clip(0) / np.percentile(scene, 99.8), origin=-MARGIN * np.ones(len(shape)))
    grid = sp.Grid.regular(shape)
    truth = make_truth(grid)
    seen = (sp.Transform(grid, scene.grid, steps).apply(scene).data for steps in (truth.steps, ()))
    return *(rng.poisson(photons * (view + 0.05)).astype("f4") for view in seen), truth


def rigid(degrees, shift):
    return lambda grid: sp.Transform(grid, grid, (turn(grid, degrees, np.array(shift)),))


@pytest.mark.parametrize("shift", range(0, 16))
def test_no_shift_is_too_slight_to_find(shift):
    fixed, moving, truth = views((256, 256), rigid(0, (0.6 * shift, -0.8 * shift)))
    assert error(sp.register(fixed, moving, model="rigid").transform, truth) < 0.1


@pytest.mark.parametrize("degrees", [-8, -7, 7.5, 22.5, 37, 98])
def test_no_rotation_falls_between_those_that_are_tried(degrees):
    fixed, moving, truth = views((256, 256), rigid(degrees, (9, -20)))
    assert error(sp.register(fixed, moving, model="rigid").transform, truth) < 0.1


def test_a_volume_that_is_turned_about_an_axis():
    linear = Rotation.from_euler("x", 48, degrees=True).as_matrix()
    fixed, moving, truth = views(
        (64, 64, 64),
        lambda grid: sp.Transform(grid, grid, (homogeneous(linear, grid.centre - linear @ grid.centre),)),
        grain=1.5,
    )
    assert error(sp.register(fixed, moving, model="rigid").transform, truth) < 0.1


@pytest.mark.parametrize(("voxels", "limit"), [(0.01, 0.3), (4, 0.5)])
def test_noise_between_beads_does_not_bend_the_field(voxels, limit):
    fixed, moving, truth = views((320, 320), lambda grid: smooth_warp(grid, voxels), grain=2, spots=1e-3)
    assert error(sp.register(fixed, moving).transform, truth) < limit


def test_levels_of_mere_noise_do_not_spoil_a_rigid_fit():
    errors = []
    for shift in range(6):
        fixed, moving, truth = views((192, 192), rigid(0, (0.9 * shift, 1.3)), photons=2, grain=3)
        errors.append(error(sp.register(fixed, moving, model="rigid").transform, truth))
    assert np.mean(errors) < 0.2
