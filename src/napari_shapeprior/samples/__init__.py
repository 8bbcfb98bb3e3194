"""Sample data, generated from fixed seeds."""

from .pairs import PairSample, contrast_pair
from .structures import StructureSample, occluded_structure

__all__ = ["PairSample", "StructureSample", "contrast_pair", "occluded_structure"]
