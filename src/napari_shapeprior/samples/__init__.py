"""Generated sample data, with known answers."""

from .many import grains, movie
from .pairs import contrast_pair
from .structures import occluded_structure

__all__ = ["contrast_pair", "grains", "movie", "occluded_structure"]
