"""What is learned from the examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, bounding_region
from ..model.layout import flattened, solver_grid, to_solver
from ..model.volume import Volume, as_labels
from .dictionary import Dictionary

MOST_STRUCTURES = 500
MOST_EXAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Structure:
    """One id: its `dictionary`, from the `examples` with these numbers, and the `link` from the whole's frame."""

    dictionary: Dictionary
    examples: Array
    link: Array = field(repr=False)


@dataclass(frozen=True, eq=False)
class Prior:
    """The examples' shapes: `whole` is all structures together, and `structures` has each id on its own."""

    count: int
    dtype: np.dtype
    whole: Dictionary = field(repr=False)
    structures: dict[int, Structure] = field(repr=False)

    @property
    def ids(self) -> list[int]:
        return list(self.structures)

    @property
    def ndim(self) -> int:
        return int(self.whole.frame.spanned.sum())


def learn(labels: Sequence[Any], *, names: Sequence[str] | None = None) -> Prior:
    """Learn a shape prior from label images, each a Volume or an array in which 0 is the background."""
    if isinstance(labels, Volume) or getattr(labels, "ndim", 3) < 3:
        labels = [labels]
    labels = list(labels)
    if not 0 < len(labels) <= MOST_EXAMPLES:
        raise InputError(f"There are {len(labels)} examples. Give from 1 to {MOST_EXAMPLES} label images.")
    examples: list[tuple[Array, Grid]] = []
    names = names or [str(number) for number in range(1, len(labels) + 1)]
    for number, example in zip(names, labels, strict=True):
        volume = as_labels(example, f"example {number}").in_unit(examples[0][1].unit if examples else None)
        grid = flattened(solver_grid(volume.grid, f"example {number}"))
        data = to_solver(volume.data.reshape(volume.grid.shape_3d), volume.grid)
        if not data.any():
            raise InputError(f"Example {number} is empty. Paint the structure in it, or leave it out.")
        if examples and (grid.spanned != examples[0][1].spanned).any():
            raise InputError(
                f"Example {number} is {grid.spanned.sum()}D but the first is not. Use examples of one kind."
            )
        region = bounding_region(data != 0, 4)
        examples.append((data[region].astype(np.uint8 if data.dtype == bool else data.dtype), grid.cropped(region)))

    present = [set(np.unique(data).tolist()) - {0} for data, _ in examples]
    ids = sorted(set().union(*present))
    if len(ids) > MOST_STRUCTURES:
        raise InputError(f"The examples have {len(ids)} ids and the limit is {MOST_STRUCTURES}. Are they label images?")
    whole = Dictionary.learn([(data != 0, grid) for data, grid in examples])
    structures = {}
    for label in ids:
        having = np.flatnonzero([label in found for found in present])
        own = whole if len(ids) == 1 else Dictionary.learn([(examples[n][0] == label, examples[n][1]) for n in having])
        # The inverses are averaged: they say where the structure lies within the whole.
        link = np.linalg.inv((whole.poses[having] @ np.linalg.inv(own.poses)).mean(0))
        structures[label] = Structure(own, having, link)
    dtype = np.result_type(*{data.dtype for data, _ in examples})
    return Prior(len(examples), dtype if dtype.kind in "iu" else np.dtype(np.int64), whole, structures)
