"""What the nearest examples, registered and fused, say of each structure."""

from dataclasses import dataclass, field

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.errors import BlankError
from ..model.grid import Grid
from .canvas import Canvas
from .evidence import Evidence
from .fusion import Aligned, Draft, align, fuse, is_outvoted, local_weights
from .placement import Placement, surroundings
from .shapes import Shapes
from .template import Template

NEAREST = 10  # examples that are registered; more cost no more time
_WORK_VOXELS = {2: 140**2, 3: 130_000}
_WORK_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Proposal:
    """The structures as the examples numbered `among` would have them, on parts of `grid`.

    Those that only some examples have, where the rest have other structures, are `absent`.
    """

    pose: Array
    grid: Grid
    among: Array
    deformed: bool
    aligned: list[Aligned] = field(repr=False)
    drafts: dict[int, Draft] = field(repr=False)
    absent: dict[int, Draft] = field(repr=False)


def propose(
    canvas: Canvas, shapes: Shapes, template: Template, pose: Array, among: Array, deform: bool, sparsity: float | None
) -> Proposal:
    """Fuse the nearest of the examples numbered `among`. With `sparsity` None they vote with equal weights."""
    region = surroundings(canvas, shapes.whole, Placement(pose), _WORK_MARGIN)
    target = canvas.picture(region, region.within(_WORK_VOXELS[shapes.ndim])).remembering()
    chosen = template.nearest(target, pose, among, NEAREST).tolist()
    for structure in shapes.structures.values():  # a rare structure needs an example too
        if not np.isin(structure.examples, chosen).any():
            chosen += np.intersect1d(structure.examples, among)[:1].tolist()
    examples = {n: (shapes.pictures[n], np.linalg.solve(shapes.whole.poses[n], pose)) for n in chosen}
    aligned = align(target, examples, deform)
    if sparsity is None:
        weights = np.full((len(aligned), 1, 1, 1), 1 / len(aligned), np.float32)
    else:
        weights = local_weights(aligned, target.grid, sparsity)
    mixed = run_each(
        lambda s: fuse(aligned, weights, target.grid, s.dictionary, s.examples),
        shapes.structures.values(),
        target.grid.size,
    )
    drafts = {label: draft for label, draft in zip(shapes.structures, mixed, strict=True) if draft}
    absent = {}
    for label in sorted(drafts, key=lambda label: len(drafts[label].shares)):
        draft = drafts[label]
        if len(draft.shares) < len(aligned) and is_outvoted(
            draft, [one for one in drafts.values() if one is not draft]
        ):
            absent[label] = drafts.pop(label)
    return Proposal(pose, target.grid, among, deform, aligned, drafts, absent)


def whole_draft(proposal: Proposal) -> tuple[Array, Grid]:
    """Negative where most examples have some structure, whichever it is."""
    votes = np.zeros(proposal.grid.shape, np.float32)
    for draft in proposal.drafts.values():
        votes[proposal.grid.region_around(draft.grid.corners)] += draft.vote
    return 0.5 - votes, proposal.grid


def evidence_for(canvas: Canvas, shapes: Shapes, proposal: Proposal, label: int, band: float) -> Evidence | None:
    """None if the structure falls where the image shows nothing."""
    structure, others = shapes.structures[label], [d for other, d in proposal.drafts.items() if other != label]
    pose = structure.link @ proposal.pose
    try:
        return Evidence.gather(canvas, proposal.drafts[label], others, structure.dictionary, pose, band)
    except BlankError:
        return None
