"""How the smoothness μ sets each step of the deformable solver."""

from dataclasses import astuple, dataclass

import numpy as np

from .features import Feature
from .pyramid import Agreement

SOFT, STIFF = 1.0, 30.0


@dataclass(frozen=True)
class Stepping:
    """The settings at one level. Lengths are in blocks, except `longest`, which is in voxels."""

    window: float  # over which force and curvature are pooled
    damping: float  # competes with the data's weight
    isotropy: float  # more damping, as a share of the curvature
    rate: float
    momentum: float
    longest: float  # step
    relaxation: float  # the share of the field that is replaced by its smoothed self
    reach: float  # of that smoothing, in nodes
    steps: float
    doubt: float = 1e-3  # the squared force that moves nothing, in variances of a force from noise alone


# At the finest level, the next, and all coarser ones.
_SOFT_IN_SOLID = [
    Stepping(0.58, 0.14, 0.12, 1.9, 0.5, 0.85, 0.13, 1.0, 5),
    Stepping(0.75, 0.14, 0.12, 1.9, 0.5, 0.85, 0.25, 1.0, 21),
    Stepping(2.1, 0.14, 0.12, 1.9, 0.5, 0.85, 0.17, 1.0, 30),
]
# Within a slice, what seems to move may have come through the plane, so the steps are more cautious.
_SOFT_IN_SLICES = [
    Stepping(0.67, 0.09, 0.55, 1.1, 0.5, 0.85, 0.15, 1.0, 7),
    Stepping(0.8, 0.09, 0.55, 1.1, 0.5, 0.85, 0.5, 1.0, 14),
    Stepping(4.0, 0.09, 0.55, 1.1, 0.5, 0.85, 0.28, 1.0, 7),
]
_STIFF = [
    Stepping(3.8, 0.3, 0.125, 2.0, 0.85, 0.9, 0.05, 2.6, 8, 3.0),
    Stepping(2.5, 0.3, 0.125, 2.0, 0.85, 0.9, 0.12, 2.6, 12, 3.0),
    Stepping(6.0, 0.3, 0.125, 2.0, 0.85, 0.9, 0.19, 2.6, 14),
]


def _position(smoothness: float) -> float:
    return float(np.log(smoothness / SOFT) / np.log(STIFF / SOFT))


def stepping(smoothness: float, coarseness: int, solid: bool) -> Stepping:
    """Geometrically between the soft and the stiff settings. Past either, only the window and the damping go on."""
    soft, stiff = (
        np.array(astuple(table[min(coarseness, 2)])) for table in (_SOFT_IN_SOLID if solid else _SOFT_IN_SLICES, _STIFF)
    )
    position = np.full(len(soft), np.clip(_position(smoothness), 0, 1))
    position[:2] = _position(smoothness)
    return Stepping(*(soft * (stiff / soft) ** position).tolist())


def feature_weights(smoothness: float, agreement: Agreement, solid: bool) -> dict[Feature, float]:
    """Weigh the features by how well their kind agrees, so that the pair itself shows what contrast it has.

    The weights sum to one.
    """
    # A soft field follows any feature into false matches. Fine detail in a slice comes and goes with the plane, and
    # the two sides of a line have the same edges, so those need more evidence.
    preferences = {
        Feature.DETAIL: (3.0 if solid else 0.04, 1.0),
        Feature.SHADING: (1.35 if solid else 0.45, 0.05),
        Feature.BRIGHTNESS: (3.0 if solid else 1.0, 0.01),
        Feature.EDGES: (0.12, 1.6),
        Feature.OUTLINES: (1.2 * agreement.edges**4 * min(1, agreement.edges / 0.85) ** 8 + 1e-3, 0.01),
    }
    position, (detail, edges) = np.clip(_position(smoothness), 0, 1), agreement.information**2.3
    merits = {
        kind: (edges if kind.of_edges else detail) * soft * (stiff / soft) ** position
        for kind, (soft, stiff) in preferences.items()
    }
    kept = {kind: merit for kind, merit in merits.items() if merit >= 0.2 * max(merits.values())}
    return {kind: merit / sum(kept.values()) for kind, merit in kept.items()}
