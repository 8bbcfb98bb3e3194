"""Learning from example images by leave-one-out: each example is segmented from the others."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from itertools import compress, product

import numpy as np

from ..kernels.jit import Array
from ..kernels.pool import run_each
from ..model.grid import Grid, map_points
from ..model.layout import carried, scale_of
from ..model.volume import Volume
from .atlas import Atlas, Tuning, settle, settle_all, verdict
from .canvas import Canvas
from .classifier import Classifier
from .contour import Contour
from .examples import Example
from .outline import Factors
from .proposal import Proposal, evidence_for, propose
from .shapes import Shapes
from .template import Template
from .weights import SPARSITY

_MOST_TRAINED = 16  # examples; the rest are only scored
_SAMPLES = 60_000
_FOLDS = 3
_UNLIKE = 0.23  # below the usual likeness
_MISSED = 0.12  # of the structures' size
_CHOICES = [*product((0.03, 0.3, 1.5), (0.4, 2.0)), (0.01, 4.0)]  # of the pull and β
_BEYOND_CHANCE = 2.0  # standard errors
Scores = dict[int, dict[int, float]]  # by example, then by id


@dataclass(frozen=True, eq=False)
class _Trial:
    """One example, seen as a new image. `dice` is filled in as its structures are tuned."""

    example: Example
    canvas: Canvas
    proposal: Proposal
    dice: dict[int, float] = field(default_factory=dict)

    @property
    def mean_dice(self) -> float:
        return float(np.mean([self.dice.get(label, 0) for label in self.example.ids]))

    def truth(self, label: int, grid: Grid) -> Array:
        return carried(self.example.labels == label, self.example.grid, grid, 0) > 0.5

    def score(self, label: int, contour: Contour) -> float:
        grid, found = contour.grid, contour.phi < 0
        size = (self.example.labels == label).sum() * np.prod((self.example.grid.spacing / grid.spacing)[grid.spanned])
        return min(1.0, float(2 * (found & self.truth(label, grid)).sum() / (found.sum() + size)))


def _posing_wins(posed: list[_Trial], registered: list[_Trial]) -> bool:
    """Registering suits most structures, so a few examples must show clearly that it does not suit these."""
    gains = np.array([one.mean_dice - other.mean_dice for one, other in zip(posed, registered, strict=True)])
    return bool(gains.mean() > _BEYOND_CHANCE * gains.std(ddof=1) / len(gains) ** 0.5)


def tune(shapes: Shapes, start: Atlas) -> Generator[float, None, tuple[Atlas, Scores]]:
    """Yield the progress, and return the atlas and each example's Dice when it is left out."""
    count = len(shapes.examples)
    located = run_each(lambda number: _locate(shapes, start.template, number), range(count), start.template.grid.size)
    usual = float(np.median([located[number][1] for number in start.template.models]))
    start = replace(start, likeness=(usual, usual - _UNLIKE))

    def trial(number: int, deform: bool) -> _Trial:
        picture, others = shapes.pictures[number], np.delete(np.arange(count), number)
        canvas = Canvas(Volume.from_channels(picture.values, picture.grid))
        proposal = propose(canvas, shapes, start.template, located[number][0], others, deform, SPARSITY)
        return _Trial(shapes.examples[number], canvas, replace(proposal, aligned=[]))

    trained = np.unique(np.linspace(0, count - 1, _MOST_TRAINED).round().astype(int)).tolist()
    ways = []
    for deform in False, True:
        trials, tunings = [], dict(start.tunings)
        for number in trained:
            trials.append(trial(number, deform))
            yield 0.45 * deform + 0.2 * len(trials) / len(trained)
        for done, label in enumerate(shapes.structures, 1):
            if having := [one for one in trials if label in one.proposal.drafts and label in one.example.ids]:
                tunings[label] = _tune_structure(shapes, label, having) or tunings[label]
            yield 0.45 * deform + 0.2 + 0.25 * done / len(tunings)
        ways.append((replace(start, deform=deform, tunings=tunings), trials))
    atlas, trials = ways[not _posing_wins(ways[0][1], ways[1][1])]

    scored = dict(zip(trained, trials, strict=True))
    for number in sorted(set(range(count)) - set(trained)):
        scored[number] = one = trial(number, atlas.deform)
        for label, contour, _ in settle_all(one.canvas, shapes, one.proposal, atlas, Factors()):
            one.dice[label] = one.score(label, contour)
        yield 0.9 + 0.1 * len(scored) / count
    return atlas, {n: {label: scored[n].dice.get(label, 0.0) for label in shapes.examples[n].ids} for n in range(count)}


