"""Turning examples that lie another way round, so that they can be averaged and mixed with the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.grid import bounding_region
from .dictionary import Dictionary
from .examples import Example
from .finding import best_turn
from .laying import Body
from .placement import pose_filling, turned_back
from .shapes import Shapes
from .template import Template
from .turns import angles_of, ways_round

_ALIKE, _UNRELATED = 0.62, 0.33  # a likeness that needs no turn, and one that some turn reaches by chance
_LEAST_GAIN, _LEAST_RATIO = 0.08, 1.4  # of a turn: in likeness, and in its product with the filter's response
_LEAST_OVERLAP, _LEAST_MENDED = 0.05, 0.25  # that a mask's turn must gain; and as a share of what did not overlap
_PER_RADIAN = 0.015  # of overlap
_SLIGHT, _ASKEW = np.radians((20, 40))  # the dictionary's own fit follows a slight turn


def turned_alike(examples: Sequence[Example], template: Template) -> list[Example]:
    """The examples of a `template`, all lying as the most typical of them does."""
    others = list(examples)
    model = others.pop(number := template.most_typical)
    whole = Dictionary.learn([(model.labels != 0, model.grid)])
    assert model.picture is not None
    others = turned_like(others, model.ids, whole, Template.learn([model.picture], whole, [0]))
    return [*others[:number], model, *others[number:]]


def turned_like(examples: Sequence[Example], ids: set[int], whole: Dictionary, template: Template) -> list[Example]:
    """Each example as it is, unless it is clearly more like the template when turned.

    Only one with the template's `ids` can be compared: other structures fill another box.
    """

    def turned(example: Example) -> Example:
        if example.picture is None or example.ids != ids:
            return example
        image, box = example.picture.remembering(), example.grid.cropped(bounding_region(example.labels != 0))
        pose, likeness = template.locate(image, start=pose_filling(whole, box))
        if likeness > _ALIKE:
            return example
        turn, start = best_turn(template, image, whole, box)
        other, better = template.locate(image, start=start)
        before, after = template.responses(image, (pose, other)) * [max(likeness, 0), better]
        if better < max(likeness + _LEAST_GAIN, _UNRELATED) or after < _LEAST_RATIO * before:
            return example
        return _turned(example, turn)

    return run_each(turned, examples, template.grid.size)


def masks_turned_like(examples: Sequence[Example], shapes: Shapes) -> list[Example]:
    """Each mask as it is, unless it clearly overlaps the most typical of the `shapes` better when turned."""
    model = shapes.examples[int(shapes.whole.overlaps.argmax())]
    target = Body.of(model.labels, model.grid, model.grid.spanned)

    def turned(example: Example) -> Example:
        if example.ids != model.ids:
            return example
        body = Body.of(example.labels, example.grid, model.grid.spanned)
        turns = np.r_[ways_round(example.grid), body.turns_onto(target)]
        turns = turns[np.linalg.det(turns) > 0]
        overlaps = body.overlaps(model.labels, model.grid, body.poses_onto(target, turns))
        # Of the turns that fit about as well, as a symmetric shape has, the slightest is taken.
        best = (overlaps - _PER_RADIAN * (angles := angles_of(turns))).argmax()
        upright = overlaps[angles < _SLIGHT].max()
        clear = overlaps[best] - upright > max(_LEAST_OVERLAP, _LEAST_MENDED * (1 - upright))
        return _turned(example, turns[best].T) if clear else example

    return list(map(turned, examples))


def _turned(example: Example, turn: Array) -> Example:
    picture, askew = example.picture, bool(angles_of(turn[None]) > _ASKEW)
    picture = picture and replace(picture, grid=turned_back(picture.grid, turn))
    return Example(example.labels, turned_back(example.grid, turn), picture, askew, None if askew else example.view)
