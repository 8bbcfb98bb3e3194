"""The examples' shapes: all structures together, and each on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..registration.features import Picture
from .dictionary import Dictionary
from .examples import Example
from .whereabouts import Whereabouts

MOST_STRUCTURES = 500


@dataclass(frozen=True, eq=False)
class Structure:
    """One id: its `dictionary`, from the `examples` with these numbers, and the `link` from the whole's frame."""

    dictionary: Dictionary
    examples: Array
    link: Array = field(repr=False)


@dataclass(frozen=True, eq=False)
class Shapes:
    examples: Sequence[Example] = field(repr=False)
    whole: Dictionary = field(repr=False)
    structures: dict[int, Structure] = field(repr=False)

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        ids = sorted(set().union(*(example.ids for example in examples)))
        if len(ids) > MOST_STRUCTURES:
            raise InputError(
                f"The examples have {len(ids)} ids and the limit is {MOST_STRUCTURES}. "
                "Check that they are label images; for many objects of one kind, use instances=True."
            )
        whole = Dictionary.learn([(example.labels != 0, example.grid) for example in examples])
        structures = {}
        for label in ids:
            having = np.flatnonzero([label in example.ids for example in examples])
            masks = [(examples[number].labels == label, examples[number].grid) for number in having.tolist()]
            own = whole if len(ids) == 1 else Dictionary.learn(masks)
            # The inverses are averaged: they say where the structure lies within the whole.
            link = np.linalg.inv((whole.poses[having] @ np.linalg.inv(own.poses)).mean(0))
            structures[label] = Structure(own, having, link)
        return cls(examples, whole, structures)

    @property
    def ndim(self) -> int:
        return int(self.whole.frame.spanned.sum())

    @property
    def lie_any_way(self) -> bool:
        """Whether so many examples had to be turned that a new image is likely to need it too."""
        return 3 * sum(example.askew for example in self.examples) >= len(self.examples)

    def whereabouts_in(self, image: Grid) -> Whereabouts | None:
        views = [example.view for example in self.examples if example.view is not None]
        return Whereabouts.of(views, image) if views and not self.lie_any_way else None

    @property
    def pictures(self) -> list[Picture]:
        return [example.picture for example in self.examples if example.picture is not None]