def _locate(shapes: Shapes, template: Template, number: int) -> tuple[Array, float]:
    """As for a new image, unless that misses altogether: such a trial would teach the classifier nothing true."""
    whole, others = shapes.whole, np.delete(np.arange(len(shapes.examples)), number)
    points, true_pose = whole.outlines[number, ::16], whole.poses[number]
    for start in None, true_pose:
        pose, likeness = template.locate(shapes.pictures[number], others, start)
        misses = np.linalg.norm(map_points(pose @ np.linalg.inv(true_pose), points) - points, axis=1)
        if misses.mean() < _MISSED * whole.size:
            return pose, likeness
    return true_pose, likeness


def _band(shapes: Shapes, label: int, trials: list[_Trial]) -> float:
    """How far from ψ nearly all wrong voxels lie, in the frame's lengths."""
    structure, depths = shapes.structures[label], []
    for trial in trials:
        draft = trial.proposal.drafts[label]
        wrong = np.abs(draft.psi[(draft.psi < 0) != trial.truth(label, draft.grid)])
        scale = scale_of(structure.link @ trial.proposal.pose, draft.grid)
        depths.append(scale * (np.percentile(wrong, 97) if wrong.size else 0))
    return float(1.2 * np.percentile(depths, 75) + structure.dictionary.frame.finest)


def _tune_structure(shapes: Shapes, label: int, trials: list[_Trial]) -> Tuning | None:
    """Also records each trial's Dice. None if no trial shows anything there."""
    band, rng = _band(shapes, label, trials), np.random.default_rng(0)
    seen = run_each(lambda trial: evidence_for(trial.canvas, shapes, trial.proposal, label, band), trials)
    trials, evidences = list(compress(trials, seen)), list(filter(None, seen))
    if not trials:
        return None
    samples = []
    for trial, evidence in zip(trials, evidences, strict=True):
        some = rng.permutation(len(evidence.near))[: _SAMPLES // len(trials)]
        samples.append((evidence.features[:, some], trial.truth(label, evidence.grid).reshape(-1)[evidence.near[some]]))

    def fit(fold: int) -> Classifier | None:
        """Without every third example, so that it can be scored on those; or on all."""
        kept = [sample for number, sample in enumerate(samples) if number % _FOLDS != fold and sample[1].size]
        return Classifier.fit(*(np.concatenate(part, -1) for part in zip(*kept, strict=True))) if kept else None

    *judges, classifier = run_each(fit, [*range(min(_FOLDS, len(trials))), -1])

    def scores(number: int) -> list[tuple[float, float]]:
        judge, evidence, trial = judges[number % _FOLDS], evidences[number], trials[number]
        learned = verdict(evidence, judge.logits(evidence.features)) if judge else None
        runs = (settle(shapes, trial.proposal, label, evidence, learned, *choice, SPARSITY) for choice in _CHOICES)
        contours = (deque(run, 1)[0] for run in runs)
        return [(trial.score(label, contour), contour.agreement) for contour in contours]

    dice, agreement = np.array(run_each(scores, range(len(trials)), evidences[0].grid.size)).transpose(2, 0, 1)
    best = int(dice.mean(0).argmax())
    for trial, value in zip(trials, dice[:, best].tolist(), strict=True):
        trial.dice[label] = value
    residual = float(np.median([trial.proposal.drafts[label].residual for trial in trials]))
    return Tuning(band, *_CHOICES[best], classifier, float(np.median(agreement[:, best])), residual)
