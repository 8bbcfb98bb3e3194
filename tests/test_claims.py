"""What the two methods claim."""

import numpy as np
import pytest
from phantoms import ellipse, overlap
from scipy import ndimage, optimize, stats

import napari_shapeprior as sp
from napari_shapeprior.kernels.levelset import descend, energies
from napari_shapeprior.model.mixture import Mixture
from napari_shapeprior.samples import contrast_pair, occluded_structure
from napari_shapeprior.segmentation.weights import sparse_weights, weights_for


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_prior_recovers_what_a_plain_level_set_loses(ndim):
    sample = occluded_structure(ndim)
    prior = sp.learn(sample.examples)
    guided = sp.segment(sample.image, prior, box=sample.box).labels.data
    plain = sp.segment(sample.image, prior, box=sample.box, shape_weight=0, sparsity=0).labels.data
    hidden = (sample.truth > 0) & (ndimage.gaussian_filter(sample.image, 1) < 0.4)
    assert overlap(guided, sample.truth) > 0.94
    assert overlap(plain, sample.truth) < 0.88
    assert guided[hidden].mean() > 0.8
    assert plain[hidden].mean() < 0.3


def lobed_shapes(count):
    """Signed distances of discs with random lobes, and their masks."""
    y, x = np.indices((96, 96)) - 47.5
    orders = np.arange(3, 14)[:, None, None]
    rng, masks = np.random.default_rng(0), []
    for _ in range(count):
        a, b = rng.normal(0, 0.9, (2, len(orders), 1, 1))
        angles = orders * np.arctan2(y, x)
        masks.append(np.hypot(y, x) < 30 + (a * np.cos(angles) + b * np.sin(angles)).sum(0))
    return np.array([ndimage.distance_transform_edt(~m) - ndimage.distance_transform_edt(m) for m in masks]), masks


def test_a_mixed_shape_gets_its_weight_on_its_two_examples():
    distances, masks = lobed_shapes(20)
    phi = 0.65 * distances[4] + 0.35 * distances[11]
    misfit = (phi - distances)[:, np.abs(phi) < 3]
    weights = sparse_weights(misfit @ misfit.T, 1, 0.01)
    np.testing.assert_allclose(weights[[4, 11]], [0.65, 0.35], atol=0.02)

    prior, image = sp.learn(masks), ndimage.gaussian_filter(1.0 * (phi < 0), 0.5)
    found = sp.segment(image, prior, start=phi < 0).weights
    assert np.argsort(-found)[:2].tolist() == [4, 11]
    assert found[[4, 11]].sum() > 0.85
    assert sp.segment(image, prior, start=phi < 0, sparsity=20).weights[4] > 0.999


def test_among_hundreds_of_examples_the_nearest_give_the_same_weights():
    distances, _ = lobed_shapes(300)
    phi = 0.65 * distances[204] + 0.35 * distances[11]
    misfit = (phi - distances)[:, np.abs(phi) < 3]
    np.testing.assert_allclose(weights_for(misfit, 1, 0.2), sparse_weights(misfit @ misfit.T, 1, 0.2), atol=0.01)


def test_from_a_rough_mask_a_high_sparsity_picks_the_nearest_example():
    (distances, masks), rng = lobed_shapes(20), np.random.default_rng(0)
    prior = sp.learn(masks)
    for nearest, other in (rng.choice(20, 2, replace=False) for _ in range(12)):
        inside = 0.65 * distances[nearest] + 0.35 * distances[other] < 0
        found = sp.segment(ndimage.gaussian_filter(1.0 * inside, 0.5), prior, start=inside, sparsity=20)
        assert found.weights[nearest] > 0.999


@pytest.mark.parametrize("seed", range(12))
def test_admm_matches_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    count, shape_weight, sparsity = rng.integers(2, 25), rng.uniform(0.1, 3), rng.choice([0, 0.1, 0.5, 5])
    shapes, phi = rng.normal(size=(count, 60)), rng.normal(size=60)
    costs = ((phi - shapes) ** 2).sum(1)

    def objective(w):
        return (shape_weight / 2 * ((phi - w @ shapes) ** 2).sum() + sparsity / 2 * costs @ w) / costs.mean()

    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    general = optimize.minimize(
        objective, np.full(count, 1 / count), method="SLSQP", bounds=[(0, 1)] * count, constraints=total, tol=1e-13
    )
    weights = sparse_weights((phi - shapes) @ (phi - shapes).T, shape_weight, sparsity)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(weights, general.x, atol=2e-3)


