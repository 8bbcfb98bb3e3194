"""The small network, against differences and a known rule."""

import numpy as np

from napari_shapeprior.kernels import network
from napari_shapeprior.segmentation.classifier import Classifier


def test_the_gradient_is_that_of_the_cross_entropy():
    rng, units = np.random.default_rng(0), network._UNITS
    values, inputs = rng.normal(0, 0.5, 6 * units + 1).astype("f4"), rng.normal(size=(5, 50)).astype("f4")
    inside, slopes = (rng.random(50) < 0.4).astype("f4"), np.empty_like(values)

    def loss(at):
        logits = at[5 * units : -1] @ np.maximum(at[: 5 * units].reshape(units, 5) @ inputs, 0) + at[-1]
        return np.mean(np.logaddexp(0, logits) - inside * logits)

    network._gradient(values, inputs, inside, slopes)
    expected = [(loss(values + step) - loss(values - step)) / 2e-6 for step in 1e-6 * np.eye(len(values))]
    np.testing.assert_allclose(slopes, expected, atol=1e-5)


def test_a_rule_that_no_plane_separates_is_learned_on_any_scale():
    plain = np.random.default_rng(0).normal(size=(4, 6000))
    features, inside = (plain * [[1000], [0.1], [1], [1]] + 50).astype("f4"), plain[0] * plain[1] > 0
    logits = Classifier.fit(features[:, :5000], inside[:5000]).logits(features[:, 5000:])
    assert np.mean((logits > 0) == inside[5000:]) > 0.95
