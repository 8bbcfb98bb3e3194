"""Marks that say where a structure is, but not how far it reaches. Misfits are in thicknesses, one for each pose."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid
from .dictionary import Dictionary

_MOST_SEEDS = 12
_WITHIN = 0.1  # how deep a seed lies, at the least
_SIDE_POINTS = 9
_CLEARANCE, _LEEWAY, _SIDE_WEIGHT = 0.05, 0.1, 1.5  # of a rectangle's sides from the structure


@dataclass(frozen=True, eq=False)
class Seeds:
    """Physical `points` that the structure holds, and the `middle` one."""

    middle: Array
    points: Array

    @classmethod
    def among(cls, points: Array) -> Self:
        middle = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
        return cls(middle, points[np.unique(np.linspace(0, len(points) - 1, _MOST_SEEDS).astype(int))])

    def misfits(self, dictionary: Dictionary, poses: Array) -> Array:
        return (dictionary.depths(poses, self.points) + _WITHIN).clip(0).mean(1)


@dataclass(frozen=True, eq=False)
class Section:
    """A rectangle around the structure on one slice, which need not be its middle one: points along its `sides`."""

    middle: Array
    sides: Array

    @classmethod
    def of(cls, rectangle: Grid) -> Self:
        along, ends = np.linspace(0, 1, _SIDE_POINTS), (np.zeros(_SIDE_POINTS), np.ones(_SIDE_POINTS))
        shares = np.concatenate([np.transpose(pair) for end in ends for pair in ((along, end), (end, along))])
        index = np.zeros((len(shares), 3))
        index[:, rectangle.spanned] = shares * np.array(rectangle.shape)[rectangle.spanned] - 0.5
        return cls(rectangle.centre, rectangle.to_physical(index))

    def misfits(self, dictionary: Dictionary, poses: Array) -> Array:
        gaps = dictionary.depths(poses, self.sides).reshape(len(poses), -1, _SIDE_POINTS).min(2)
        return _SIDE_WEIGHT * (np.abs(gaps - _CLEARANCE) - _LEEWAY).clip(0).mean(1)


Cue = Seeds | Section
