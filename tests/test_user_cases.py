"""Things that users of other programs have reported, which cut across several parts of this one."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from phantoms import ellipse, error, noisy, phantom, smooth_warp

import napari_shapeprior as sp


def test_areas_agree_on_anisotropic_voxels():
    truth = ellipse((128, 128), (30, 44))
    prior, sizes = sp.learn([ellipse((90, 90), (26, 40))]), []
    for step in 1, 2:
        image = sp.Volume.from_array(noisy(truth)[::step], spacing=(step, 1))
        sizes += [sp.measure(sp.segment(image, prior, box=truth[::step]).labels)[0]["size"]]
    assert sizes == pytest.approx([truth.sum()] * 2, rel=0.025)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".tif", ".ome.zarr"])
def test_large_ids_survive_every_step(tmp_path, ending):
    ids = np.array([0, 7, 16777217, 614454277], "u4")
    parts = sum(n * ellipse((60, 110), (14, 12), (30, 28 * n)) for n in (1, 2, 3))
    warped = smooth_warp(sp.Grid.regular(parts.shape), 2).apply_labels(ids[parts])
    found = sp.segment(noisy(parts > 0), sp.learn([warped]), box=parts).labels
    sp.write(tmp_path / f"a{ending}", found)
    for labels in warped, found, sp.read(tmp_path / f"a{ending}"):
        np.testing.assert_array_equal(np.unique(np.asarray(labels)), ids, strict=True)


def test_lazy_slices_and_one_blank_slice():
    truth = ellipse((16, 64, 64), (6, 18, 22))
    image = (1000 + 500 * noisy(truth) + 300 * phantom(truth.shape)).astype("u2")
    warp = smooth_warp(sp.Grid.regular(truth.shape), 1.5)
    fixed, prior = warp.apply(image, fill=1000).data, sp.learn([truth])
    image[7] = 0
    lazy = da.from_array(image, (1, 64, 64))
    found, aligned = sp.segment(image, prior, box=truth), sp.register(fixed, image)
    np.testing.assert_array_equal(sp.segment(lazy, prior, box=truth).labels.data, found.labels.data)
    np.testing.assert_array_equal(sp.register(fixed, lazy).warped, aligned.warped)
    assert sp.dice(found.labels, truth)[1] > 0.93
    assert error(aligned.transform, warp) < 0.5


def test_a_registration_needs_under_80_bytes_a_voxel():
    fixed = np.random.default_rng(0).integers(0, 255, (32,) * 3, "u1").repeat(4, 0).repeat(4, 1).repeat(4, 2)
    sp.register(fixed[:40, :40, :40], fixed[2:42, :40, :40])
    tracemalloc.start()
    sp.register(fixed, np.roll(fixed, 2, 0), smoothness=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / fixed.size < 80
