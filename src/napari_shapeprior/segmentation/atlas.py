"""Segmenting with example images: what has been learned of them, and settling each boundary with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..kernels.contrast import blur
from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..kernels.levelset import redistance
from .appearance import Appearance
from .canvas import Canvas
from .classifier import Classifier
from .contour import Contour, FixedShape, ShapeTerm, evolve
from .evidence import Evidence
from .outline import Factors
from .placement import Placement
from .proposal import Proposal, evidence_for
from .shape import PosedShapes
from .shapes import Shapes
from .template import Template
from .weights import SPARSITY

_SURE = 4.0  # the largest force of the classifier
_ROUNDS, _UNTUNED_ROUNDS = 4, 8  # with a classifier, the contour starts near its end
_UNTUNED_LIKENESS = 0.5, 0.2
_POOR = 0.15, 0.9  # a fall in likeness: as a share of the usual, or of what that lacks
_FALL_WEIGHT = {True: 0.3, False: 0.9}  # by whether there is a response too
_GROSS_FALL = 2.0  # which nothing excuses
_RESPONSE_WEIGHT, _DOUBT_WEIGHT = 2.0, 0.2
_LEAST_RESIDUAL = 0.15  # examples may be all but copies of each other
_TYPICAL_RISE = 0.4  # of the residual for each of the doubt, for a prior that has not recorded the usual one


def _doubt(agreement: float, usual: float) -> float:
    """In doublings of the usual 1 − agreement."""
    return float(np.log2((1.01 - agreement) / (1.01 - usual)))


@dataclass(frozen=True, eq=False)
class Tuning:
    """One structure's settings. Without a `classifier`, the image's own mixtures are the data term.

    `agreement` is that of a usual outline and `residual` of a usual draft, if the examples were tried on each other.
    """

    band: float
    pull: float
    beta: float
    classifier: Classifier | None = field(default=None, repr=False)
    agreement: float | None = None
    residual: float | None = None

    def doubt(self, agreement: float) -> float | None:
        return None if self.agreement is None else _doubt(agreement, self.agreement)

    def rise(self, residual: float, doubt: float) -> float:
        """In doublings of the usual residual."""
        if self.residual is None:
            return _TYPICAL_RISE * doubt
        return float(np.log2(max(residual, _LEAST_RESIDUAL) / max(self.residual, _LEAST_RESIDUAL)))


@dataclass(frozen=True, eq=False)
class Atlas:
    """How to use the example images.

    Attributes
    ----------
    deform
        Whether each example is registered, or merely posed.
    likeness
        How like the template an image with the structures usually is, and how like it is at the least.
    tunings
        By id.
    """

    template: Template = field(repr=False)
    deform: bool
    likeness: tuple[float, float]
    tunings: dict[int, Tuning]

    @classmethod
    def of(cls, shapes: Shapes, earlier: Self | None = None) -> Self | None:
        """None for examples without images. What an `earlier` atlas has learned, of these ids or more, is kept."""
        if not shapes.pictures:
            return None
        template = Template.of(shapes)
        if earlier is not None:
            return replace(earlier, template=template, tunings={n: earlier.tunings[n] for n in shapes.structures})
        plain = {label: Tuning(3 * s.dictionary.spread, 0.15, 0.7) for label, s in shapes.structures.items()}
        return cls(template, True, _UNTUNED_LIKENESS, plain)

    @property
    def is_tuned(self) -> bool:
        return any(tuning.agreement is not None for tuning in self.tunings.values())

    def is_poor(self, likeness: float) -> bool:
        """Whether a match is so far below the usual that another pose is worth looking for."""
        usual = self.likeness[0]
        return usual - likeness > min(_POOR[0] * usual, _POOR[1] * (1 - usual))

    def is_strange(self, likeness: float, response: float | None, fits: Mapping[int, tuple[float, float]]) -> bool:
        """Whether an image is too unlike the examples. `fits` has each id's agreement and its draft's residual."""
        usual, least = self.likeness
        fall = (usual - likeness) / max(usual - least, 1e-3)
        tried = {n: usually for n in fits if (usually := self.tunings[n].agreement) is not None}
        if not tried:
            return fall > 1
        doubt = max(_doubt(*np.mean([(fits[n][0], usually) for n, usually in tried.items()], 0)), 0)
        rise = float(np.mean([self.tunings[n].rise(fits[n][1], doubt) for n in tried]))
        # Mere noise raises the residual too, but leaves the outlines as sure as ever.
        score = _FALL_WEIGHT[response is not None] * fall + _DOUBT_WEIGHT * doubt + min(rise, doubt)
        return fall > _GROSS_FALL or bool(
            score + _RESPONSE_WEIGHT * (0 if response is None else max(1 - response, 0)) > 1
        )


@dataclass(eq=False)
class Verdict:
    """A classifier's data term. Only the `force` on voxels that it has `judged` is its own."""

    force: Array
    judged: Array
    edges: Array

    def speed(self, phi: Array) -> Array:
        return self.force


