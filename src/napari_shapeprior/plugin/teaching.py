"""Adding accepted labels to a prior."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..annotation.editing import labels_for
from ..model.errors import InputError
from ..model.volume import Volume
from ..segmentation.examples import Example
from ..segmentation.prior import Prior, iter_tuned, untuned_prior
from ..segmentation.slips import check_filled
from .proposals import fits

MOST_TAUGHT = 50  # examples; each further one would take longer to add, and gain little


def wants_tuning(prior: Prior) -> bool:
    """From three examples on, whenever they have doubled. The last does not count while it still lacks a structure."""
    finished = len(prior) - (len(prior.shapes.examples[-1].ids) < len(prior.ids))
    return prior.has_images and finished >= max(3, 2 * sum(map(bool, prior.scores)))


def while_tuning(prior: Prior) -> Iterator[Prior]:
    """The prior as it is after each step of its tuning, and at last the tuned one."""
    return (item if isinstance(item, Prior) else prior for item in iter_tuned(prior))


@dataclass(eq=False)
class Teacher:
    """It remembers the example that each case gave, so that accepting more of a case replaces that."""

    _examples: dict[Any, Example] = field(default_factory=dict)

    def teach(
        self, prior: Prior | None, case: Any, name: str, image: Volume, labels: Volume
    ) -> tuple[Prior | None, str]:
        """The new prior, and a sentence about it."""
        labels = labels_for(image, labels)
        earlier = [n for n, one in enumerate(prior.shapes.examples if prior else ()) if one is self._examples.get(case)]
        if not labels.data.any():
            return prior, ""
        try:
            check_filled(labels, name)
        except InputError as error:
            return prior, f"It was not added to the prior. {error}"
        if prior is None:
            prior = untuned_prior([labels], images=[image], names=[name])
        elif not fits(prior, image):
            return prior, "It is not of the same kind as the prior's examples, so it was not added to them."
        elif len(prior) - len(earlier) >= MOST_TAUGHT:
            return prior, f"The prior has {len(prior)} examples; add any more in Learn shape prior."
        else:
            prior = prior.with_examples([labels], images=[image] if prior.has_images else None, names=[name])
            prior = prior.without_examples(earlier) if earlier else prior
        self._examples[case] = prior.shapes.examples[-1]
        return prior, f"The prior has {len(prior)} example{'s' * (len(prior) > 1)}."
