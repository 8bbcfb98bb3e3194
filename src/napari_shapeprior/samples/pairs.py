"""A pair of images whose objects differ widely in contrast."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..kernels.jit import Array

_SIDE = 160
_CONTRASTS = 0.8, 0.05


@dataclass(frozen=True, eq=False)
class PairSample:
    """Two images and their labels: 1 is the high-contrast object and 2 the low-contrast one."""

    fixed: Array
    moving: Array
    fixed_labels: Array
    moving_labels: Array


def contrast_pair(seed: int = 0) -> PairSample:
    """A bright and a faint object, each with lobes in the fixed image, and round and displaced in the moving one."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((_SIDE, _SIDE))

    def picture(centres: list[tuple[int, int]], lobe: float) -> tuple[Array, Array]:
        image, labels = rng.normal(0.1, 0.002, y.shape), np.zeros(y.shape, np.uint8)
        for number, ((cy, cx), contrast) in enumerate(zip(centres, _CONTRASTS, strict=True), 1):
            depth = 25 * (1 + lobe * np.cos((number + 2) * np.arctan2(y - cy, x - cx))) - np.hypot(y - cy, x - cx)
            image += contrast * expit(depth)
            labels[depth > 0] = number
        return image.astype(np.float32), labels

    fixed, fixed_labels = picture([(52, 50), (110, 112)], 0.22)
    moving, moving_labels = picture([(56, 48), (105, 115)], 0.0)
    return PairSample(fixed, moving, fixed_labels, moving_labels)
