"""The Study widget's work on the files, apart from the window."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakSet

import numpy as np

from ..annotation.editing import labels_for
from ..io.files import PRIOR_ENDING, read_prior, write
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import bounding_region
from ..model.volume import Volume
from ..segmentation.prior import Prior
from ..study.batch import run_case, unaided_task
from ..study.records import Record
from ..study.report import write_report
from ..study.store import NOTES, Study
from .panel import Frame
from .teaching import Teacher, wants_tuning, while_tuning


@dataclass(frozen=True, eq=False)
class Case:
    """A case as it was last loaded or saved. `centre` is a physical point on its fullest slice."""

    desk: "Desk"
    name: str
    image: Volume
    labels: Volume
    version: str | None
    centre: Array | None


@dataclass(eq=False)
class Listing:
    states: dict[str, str] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)

    def refresh(self, study: Study, name: str) -> None:
        self.records[name], self.states[name] = study.record(name), study.state(name)

    def names(self, by_doubt: bool) -> list[str]:
        return sorted(self.states, key=lambda name: self.records[name].rank) if by_doubt else list(self.states)


class Desk:
    """A study, its prior and its current case. The methods that yield are jobs for a worker."""

    def __init__(self, study: Study, prior: Prior | None) -> None:
        self.study, self.prior, self.listing = study, prior, Listing()
        self.current: str | None = None
        self._saved: Prior | None = None
        self._ancestors: WeakSet[Prior] = WeakSet()
        self._computing = threading.Lock()  # so that opening a case waits for the work ahead, and does not repeat it

    @classmethod
    def open(cls, images: Path | None, results: Path | None, offered: Prior | None) -> Iterator[Frame]:
        """A study's own prior comes before the `offered` one."""
        if results is None and images is not None:
            images, results = (None, images) if Study.exists(images) else (images, images / "labels")
        desk = cls(study := Study(results or ".", [images] if images else []), offered)
        if (noted := study.noted("prior")) and (path := study.follow(noted)).exists():
            desk.prior = desk._saved = read_prior(path)
        for done, name in enumerate(study.names):
            desk.listing.refresh(study, name)
            yield Frame(done / len(study.names), "Opening the study.")
        waiting = [name for name in study.names if desk.listing.states[name] != "accepted"]
        yield from desk.load(study.noted("current") or (waiting or study.names)[0])

    def descends_from(self, prior: Prior | None) -> bool:
        return prior is None or prior in self._ancestors

    def _grow(self, before: Prior | None, after: Prior | None) -> None:
        if self.prior is before and after is not before:
            self._ancestors.update([] if before is None else [before])
            self.prior = after

    def _compute(self, name: str, even_if_stale: bool = False) -> None:
        with self._computing:
            wanted = even_if_stale or self.study.state(name) == "missing"
            if wanted and (prior := self.prior) is not None and prior.has_images:
                run_case(
                    self.study, unaided_task(prior, self.study.noted("options", {}), self.study.noted("ending")), name
                )
            self.listing.refresh(self.study, name)

    def load(self, name: str, news: str = "") -> Iterator[Frame]:
        """The outcome is the `Case` or, so that a bad one can be stepped past, the desk itself."""
        yield Frame(0, f"Opening {name}.")
        self.current = name
        try:
            yield self._loaded(name, news)
        except InputError as error:
            yield Frame(1, f"{news} {error}".strip(), outcome=self)

    def _loaded(self, name: str, news: str) -> Frame:
        image = self.study.image(name)
        self._compute(name)
        version, saved, record = self.study.version(name), self.study.labels(name), self.study.record(name)
        labels = (
            Volume(np.zeros(image.grid.shape, np.uint16), image.grid) if saved is None else labels_for(image, saved)
        )
        labels, centre = replace(labels, data=labels.data.astype(np.result_type(labels.data.dtype, np.uint8))), None
        if labels.data.any():
            centre = image.grid.cropped(bounding_region(labels.data)).centre
        self.study.note(current=name)
        state = self.listing.states[name]
        doubt = (
            record.error or (record.problem and state == "proposed" and f"Do not trust this: {record.problem}") or ""
        )
        return Frame(
            1, f"{news} {name} is {state}. {doubt}".strip(), outcome=Case(self, name, image, labels, version, centre)
        )

    def keep_edits(self, case: Case, labels: Volume) -> Case:
        if np.array_equal(labels.data, case.labels.data):
            return case
        self.study.save_edits(case.name, labels, replacing=case.version)
        return self._as_saved(case, labels)

    def accept(self, case: Case, labels: Volume) -> Case:
        self.study.accept(case.name, labels, replacing=case.version)
        return self._as_saved(case, labels)

    def _as_saved(self, case: Case, labels: Volume) -> Case:
        self.listing.refresh(self.study, case.name)
        return replace(case, labels=labels, version=self.study.version(case.name))

    def move_on(self, accepted: Case, teacher: Teacher | None, name: str | None) -> Iterator[Frame]:
        """Learn from a case, and open the one called `name`, if any."""
        news, before = f"Saved {accepted.name}.", self.prior
        if teacher is not None:
            key = self.study.folder, accepted.name
            after, sentence = teacher.teach(before, key, accepted.name, accepted.image, accepted.labels)
            self._grow(before, after)
            news = f"{news} {sentence}".strip()
        if name is None:
            self._save_prior()
            yield Frame(1, f"{news} Every case is accepted. The table is {write_report(self.study)[0]}.")
        else:
            yield from self.load(name, news)

    def _save_prior(self) -> None:
        if (prior := self.prior) is not None and prior is not self._saved:
            write(path := self.study.folder / NOTES / f"prior{PRIOR_ENDING}", prior)
            self.study.note(prior=self.study.reference_to(path))
            self._saved = prior

    def work_ahead(self, name: str | None) -> Iterator[Frame]:
        """Keep the prior, tune it if that is due, and propose the case called `name`."""
        self._save_prior()
        if (prior := self.prior) and wants_tuning(prior):
            for latest in while_tuning(prior):
                yield Frame(0, "")
                self._grow(prior, latest)
            self._save_prior()
        if name is not None:
            self._compute(name)
        yield Frame(1, "")

    def run_all(self, then: str | None) -> Iterator[Frame]:
        if self.prior is None:
            raise InputError("There is no prior. Accept a case first.")
        self._save_prior()
        for done, name in enumerate(names := self.study.names):
            yield Frame(done / len(names), f"Proposing {name}.")
            self._compute(name, even_if_stale=True)
        failed = sum(state == "failed" for state in self.listing.states.values())
        news = f"{len(names)} cases, {failed} failed. The report is {write_report(self.study)[1]}."
        waiting = [name for name in self.listing.names(True) if self.listing.states[name] == "proposed"]
        yield from self.load(waiting[0] if waiting else then or names[0], news)
