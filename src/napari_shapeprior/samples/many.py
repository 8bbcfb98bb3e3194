"""Many objects of one shape, and one that moves."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array


@dataclass(frozen=True, eq=False)
class LabelledSample:
    image: Array
    truth: Array


def _grain(offsets: Array, length: float) -> Array:
    """An egg along the last axis."""
    *across, along = offsets / length
    return sum(a * a for a in across) < (0.5 * (1 + 0.35 * along)) ** 2 * (1 - along**2)


def _photograph(truth: Array, brightness: Array, sigmas: tuple[float, ...], rng: np.random.Generator) -> Array:
    return (ndimage.gaussian_filter(brightness[truth], sigmas) + rng.normal(0, 0.06, truth.shape)).astype(np.float32)


def grains(ndim: int = 2, seed: int = 0) -> LabelledSample:
    """Egg-shaped grains of several sizes, at any rotation. Many touch, with no line between them."""
    rng, shape, length = np.random.default_rng(seed), (200, 260) if ndim == 2 else (44, 64, 64), 32 - 7 * ndim
    truth, index, count = np.zeros(shape, np.uint8), np.indices(shape), 0
    for _ in range(150 if ndim == 2 else 40):
        centre, size = rng.uniform(length + 4, np.subtract(shape, length + 4)), length * rng.uniform(0.88, 1.12)
        turn = Rotation.from_rotvec(rng.normal(0, 9, 3) * [ndim == 3, ndim == 3, 1]).as_matrix()[:ndim, :ndim]
        grain = _grain(np.einsum("ab,b...->a...", turn, (index.T - centre).T), size)
        if (truth[grain] != 0).mean() < 0.03:
            count += 1
            truth[grain & (truth == 0)] = count
    return LabelledSample(_photograph(truth, np.r_[0.2, rng.uniform(0.6, 0.8, count)], (0.8,) * ndim, rng), truth)


def movie(frames: int = 24, seed: int = 0) -> LabelledSample:
    """Frames of a grain (id 1) that turns and swerves past a still one (id 2). The last three frames lack it."""
    rng, index = np.random.default_rng(seed), np.indices((110, 170))
    truth = np.zeros((frames, *index.shape[1:]), np.uint8)
    truth[:, _grain((index.T - (92, 85)).T, 16)] = 2
    for frame, t in zip(truth[:-3], np.linspace(0, 1, frames - 3), strict=True):
        turn = Rotation.from_rotvec([0, 0, 1.5 * t]).as_matrix()[:2, :2]
        offsets = (index.T - (42 + 18 * np.sin(7 * t), 26 + 118 * t)).T
        frame[_grain(np.einsum("ab,b...->a...", turn, offsets), 16)] = 1
    return LabelledSample(_photograph(truth, np.array([0.2, 0.7, 0.7]), (0, 0.8, 0.8), rng), truth)