@pytest.mark.parametrize(
    ("centred", "pooled", "dimensions"), [(False, 1, 1), (False, 1, 3), (True, 1, 1), (True, 4, 1)]
)
def test_em_never_lowers_the_likelihood(centred, pooled, dimensions):
    rng = np.random.default_rng(0)
    values, counts = rng.standard_t(3, (dimensions, 400)), rng.integers(0, 5, 400)
    means = np.zeros((3, 1)) if centred else rng.normal(size=(3, dimensions))
    mixture = Mixture(np.full(3, 1 / 3), means, rng.uniform(0.5, 3, (3, dimensions)), pooled)
    likelihoods = []
    for _ in range(40):
        likelihoods.append(counts @ mixture.log_density(values))
        mixture = mixture.refit(values, counts, floor=0.3, centred=centred)
    assert np.diff(likelihoods).min() > -1e-7
    assert likelihoods[-1] > likelihoods[0] + 1


def test_em_recovers_a_known_mixture():
    values = np.linspace(-12, 12, 2001)
    density = 0.7 * stats.norm.pdf(values, 0, 0.5) + 0.3 * stats.norm.pdf(values, 0, 2)
    start = Mixture(np.full(2, 0.5), np.zeros((2, 1)), np.array([[0.8], [1.2]]))
    fitted = start.refit(values[None], density, floor=0.01, centred=True, steps=200)
    np.testing.assert_allclose(fitted.weights, [0.7, 0.3], atol=1e-3)
    np.testing.assert_allclose(np.exp(fitted.log_density(values[None])), density, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 56, 56), (36, 40, 40)])
@pytest.mark.parametrize(
    ("image", "beta", "lam", "gamma"), [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (1, 0.7, 0.01, 0.02)]
)
def test_the_force_is_the_gradient_of_the_energy(shape, image, beta, lam, gamma):
    rng, sizes = np.random.default_rng(0), np.array([1.2, 1, 1])

    def smooth_noise():
        noise = ndimage.gaussian_filter(rng.normal(size=shape), 5)
        return (noise / np.abs(noise).max()).astype("f4")

    offsets = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) * sizes
    # The slope is gentle so that the voxels resolve δ, whose sum stands for an integral.
    phi = (0.5 * (np.linalg.norm(offsets, axis=-1) - 12 + smooth_noise())).astype("f4")
    speed, edges = image * (0.5 + smooth_noise()), 0.6 + 0.4 * smooth_noise()
    examples, weights = np.array([phi + 1 + smooth_noise() for _ in range(3)]), np.array([0.5, 0.3, 0.2])
    psi = np.tensordot(weights, examples, 1).astype("f4")

    def energy(phi):
        region, boundary, _ = energies(phi, speed, edges, sizes)
        misfits = ((phi - examples.astype(float)) ** 2).sum((1, 2, 3))
        return (
            region + beta * boundary + lam / 2 * ((phi - psi.astype(float)) ** 2).sum() + gamma / 2 * weights @ misfits
        )

    force = descend(phi, speed, edges, psi, sizes, beta, lam + gamma, 1.0, 1) - phi
    direction = (1 + smooth_noise()) * ellipse(shape, [18] * 3)
    slope = (energy(phi + 0.02 * direction) - energy(phi - 0.02 * direction)) / 0.04
    assert -(force * direction).sum() == pytest.approx(slope, rel=0.03)


def misaligned(pair, data_term, smoothness):
    """1 − Dice for the high-contrast and the low-contrast object."""
    aligned = sp.register(pair.fixed, pair.moving, features="raw", data_term=data_term, smoothness=smoothness)
    scores = sp.dice(aligned.transform.apply_labels(pair.moving_labels), pair.fixed_labels)
    return 1 - scores[1], 1 - scores[2]


def test_the_mixture_aligns_the_low_contrast_object_that_ssd_misses():
    pair = contrast_pair()
    (bright, faint), (ssd_bright, ssd_faint) = (misaligned(pair, term, 1) for term in ("mixture", "ssd"))
    assert max(bright, ssd_bright, faint) < 0.03
    assert ssd_faint > 0.1


def test_the_mixture_depends_less_on_smoothness_than_ssd():
    pair = contrast_pair()
    mixture, ssd = (
        [np.mean(misaligned(pair, term, smoothness)) for smoothness in (0.05, 0.5, 5)] for term in ("mixture", "ssd")
    )
    assert np.ptp(mixture) < np.ptp(ssd) / 2
    assert max(mixture) < min(ssd)
