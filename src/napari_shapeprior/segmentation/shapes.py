"""The examples' shapes: all structures together, and each on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, map_points
from ..registration.features import Picture
from .completion import completed, ids_on
from .dictionary import Dictionary
from .examples import Example
from .pose import Band
from .whereabouts import Whereabouts

MOST_STRUCTURES = 500
_LITTLE = 0.2  # of the volume of all structures
_MOST_PACKED = 100  # more would each get too few voxels to be shared out
_WITHIN, _PACKED = 0.2, 0.25  # the depth of a seam, in thicknesses; and the share of a rim that shows close neighbours
_CHART_VOXELS, _CHART_BLUR = 60_000, 0.1  # in thicknesses


@dataclass(frozen=True, eq=False)
class Structure:
    """One id: its `dictionary`, from the `examples` with these numbers, and the `link` from the whole's frame.

    Its `seam` is the part of its rim that lies within the whole, in that frame.
    """

    dictionary: Dictionary
    examples: Array
    link: Array = field(repr=False)
    seam: Band = field(repr=False)
    enclosed: float  # the share of its rim that is a seam

    @classmethod
    def within(cls, whole: Dictionary, own: Dictionary, examples: Array) -> Self:
        # The inverses are averaged: they say where the structure lies within the whole.
        to_whole = (whole.poses[examples] @ np.linalg.inv(own.poses)).mean(0)
        points, link = map_points(to_whole, own.rim.surface), np.linalg.inv(to_whole)
        inner = np.flatnonzero(whole.depths(np.eye(4)[None], points)[0] < -_WITHIN)
        share = len(inner) / max(len(points), 1)
        # Both sides have a seam, so each gives half as many points for its length as the whole's rim has.
        count = round(share * (own.size / whole.size) ** (whole.frame.spanned.sum() - 1) * len(whole.rim.points) / 2)
        inner = inner[np.linspace(0, len(inner) - 1, count).astype(int)]
        seam = Band(points[inner], own.rim.normals[inner] @ link[:3, :3], np.zeros(count))
        return cls(own, examples, link, seam, share)


@dataclass(frozen=True, eq=False)
class Shapes:
    examples: Sequence[Example] = field(repr=False)
    whole: Dictionary = field(repr=False)
    structures: dict[int, Structure] = field(repr=False)
    _completed: Sequence[Example] = field(repr=False)

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        ids = sorted(set().union(*(example.ids for example in examples)))
        if len(ids) > MOST_STRUCTURES:
            raise InputError(
                f"The examples have {len(ids)} ids and the limit is {MOST_STRUCTURES}. "
                "Check that they are label images; for many objects of one kind, use instances=True."
            )
        complete = completed(examples)
        whole = Dictionary.learn([(example.labels != 0, example.grid) for example in complete])
        structures = {}
        for label in ids:
            having = np.flatnonzero([label in example.ids for example in examples])
            masks = [(examples[number].labels == label, examples[number].grid) for number in having.tolist()]
            own = whole if len(ids) == 1 else Dictionary.learn(masks)
            structures[label] = Structure.within(whole, own, having)
        if len(ids) > 1:
            whole = replace(whole, seams=Band.joined(one.seam for one in structures.values()))
        return cls(examples, whole, structures, complete)

    @property
    def ndim(self) -> int:
        return int(self.whole.frame.spanned.sum())

    @cached_property
    def fullest(self) -> Array:
        """The numbers of the examples that lack little, or else of the two that lack least.

        The others' images may not reach all structures, and their poses are partly guessed.
        """
        pairs = zip(self.examples, self._completed, strict=True)
        lent = np.array([0 if own is whole else 1 - own.content / whole.content for own, whole in pairs])
        return np.flatnonzero(lent <= max(_LITTLE, np.sort(lent)[:2].max()))

    @property
    def lie_any_way(self) -> bool:
        """Whether so many examples had to be turned that a new image is likely to need it too."""
        return 3 * sum(example.askew for example in self.examples) >= len(self.examples)

    @property
    def are_packed(self) -> bool:
        return len(self.structures) <= _MOST_PACKED and any(one.enclosed > _PACKED for one in self.structures.values())

    @cached_property
    def chart(self) -> tuple[Grid, Array]:
        """A grid in the whole's frame, and the chances on it (1 + ids, z, y, x) of the background and of each id."""
        whole, ids = self.whole, np.array([0, *self.structures])
        grid = whole.frame.within(_CHART_VOXELS)
        chances = np.zeros((len(ids), *grid.shape), np.float32)
        for example, pose in zip(self._completed, whole.poses, strict=True):
            chances += ids_on(grid, example, np.linalg.inv(pose)) == ids.reshape(-1, 1, 1, 1)
        chances /= len(self.examples)
        return grid, smooth(chances, _CHART_BLUR * whole.thickness / grid.spacing)

    def whereabouts_in(self, image: Grid) -> Whereabouts | None:
        views = [view for number in self.fullest if (view := self.examples[number].view) is not None]
        return Whereabouts.of(views, image) if views and not self.lie_any_way else None

    @property
    def pictures(self) -> list[Picture]:
        return [example.picture for example in self.examples if example.picture is not None]
