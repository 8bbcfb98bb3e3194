"""One segmentation from start to end, for either kind of prior."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..kernels.jit import Array
from ..model.errors import BlankError, InputError
from ..model.grid import Grid
from ..model.mixture import Mixture
from ..model.transform import Transform
from ..model.volume import Volume
from ..registration.features import Picture
from .appearance import Appearance
from .atlas import Atlas, settle_all
from .canvas import Canvas
from .contour import Contour
from .dictionary import Dictionary
from .finding import find
from .fusion import Draft
from .outline import Factors, outline
from .partition import placed_parts
from .placement import Placement, bounds, surroundings
from .prior import Prior
from .proposal import Proposal, propose, whole_draft
from .result import Outline, SegmentationStep
from .second_look import Look, SecondLook
from .shape import PosedShapes

_ALARMING = 1.4  # doublings of the usual doubt
_MIRRORED = "the image matches the examples only when mirrored. Check its left and right."
_UNSEEN = 4  # voxels from the contour, at which nothing is uncertain
_SKETCH_VOXELS = 30_000
_UNFITTED = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))


class Run:
    """After its steps, `problem` says why the result should not be trusted, if so."""

    def __init__(self, canvas: Canvas, prior: Prior, factors: Factors) -> None:
        self._canvas, self._prior, self._factors = canvas, prior, factors
        self._energy, self._outlines, self._absent = 0.0, dict[int, Outline](), dict[int, Outline]()
        self._drafts: dict[int, Draft] = {}
        self._whole: Volume | None = None
        self._deformation: Transform | None = None
        self.problem: str | None = None
        self.likeness: float | None = None

    def _step(
        self, progress: float, label: int, contour: Contour, appearance: Appearance, members: Array | None = None
    ) -> SegmentationStep:
        """`members` are the examples that the contour's weights are of, if not those that have `label`."""
        members = self._prior.shapes.structures[label].examples if members is None else members
        weights = np.bincount(members, contour.weights, len(self._prior))
        self._energy -= contour.gain
        self._outlines[label] = Outline.of(contour, self._canvas, weights, appearance, self._drafts.get(label))
        prior, outlines = self._prior, self._outlines | self._absent
        return SegmentationStep(
            progress, self._energy, outlines, self._deformation, prior.dtype, prior.segments, self._whole
        )

    def _placed(self, pose: Array) -> SegmentationStep:
        """The mean shape where it was found: something to look at while the examples are registered."""
        prior, placement = self._prior, Placement(pose)
        grid = surroundings(self._canvas, prior.shapes.whole, placement, 0.1).within(_SKETCH_VOXELS)
        shapes = PosedShapes(prior.shapes.whole, placement, grid, 1, 0)
        outlines = {prior.ids[0]: self._unfitted(shapes.on(grid), grid, shapes.weights)}
        return SegmentationStep(0.1, 0, outlines, None, prior.dtype, prior.segments, None)

    def _unfitted(self, psi: Array, grid: Grid, weights: Array) -> Outline:
        contour = Contour(psi, psi, grid, np.zeros_like(psi), np.ones_like(psi), 0, weights, 0)
        return Outline(contour, self._canvas, weights, _UNFITTED, _UNFITTED, Picture(contour.speed[None], grid))

    def _empty(self, draft: Draft) -> Outline:
        """For a structure that is absent, so that a click can still bring it in."""
        weights = np.bincount(list(draft.shares), list(draft.shares.values()), len(self._prior))
        psi = (draft.psi - draft.psi.min()) / np.float32(draft.grid.finest) + _UNSEEN
        return replace(self._unfitted(psi, draft.grid, weights), expected=False)

    def from_masks(self, placement: Placement) -> Iterator[SegmentationStep]:
        """All structures together come first: the placement is for them all, and their pose then places each one."""
        canvas, shapes, ids = self._canvas, self._prior.shapes, self._prior.ids
        parts = 1 if len(ids) == 1 else 1 + len(ids)

        def rounds(
            part: int, label: int, dictionary: Dictionary, place: Placement, members: Array
        ) -> Iterator[SegmentationStep]:
            for progress, contour, pose, appearance in outline(canvas, dictionary, place, self._factors):
                poses[part] = pose
                yield self._step((part + progress) / parts, label, contour, appearance, members)

        poses: dict[int, Array] = {}
        yield from rounds(0, ids[0], shapes.whole, placement, np.arange(len(self._prior)))
        if parts > 1:
            self.problem = _MIRRORED if np.linalg.det(poses[0]) < 0 else None
            self._whole = self._outlines.pop(ids[0]).level_set
            for part, (label, place) in enumerate(placed_parts(canvas, shapes, placement, poses[0]), 1):
                structure = shapes.structures[label]
                if canvas.overlaps(bounds(structure.dictionary, place, canvas.grid)):
                    with suppress(BlankError):
                        yield from rounds(part, label, structure.dictionary, place, structure.examples)

    def from_images(self, atlas: Atlas, placement: Placement | None) -> Iterator[SegmentationStep]:
        canvas, shapes, factors = self._canvas, self._prior.shapes, self._factors
        channels = canvas.image.data.shape[canvas.image.grid.ndim :] or (1,)
        if channels != (expected := shapes.pictures[0].values.shape[:1]):
            raise InputError(
                f"The image has {channels[0]} channels but the examples have {expected[0]}. Use the same kind."
            )
        everyone = np.arange(len(self._prior))
        pose, self.likeness, response = find(canvas, shapes, atlas, placement)
        yield self._placed(pose)
        proposal = propose(canvas, shapes, atlas.template, pose, everyone, atlas.deform, factors.sparsity)
        if not proposal.drafts:
            raise InputError("The structures would lie outside the image. Draw a box where they are.")
        if len(proposal.drafts) > 1:
            self._whole = canvas.volume(*whole_draft(proposal))
        if atlas.deform:
            self._deformation = self._leading(proposal)
        self._drafts = proposal.drafts
        self._absent = {label: self._empty(draft) for label, draft in proposal.absent.items()}
        firsts: dict[int, Look] = {}
        for label, contour, appearance in settle_all(canvas, shapes, proposal, atlas, factors):
            firsts[label] = contour, appearance
            step = self._step(0.6 + 0.2 * len(firsts) / len(proposal.drafts), label, contour, appearance)
            yield step
        if not firsts:
            raise InputError("The image is blank where the structures would lie. Draw a box where they are.")
        fits = {label: (contour.agreement, proposal.drafts[label].residual) for label, (contour, _) in firsts.items()}
        if atlas.is_strange(self.likeness, response, fits):
            self.problem = "the image does not look like the examples. Check that the structure is in it."
        elif np.linalg.det(pose) < 0:
            self.problem = _MIRRORED
        yield from self._look_again(atlas, pose, firsts, step)

    def _look_again(
        self, atlas: Atlas, pose: Array, firsts: dict[int, Look], step: SegmentationStep
    ) -> Iterator[SegmentationStep]:
        """The latest `step` is repeated while a second look goes on, so that the run can be cancelled."""
        for done, (label, first) in enumerate(firsts.items(), 1):
            structure, doubt = self._prior.shapes.structures[label], atlas.tunings[label].doubt(first[0].agreement)
            if len(structure.examples) < len(self._prior) and not (first[0].phi < 0).any():
                continue  # it is missing from some examples too
            neighbours = [one.contour for other, one in self._outlines.items() if other != label]
            again = SecondLook(self._canvas, structure.dictionary, structure.link @ pose, neighbours)
            for better in again.run(first, doubt, self._factors):
                step = self._step(0.8 + 0.2 * done / len(firsts), label, *better) if better else step
                yield step
            if self._outlines[label].contour is not first[0] and (doubt or 0) > _ALARMING and not self.problem:
                self.problem = f"{self._prior.name_of(label)} looks unlike the examples. Check its outline."

    def _leading(self, proposal: Proposal) -> Transform:
        """From the image to the leading example, as it lies once placed on the image."""
        leader = max(
            proposal.aligned, key=lambda one: sum(d.shares.get(one.number, 0) for d in proposal.drafts.values())
        )
        return self._canvas.deformation(leader.mapping)
