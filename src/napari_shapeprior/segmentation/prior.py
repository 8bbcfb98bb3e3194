"""What is learned from the examples."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict, Unpack, cast

import numpy as np

from ..model.errors import InputError
from ..model.options import check_range
from ..model.volume import Segment
from .atlas import Atlas
from .examples import MOST_EXAMPLES, Example, gather
from .orientation import masks_turned_like, turned_alike, turned_like
from .shapes import Shapes
from .tuning import tune

_FAR_WORSE = {True: 0.25, False: 0.35}  # in Dice, with images and without; a bare shape may be unusual and still right


@dataclass(frozen=True, eq=False)
class Prior:
    """Example shapes and, if the examples came with images, how to find and outline them unaided.

    Attributes
    ----------
    names
        Of the examples. They are not saved in a file.
    scores
        For each example, the Dice of each of its ids when it is segmented from the others. Empty without images, and
        for an example added since.
    segments
        The names and colours of the ids, where the examples had them.
    """

    shapes: Shapes = field(repr=False)
    atlas: Atlas | None = field(repr=False)
    names: tuple[str, ...]
    scores: tuple[Mapping[int, float], ...] = field(repr=False)
    segments: Mapping[int, Segment] = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ids(self) -> list[int]:
        return list(self.shapes.structures)

    @property
    def ndim(self) -> int:
        return self.shapes.ndim

    @property
    def has_images(self) -> bool:
        return self.atlas is not None

    @property
    def dtype(self) -> np.dtype:
        dtype = np.result_type(*{example.labels.dtype for example in self.shapes.examples})
        return dtype if dtype.kind in "iu" else np.dtype(np.int64)

    def name_of(self, label: int) -> str:
        return self.segments[label].name if label in self.segments else f"id {label}"

    def _scores_of(self, label: int) -> dict[int, float]:
        return {number: scores[label] for number, scores in enumerate(self.scores) if label in scores}

    @property
    def expected_dice(self) -> dict[int, float]:
        """By id, the median Dice of the examples when each is left out."""
        return {n: float(np.median(list(scores.values()))) for n in self.ids if (scores := self._scores_of(n))}

    @property
    def suspects(self) -> list[int]:
        """The numbers of examples that the others explain far worse than usual: they may be mislabelled."""
        found: set[int] = set()
        for label, structure in self.shapes.structures.items():
            scores = self._scores_of(label)
            if not self.has_images:
                scores = dict(zip(structure.examples.tolist(), structure.dictionary.overlaps, strict=True))
            if len(scores) > 3:
                usual = np.median(values := np.array(list(scores.values())))
                least = usual - max(6 * np.median(np.abs(values - usual)), _FAR_WORSE[self.has_images])
                found |= {number for number, dice in scores.items() if dice < least}
        return sorted(found)

    @property
    def summary(self) -> str:
        """The number of examples and the Dice to expect, in words."""
        scores = ", ".join(f"{self.name_of(label)} {dice:.2f}" for label, dice in self.expected_dice.items())
        return f"{len(self)} example{'s' * (len(self) > 1)}." + (f" Expected Dice: {scores}." if scores else "")

    def with_examples(self, labels: Sequence[Any], **options: "Unpack[LearnOptions]") -> Self:
        """A prior with more examples, given as for `learn`. It is quick because it is not tuned again.

        The tuning is kept, unless they bring a new id.
        """
        examples, names, segments = gather(labels, like=self.shapes.examples, **options)
        if len(self) + len(names) > MOST_EXAMPLES:
            raise InputError(f"A prior holds at most {MOST_EXAMPLES} examples. Remove some first.")
        if self.atlas is not None:
            examples = turned_like(examples, set(self.ids), self.shapes.whole, self.atlas.template)
        else:
            examples = masks_turned_like(examples, self.shapes)
        grown = replace(self, names=(*self.names, *names), scores=self.scores + ({},) * len(names))
        # A new id changes the template, and the neighbours that each classifier sees.
        if any(one.ids - set(self.ids) for one in examples):
            grown = replace(grown, atlas=None, scores=({},) * len(grown))
        return replace(grown, segments={**segments, **self.segments})._rebuilt([*self.shapes.examples, *examples])

    def without_examples(self, numbers: Sequence[int]) -> Self:
        """A prior without the examples at these positions, counted from 0. The tuning is kept."""
        for number in numbers:
            check_range("The example's number", number, 0, len(self) - 1)
        if not (kept := [number for number in range(len(self)) if number not in numbers]):
            raise InputError("A prior needs at least one example. Add another before removing the last.")
        shrunk = replace(self, names=tuple(self.names[n] for n in kept), scores=tuple(self.scores[n] for n in kept))
        return shrunk._rebuilt([self.shapes.examples[n] for n in kept])

    def only(self, label: int) -> Self:
        """A prior of one of the structures. The tuning is kept."""
        if label not in self.ids:
            raise InputError(f"The prior has no structure with the id {label}. Use one of {self.ids}.")
        if len(self.ids) == 1:
            return self
        having = self.shapes.structures[label].examples.tolist()
        examples = (self.shapes.examples[n] for n in having)
        kept = replace(self, names=tuple(self.names[n] for n in having), scores=({},) * len(having))
        return kept._rebuilt([replace(one, labels=one.labels * (one.labels == label)) for one in examples])

    def _rebuilt(self, examples: Sequence[Example]) -> Self:
        shapes = Shapes.learn(examples)
        return replace(self, shapes=shapes, atlas=Atlas.of(shapes, self.atlas))


class LearnOptions(TypedDict, total=False):
    images: Sequence[Any] | None
    names: Sequence[str] | None
    instances: bool
    channel_axis: int | None


def learn(labels: Sequence[Any], **options: Unpack[LearnOptions]) -> Prior:
    """Learn a prior from examples. The options are those of `iter_learn`."""
    return cast(Prior, deque(iter_learn(labels, **options), 1)[0])


def iter_learn(
    labels: Sequence[Any],
    *,
    images: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
    instances: bool = False,
    channel_axis: int | None = None,
) -> Iterator[float | Prior]:
    """Learn a prior from examples, yielding the progress from 0 to 1. The last item is the `Prior`.

    Parameters
    ----------
    labels
        Volumes or arrays in which 0 is the background. An id means the same structure in all of them.
    images
        The image of each. With them the structures can be found unaided, and the prior tunes itself by leave-one-out.
    names
        For messages and reports.
    instances
        Take each id as one more example of a single shape, which gets the id 1.
    channel_axis
        The axis of bare image arrays that holds channels.
    """
    yield from iter_tuned(
        untuned_prior(labels, images=images, names=names, instances=instances, channel_axis=channel_axis)
    )


def untuned_prior(labels: Sequence[Any], **options: Unpack[LearnOptions]) -> Prior:
    examples, names, segments = gather(labels, **options)
    shapes = Shapes.learn(examples)
    prior = Prior(shapes, Atlas.of(shapes), tuple(names), ({},) * len(names), segments)
    if len(prior) == 1:
        return prior
    turned = turned_alike(examples, prior.atlas.template) if prior.atlas else masks_turned_like(examples, shapes)
    return prior if turned == examples else replace(prior, atlas=None)._rebuilt(turned)


def iter_tuned(prior: Prior) -> Iterator[float | Prior]:
    if prior.atlas is not None and len(prior) > 1:
        atlas, scores = yield from tune(prior.shapes, prior.atlas)
        prior = replace(prior, atlas=atlas, scores=tuple(scores.values()))
    yield prior
