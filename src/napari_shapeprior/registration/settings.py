"""The user's choices, as the solver takes them."""

from dataclasses import dataclass

from ..kernels.jit import Array
from .features import Feature


@dataclass(frozen=True, eq=False)
class Settings:
    model: str = "deformable"
    smoothness: float | None = None
    adaptive: bool = True  # a mixture, not plain SSD
    raw: bool = False
    search: bool = True
    landmarks: Array | None = None  # the fixed and the moving points, as (2, n, 3)
    parts: bool = False  # both images are masked, down to a part of each
    linear_steps: int = 8  # at each of two levels, before a deformable stage
    max_steps: int | None = None
    features: dict[Feature, float] | None = None  # of the field, in place of those that the pair suggests
