"""The kernels against SciPy and NumPy."""

from itertools import product

import numpy as np
import pytest
from phantoms import ellipse
from scipy import ndimage

from napari_shapeprior.kernels import (
    contrast,
    distances,
    fields,
    filters,
    levelset,
    moments,
    products,
    regions,
    sampling,
)

SHAPES = [(1, 23, 37), (9, 14, 21), (2, 5, 700), (5, 70, 4)]
pytestmark = pytest.mark.parametrize("shape", SHAPES)


def random(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, "f4")


def test_smoothing(shape):
    image, sigmas = random(2, *shape), (0.7, 1.5, 2.2)
    expected = ndimage.gaussian_filter(image, (0, *sigmas), mode="nearest", truncate=2.5)
    np.testing.assert_allclose(filters.smooth(image, sigmas), expected, atol=1e-5)


def test_enlarging_is_linear_interpolation(shape):
    image, larger = random(*shape), tuple(2 * size + 1 for size in shape)
    expected = ndimage.zoom(image, np.divide(larger, shape), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(filters.resize(image, larger), expected, atol=1e-5)


def test_shrinking_commutes_with_flipping_and_keeps_the_mean(shape):
    image, smaller = random(*shape), tuple(-(-size // 3) for size in shape)
    result = filters.resize(image, smaller)
    np.testing.assert_allclose(np.flip(filters.resize(np.flip(image), smaller)), result, atol=1e-5)
    assert result.mean() == pytest.approx(image.mean(), abs=0.01)


def test_blurring_skips_missing_values(shape):
    image = np.where(random(*shape) < 0.2, np.nan, 3).astype("f4")
    np.testing.assert_allclose(contrast.blur(image, (1, 4, 9)), 3, rtol=1e-5)


def test_warping(shape):
    image, field = random(2, *shape), 3 * random(3, *shape, seed=1)
    matrix = np.eye(4) + np.r_[0.05 * random(3, 4, seed=2), np.zeros((1, 4))]
    positions = matrix[:3, :3] @ (np.indices(shape) + field).reshape(3, -1) + matrix[:3, 3:]
    expected = np.array([ndimage.map_coordinates(channel, positions, order=1, mode="nearest") for channel in image])
    np.testing.assert_allclose(sampling.warp(image, matrix, shape, field).reshape(2, -1), expected, atol=2e-4)
    sizes = np.array(shape)[:, None]
    outside = (((positions < -0.5) | (positions > sizes - 0.5)) & (sizes > 1)).any(0)
    np.testing.assert_allclose(sampling.sample(image, positions, -1), np.where(outside, -1, expected), atol=2e-4)


def test_warping_within_slices(shape):
    image, field = random(1, *shape), 3 * random(3, *shape, seed=1)
    field[0] = 0
    expected = ndimage.map_coordinates(image[0], np.indices(shape) + field, order=1, mode="nearest")
    np.testing.assert_allclose(sampling.warp(image, np.eye(4), shape, field)[0], expected, atol=2e-4)


def test_wild_positions_read_nothing(shape):
    positions = np.array([[0, 0, 0, 0], [np.nan, np.inf, -1e30, 0], [0, 0, 0, np.nan]])
    assert (sampling.sample(random(1, *shape), positions, -1) == -1).all()
    assert not sampling.sample_labels(np.ones(shape, "u2"), positions).any()


def test_label_sampling_picks_the_heaviest_id(shape):
    labels = (4 * random(*shape)).astype("i2")
    positions = random(3, 500, seed=1) * (np.array(shape)[:, None] - 1)
    shares = [ndimage.map_coordinates(1.0 * (labels == label), positions, order=1) for label in range(4)]
    assert (sampling.sample_labels(labels, positions) == np.argmax(shares, 0)).all()


def test_edge_strength(shape):
    image, sizes = random(2, *shape), np.array([3, 1, 1.5])
    squares = sum((np.gradient(image, axis=a + 1) / sizes[a]) ** 2 for a in range(3) if shape[a] > 1)
    np.testing.assert_allclose(contrast.edge_strength(image, sizes), np.sqrt(squares.sum(0)), atol=1e-5)


def test_moments(shape):
    fixed, warped = random(2, *shape), random(2, *shape, seed=1)
    mean, residual = (fixed + warped) / 2, fixed - warped
    slopes = np.array([np.gradient(mean, axis=a + 1) if shape[a] > 1 else 0 * mean for a in range(3)])
    slopes[1][:, :, [0, -1]] = slopes[2][..., [0, -1]] = 0
    sums = moments.moments(fixed, warped, (1, 1, 1))
    np.testing.assert_allclose(sums[:3], (slopes * residual).sum(1), atol=1e-5)
    np.testing.assert_allclose(sums[moments.CURVATURE], (slopes[:, None] * slopes).sum(2), atol=1e-5)
    np.testing.assert_allclose(sums[moments.SQUARES], (residual**2).sum(0), atol=1e-5)

    block = (1 + (shape[0] > 1), 2, 2)
    padded = np.pad(sums, [(0, 0), *((0, -size % side) for size, side in zip(shape, block, strict=True))])
    means = padded.reshape(11, -1, block[0], padded.shape[2] // 2, 2, padded.shape[3] // 2, 2).mean((2, 4, 6))
    np.testing.assert_allclose(moments.moments(fixed, warped, block), means, atol=1e-5)


def test_damped_steps_solve_their_systems(shape):
    system = moments.moments(random(3, *shape), random(3, *shape, seed=1), (1, 1, 1))[:9]
    curvature = np.moveaxis(system[moments.CURVATURE], (0, 1), (-2, -1)) + 0.1 * np.eye(3)
    expected = np.linalg.solve(curvature, np.moveaxis(system[:3], 0, -1)[..., None])[..., 0]
    steps = moments.damped_steps(system, np.ones(3), 0.1, 0, 1e3)
    np.testing.assert_allclose(np.moveaxis(steps, 0, -1), expected, atol=1e-4)
    assert np.linalg.norm(moments.damped_steps(system, np.ones(3), 0.1, 0, 0.2), axis=0).max() < 0.2001


def test_least_jacobian(shape):
    field = random(3, *shape) * (np.array(shape) > 1).reshape(3, 1, 1, 1).astype("f4")
    padded = np.pad(field, [(0, 0)] + [(1, 1)] * 3, "edge")
    corners = []
    for sides in product((-1, 1), repeat=3):
        edges = [side * (np.roll(padded, -side, a + 1) - padded)[:, 1:-1, 1:-1, 1:-1] for a, side in enumerate(sides)]
        corners.append(np.linalg.det(np.moveaxis(edges, (0, 1), (-2, -1)) + np.eye(3)))
    np.testing.assert_allclose(fields.least_jacobian(field), np.min(corners, 0), atol=1e-5)


def test_matrix_product(shape):
    a, b = random(*shape[:2]), random(*shape[1:], seed=1)
    np.testing.assert_allclose(products.multiply(a, b), a @ b, rtol=1e-5)


def test_tally_and_look_up(shape):
    codes, phi = (5 * random(*shape)).astype("u2"), np.where(random(*shape, seed=1) < 0.3, -1, 1).astype("f4")
    counts = regions.tally(codes, phi, 5, (1, 2, 3), (-9, 0, 0, 9)).sum((1, 2, 3))
    assert counts.tolist() == [np.bincount(codes[side], minlength=5).tolist() for side in (phi < 0, phi > 0)]
    table = random(5, 1, 2, 3)
    expected = np.take_along_axis(filters.resize(table, shape), codes[None].astype(int), 0)[0]
    np.testing.assert_allclose(regions.look_up(np.moveaxis(table, 0, -1), codes, phi, 2), expected, atol=1e-5)


def test_local_odds(shape):
    counts, nearness, overall = (4 * random(2, *shape, 6) - 2).clip(0), random(5, 5, seed=1), random(2, 5, seed=2)
    local = counts[..., :5] @ nearness.T
    totals = local.sum(-1, keepdims=True)
    backing = 0.2 * totals.max((1, 2, 3), keepdims=True) + 1
    inside, outside = (local + backing * overall.reshape(2, 1, 1, 1, 5)) / (totals + backing) + 0.01
    odds = regions.local_odds(regions.blended(counts, nearness), overall, 0.2, 0.01)
    np.testing.assert_allclose(odds[..., :5], outside / inside, rtol=1e-5)
    np.testing.assert_array_equal(odds[..., 5], 1)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3.5, 1, 1.3)])
@pytest.mark.parametrize("share", [0.003, 0.5, 0.97])
def test_distances_on_both_sides(shape, sizes, share):
    mask = share > random(*shape[::-1]).T
    expected = sum(ndimage.distance_transform_edt(side, sizes) for side in (mask, ~mask))
    np.testing.assert_allclose(distances.distance_across(mask, np.array(sizes)), expected, rtol=1e-6)


@pytest.mark.parametrize("side", [False, True])
def test_distances_are_finite_without_a_boundary(shape, side):
    np.testing.assert_allclose(distances.distance_across(np.full(shape, side), np.ones(3)), np.linalg.norm(shape))


def test_codes_are_the_bins_in_use(shape):
    features, bins = random(2, np.prod(shape)), (8, 4)
    features[0] = features[0] * 0.6 - 0.1
    features[:, ::7] = np.nan
    codes, used = regions.encode(features, np.zeros(2), np.array([1, 0.5]), bins)
    known = ~np.isnan(features[0])
    flat = np.ravel_multi_index(np.floor(8 * features[:, known]).astype(int), bins, mode="clip")
    np.testing.assert_array_equal(used, np.unique(flat))
    np.testing.assert_array_equal(used[codes[known]], flat)
    assert (codes[~known] == len(used)).all()


def test_tones_are_counted_by_layer(shape):
    values, layers = random(3, np.prod(shape)), np.arange(np.prod(shape)) % 4
    values[:, ::7] = np.nan
    edges = np.arange(5) - 0.5, [0, 0.25, 0.5, 1]
    expected = [np.histogram2d(layers, line, edges)[0] for line in values]
    np.testing.assert_array_equal(regions.tally_tones(values, np.array([0.25, 0.5]), layers), expected)


def test_redistancing_keeps_the_contour(shape):
    shape = (1, 40, 40) if shape[0] == 1 else (30, 40, 40)
    centre = (np.array(shape) - 1) / 2
    exact = np.linalg.norm(np.indices(shape).T - centre, axis=-1).T - 10.3
    steep = (3 * np.tanh(exact / 8) * 8 / 1.5).astype("f4")
    result = levelset.redistance(steep, np.ones(3), 30)
    assert ((result < 0) == ellipse(shape, [10.3] * 3)).all()
    assert np.abs(result - exact)[np.abs(exact) < 3].max() < 0.3


def test_a_sample_reaches_every_column(shape):
    columns = np.indices(shape)[-1].ravel()
    step = sampling.sampling_step(columns.size * shape[-1], columns.size)
    assert len(set(np.tile(columns, shape[-1])[::step])) > 0.9 * shape[-1]
