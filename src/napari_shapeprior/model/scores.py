"""How well two images or two label images agree."""

from typing import Any

import numpy as np

from ..kernels.jit import Array
from .transform import labels_on
from .volume import as_labels


def correlation(a: Array, b: Array) -> float:
    """Pearson's correlation coefficient (CC) over the values that both have; 0 if either is flat there."""
    known = np.isfinite(a) & np.isfinite(b)
    if not known.any():
        return 0.0
    a, b = (values - values.mean(dtype=float) for values in (a[known], b[known]))
    spread = np.sqrt((a * a).sum() * (b * b).sum())
    return float((a * b).sum() / spread) if spread > 0 else 0.0


def overlap(mask: Array, shares: Array) -> float:
    """The Dice overlap of a mask with another on the same voxels, which may be soft; 0 if both are empty."""
    return float(2 * shares[mask].sum() / (mask.sum() + shares.sum() + 1e-9))


def dice(labels: Any, reference: Any) -> dict[int, float]:
    """The Dice overlap of each id in either label image, measured on the grid of `reference`."""
    if hasattr(reference, "grid") or not hasattr(labels, "grid"):
        truth = as_labels(reference, "reference")
        found = as_labels(labels, "label image", truth.grid)
    else:
        found = as_labels(labels, "label image")
        truth = as_labels(reference, "reference", found.grid)
    found = labels_on(found, truth.grid)

    def sizes(values: Array) -> dict[int, int]:
        ids, counts = np.unique(values[values != 0], return_counts=True)
        return dict(zip(map(int, ids), counts.tolist(), strict=True))

    ours, theirs, shared = sizes(found.data), sizes(truth.data), sizes(truth.data[found.data == truth.data])
    return {i: 2 * shared.get(i, 0) / (ours.get(i, 0) + theirs.get(i, 0)) for i in sorted(ours | theirs)}
