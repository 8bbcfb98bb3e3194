"""However the same data is stored, every job gives the same physical result, and leaves its inputs alone."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from phantoms import inner_points, oblique_grid, phantom, smooth_warp, turn

import napari_shapeprior as sp
from napari_shapeprior.samples import occluded_structure

# Storage that leaves the order of the voxels alone must change next to nothing. Another order changes which voxels
# are sampled, and so does padding. Tolerances are the least Dice, and the largest mean distance in voxels.
SAME_ORDER, OTHER_ORDER = (0.99, 0.05), (0.96, 0.3)


def flipped(volume, rng):
    axes = rng.permutation(volume.grid.ndim)[: rng.integers(1, volume.grid.ndim + 1)]
    return volume.cropped(tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(volume.grid.ndim)))


def permuted(volume, rng):
    order = np.roll(np.arange(grid_axes := volume.grid.ndim), rng.integers(1, grid_axes))
    data = volume.data.transpose(order)
    return sp.Volume(data, sp.Grid(data.shape, volume.grid.affine[:, [*order, -1]], volume.grid.unit))


def padded(volume, rng):
    widths = rng.integers(1, 9, volume.grid.ndim)
    return sp.Volume(np.pad(volume.data, widths[:, None], "edge"), volume.grid.padded(widths))


def read_only(volume, rng):
    (data := volume.data.copy()).flags.writeable = False
    return replace(volume, data=data)


def values(change):
    return lambda volume, rng: replace(volume, data=change(volume.data, rng))


STORAGE = {
    "flipped": (flipped, OTHER_ORDER),
    "permuted": (permuted, OTHER_ORDER),
    "padded": (padded, OTHER_ORDER),
    "microns": (lambda volume, rng: volume.in_unit("µm"), SAME_ORDER),
    "metres": (lambda volume, rng: volume.in_unit("m"), SAME_ORDER),
    "scaled": (values(lambda data, rng: data * np.float32(10 ** rng.uniform(-12, 12))), SAME_ORDER),
    "offset": (values(lambda data, rng: data + np.float64(rng.uniform(-1e6, 1e6))), SAME_ORDER),
    "int16": (values(lambda data, rng: data.astype("i2")), SAME_ORDER),
    "uint64": (values(lambda data, rng: data.astype("u8")), SAME_ORDER),
    "float16": (values(lambda data, rng: data.astype("f2")), SAME_ORDER),
    "big-endian": (values(lambda data, rng: data.astype(">f4")), SAME_ORDER),
    "strided": (values(lambda data, rng: np.asfortranarray(data.repeat(2, -1))[..., ::2]), SAME_ORDER),
    "read-only": (read_only, SAME_ORDER),
}


def whole_numbers(image):
    return np.rint(500 * (image + 1)).astype("f4")


@cache
def scene(ndim):
    sample, *others = (occluded_structure(ndim, seed=seed) for seed in range(3))
    grid = oblique_grid(sample.image.shape, (1.2, 1, 1)[-ndim:])
    image, truth, box, *placed = (
        sp.Volume(a, grid) for a in (whole_numbers(sample.image), sample.truth, sample.box, *sample.examples)
    )
    learned = sp.learn(
        [sp.Volume(one.truth, grid) for one in others], images=[sp.Volume(one.image, grid) for one in others]
    )
    return image, truth, box, sp.learn(placed), learned


def sparse(truth, step):
    return replace(truth, data=(truth.data.T * (np.arange(len(truth.data)) % step == 0)).T.astype("u1"))


JOBS = {
    "masks": lambda image, truth, box, masks, learned: sp.segment(image, masks, box=box).labels,
    "images": lambda image, truth, box, masks, learned: sp.segment(image, learned).labels,
    "lasso": lambda image, truth, box, masks, learned: sp.outline(image, lasso=truth).labels,
    "fill": lambda image, truth, box, masks, learned: sp.fill_between(image, sparse(truth, 4)),
    "carry": lambda image, truth, box, masks, learned: sp.carry(image, sparse(truth, 24)),
}


@cache
def plain(job, ndim):
    return JOBS[job](*scene(ndim))


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(("job", "ndim"), [*((job, 3) for job in JOBS), ("masks", 2), ("images", 2), ("lasso", 2)])
def test_labels(job, ndim, storage):
    (store, (least, _)), (image, *rest) = STORAGE[storage], scene(ndim)
    stored = store(image, np.random.default_rng(ndim))
    before = [volume.data.copy() for volume in (stored, *rest[:2])]
    found = JOBS[job](stored, *rest)
    assert found.grid.matches(stored.grid)
    assert sp.dice(found, plain(job, ndim))[1] > least
    for volume, data in zip((stored, *rest[:2]), before, strict=True):
        np.testing.assert_array_equal(volume.data, data)


@cache
def pair(ndim):
    grid = oblique_grid((40, 48, 56)[-ndim:], (2, 1, 1.2)[-ndim:])
    moving = sp.Volume(whole_numbers(phantom(grid.shape)), grid)
    fixed = smooth_warp(grid, 2, turn(grid, 7, 1.5)).apply(moving, fill=500)
    fixed = replace(fixed, data=np.rint(fixed.data))
    return fixed, moving, sp.register(fixed, moving).transform


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("ndim", [2, 3])
def test_registration(ndim, side, storage):
    (store, (_, most)), (*images, expected) = STORAGE[storage], pair(ndim)
    grid = images[0].grid
    images[side] = store(images[side], np.random.default_rng(ndim))
    before = [image.data.copy() for image in images]
    found = sp.register(*images).transform
    found = sp.Transform.placement(found.moving, grid).then(found).then(sp.Transform.placement(grid, found.fixed))
    points = inner_points(grid)
    assert np.linalg.norm(found.apply_points(points) - expected.apply_points(points), axis=1).mean() < most
    for image, data in zip(images, before, strict=True):
        np.testing.assert_array_equal(image.data, data)
