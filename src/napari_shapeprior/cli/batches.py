"""What `segment` and `register` share: one image into one file, or many into a study."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from ..io.files import IMAGE_WRITERS, ending_of
from ..model.errors import InputError
from ..model.options import check_choice
from ..study.pairing import find_cases
from ..study.store import Study
from ..study.tasks import Task
from .console import Console


@dataclass(frozen=True)
class Batch:
    images: list[Path]
    output: Path
    frame: int | None
    format: str | None
    scheduler: str | None

    @property
    def ending(self) -> str | None:
        if self.format is None:
            return None
        check_choice("--format", ending := "." + self.format.lower().lstrip("."), IMAGE_WRITERS)
        return ending

    @cached_property
    def cases(self) -> dict[str, tuple[Path, ...]]:
        return find_cases(self.images)

    def single(self) -> tuple[Path, ...] | None:
        """The image's files, if the output is named like an image and not like a folder."""
        if ending_of(self.output) is None:
            return None
        if len(self.cases) > 1 or self.scheduler or self.format:
            raise InputError(f"{self.output} is one file, but a batch needs a folder. Name one, without an ending.")
        return next(iter(self.cases.values()))

    def study(self, job: str, *inputs: Path) -> Study:
        if self.output.is_file() or (self.output.suffix[1:].isalpha() and not self.output.exists()):
            raise InputError(
                f"{self.output} is neither a folder nor a known kind of image. Use {', '.join(IMAGE_WRITERS)}."
            )
        study = Study(self.output, self.images, job=job)
        study.note(frame=self.frame, inputs=[study.reference_to(path) for path in inputs])
        return study

    def run(self, console: Console, study: Study, task: Task, strict: bool = False) -> None:
        """If `strict`, a result with a problem counts as a failure."""
        from ..study.batch import iter_batch

        cases, counts = [], Counter[str]()
        batch = iter_batch(study, task, study.added, self.scheduler, console.overwrite)
        for done in console.counting(batch, len(study.added)):
            doubtful = done.problem is not None and done.state == "proposed"
            if done.error or doubtful:
                console.warn(f"{done.name}: {done.error or f'do not trust this, because {done.problem}'}")
            kind = "up to date" if done.state == "proposed" else done.state
            counts["failed" if doubtful and strict else "computed" if done.computed and not done.error else kind] += 1
            cases.append(
                asdict(done) | {"output": None if done.error else self.output / study.result_path(done.name).name}
            )
        table, page = (self.output / study.noted(key) for key in ("results", "report"))
        text = f"{', '.join(f'{count} {kind}' for kind, count in counts.items())}. See {table} and {page}."
        console.finish(text, {"cases": cases, "table": table, "report": page}, ok=not counts["failed"])
