"""The examples' shape at any rotation, for many alike."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid, homogeneous
from ..model.layout import scale_of
from ..segmentation.dictionary import Dictionary
from ..segmentation.examples import Example
from ..segmentation.laying import Body
from ..segmentation.placement import Placement
from ..segmentation.prior import Prior
from ..segmentation.shapes import Shapes


@lru_cache(1)
def _body_of(dictionary: Dictionary) -> Body:
    return Body.of(dictionary.core(0), dictionary.frame, dictionary.frame.spanned)


def on_mask(dictionary: Dictionary, mask: Array, grid: Grid) -> Placement:
    """At the similarity that lays a mask best on the mean shape."""
    body, own = Body.of(mask, grid, dictionary.frame.spanned), _body_of(dictionary)
    poses = body.poses_onto(own, body.turns_onto(own))
    # Only the rim tells one end from the other.
    return Placement(poses[dictionary.depths(poses, body.points).clip(-0.2).mean(1).argmin()])


@lru_cache(1)
def upright(prior: Prior) -> Prior:
    """The prior's masks, all turned the same way."""
    examples = [Example((one.labels != 0).view(np.uint8), one.grid, None) for one in prior.shapes.examples]
    first = examples[0]
    lie = Body.of(first.labels, first.grid, first.grid.spanned).lie
    reference = Dictionary.learn([(first.labels != 0, replace(first.grid, affine=lie @ first.grid.affine))])
    for number, one in enumerate(examples):
        pose = on_mask(reference, one.labels, one.grid).anchor
        rigid = homogeneous(np.where(first.grid.spanned, 1 / scale_of(pose, first.grid), 1)) @ pose
        examples[number] = replace(one, grid=replace(one.grid, affine=rigid @ one.grid.affine))
    return replace(prior, shapes=Shapes.learn(examples), atlas=None)
