"""Turning examples that lie another way round, so that they can be averaged and mixed with the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.pool import run_each
from ..model.grid import bounding_region, homogeneous
from .dictionary import Dictionary
from .examples import Example
from .finding import best_turn
from .placement import turned_in_box
from .template import Template

_ALIKE, _UNRELATED = 0.62, 0.33  # a likeness that needs no turn, and one that some turn reaches by chance
_LEAST_GAIN, _LEAST_RATIO = 0.08, 1.4  # of a turn: in likeness, and in its product with the filter's response
_ASKEW = np.radians(40)


def turned_alike(examples: Sequence[Example], template: Template) -> list[Example]:
    """The examples of a `template`, all lying as the most typical of them does."""
    others = list(examples)
    model = others.pop(number := template.most_typical)
    whole = Dictionary.learn([(model.labels != 0, model.grid)])
    assert model.picture is not None
    others = turned_like(others, model.ids, whole, Template.learn([model.picture], whole))
    return [*others[:number], model, *others[number:]]


def turned_like(examples: Sequence[Example], ids: set[int], whole: Dictionary, template: Template) -> list[Example]:
    """Each example as it is, unless it is clearly more like the template when turned.

    Only one with the template's `ids` can be compared: other structures fill another box.
    """

    def turned(example: Example) -> Example:
        if example.picture is None or example.ids != ids:
            return example
        image, box = example.picture.remembering(), example.grid.cropped(bounding_region(example.labels != 0))
        pose, likeness = template.locate(image, start=turned_in_box(whole, box, np.eye(3)))
        if likeness > _ALIKE:
            return example
        turn, start = best_turn(template, image, whole, box)
        other, better = template.locate(image, start=start)
        before, after = template.responses(image, (pose, other)) * [max(likeness, 0), better]
        if better < max(likeness + _LEAST_GAIN, _UNRELATED) or after < _LEAST_RATIO * before:
            return example
        grid, around = (replace(one, affine=homogeneous(turn.T) @ one.affine) for one in (example.grid, image.grid))
        askew = bool(Rotation.from_matrix(turn).magnitude() > _ASKEW)
        view = None if askew else example.view
        return Example(example.labels, grid, replace(example.picture, grid=around), askew, view)

    return run_each(turned, examples, template.grid.size)