def verdict(evidence: Evidence, logits: Array) -> Verdict:
    """Beyond the classifier's band, the fused shape is taken as certain.

    What lies deeper than the classifier's band follows the band's inner rim, or it could be left as an island.
    """
    psi = evidence.psi
    force = np.full(psi.shape, np.nan, np.float32)
    force.reshape(-1)[evidence.near] = -_SURE * np.tanh(logits / _SURE)
    depth = -psi.reshape(-1)[evidence.near].min(initial=0)
    if (core := psi < -depth).any():
        rim = np.where(psi < -0.7 * depth, force, np.float32(np.nan))
        force[core] = blur(rim, 0.3 * depth / evidence.grid.voxel)[core]
    judged = ~np.isnan(force)
    return Verdict(np.where(judged, force, np.sign(psi) * np.float32(_SURE)), judged, evidence.appearance.edges)


def settle(
    shapes: Shapes,
    proposal: Proposal,
    label: int,
    evidence: Evidence,
    learned: Verdict | None,
    pull: float,
    beta: float,
    sparsity: float,
) -> Iterator[Contour]:
    """Run the level set. Its prior is the fused shape or, where examples were only posed, their best mix."""
    grid, psi, structure = evidence.grid, evidence.psi, shapes.structures[label]
    phi, rounds = psi, _UNTUNED_ROUNDS if learned is None else _ROUNDS
    if learned is not None:
        # Start where the two forces balance, so that pieces and holes far from ψ are not out of the contour's reach.
        balance = 0.5 * smooth(learned.force, (0.5 + beta / 3) / grid.voxel) + np.float32(pull) * psi
        phi = redistance(np.where(learned.judged, balance.clip(-3, 3), psi), grid.voxel, 6)
    usable = np.isin(structure.examples, proposal.among)
    prior: ShapeTerm = FixedShape(psi, np.array([proposal.drafts[label].shares.get(n, 0) for n in structure.examples]))
    if not proposal.deformed:
        prior = PosedShapes(
            structure.dictionary.only(usable), Placement(structure.link @ proposal.pose), grid, 1, sparsity
        )
    return evolve(phi, grid, learned or evidence.appearance, prior, beta, pull, rounds)


def settle_all(
    canvas: Canvas, shapes: Shapes, proposal: Proposal, atlas: Atlas, factors: Factors
) -> Iterator[tuple[int, Contour, Appearance]]:
    """Yield each structure's id, contour and appearance after each of its rounds."""
    for label in proposal.drafts:
        tuning = atlas.tunings[label]
        if (evidence := evidence_for(canvas, shapes, proposal, label, tuning.band)) is None:
            continue
        learned = verdict(evidence, tuning.classifier.logits(evidence.features)) if tuning.classifier else None
        pull = tuning.pull * (factors.shape_weight + factors.sparsity) / (1 + SPARSITY)
        beta = tuning.beta * factors.smoothness
        for contour in settle(shapes, proposal, label, evidence, learned, pull, beta, factors.sparsity):
            yield label, contour, evidence.appearance
