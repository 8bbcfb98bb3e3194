"""A folder of results that knows which of them may be made again."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..annotation.measures import measure
from ..io.files import PathLike, ending_of, read, writer_for
from ..io.safety import drafting, publish, reading, writing
from ..model.errors import InputError
from ..model.volume import Volume
from .overlays import labels_overlay
from .pairing import find_cases, read_case
from .records import Record, content_digest, load_json, save_json

FORMAT, VERSION = "napari-shapeprior study", 1
NOTES = ".shapeprior"  # the subfolder with everything but the results
PROTECTED = "accepted", "edited"
_LABEL_ENDINGS = {".nii": ".nii.gz", ".nii.gz": ".nii.gz", ".mha": ".mha", ".mhd": ".mha", ".png": ".png"}
_LABEL_ENDINGS |= dict.fromkeys((".tif", ".tiff", ".ome.tif", ".ome.tiff"), ".tif") | dict.fromkeys(
    (".jpg", ".jpeg"), ".png"
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A case's items by their paths from the study's folder, a JPEG overlay, and what its `Record` says of them."""

    items: dict[str, Any] = field(repr=False)
    overlay: bytes = field(repr=False)
    rows: list[dict[str, Any]] = field(repr=False)
    confidence: float | None = None
    problem: str | None = None


class Study:
    """The results for a set of images. Everything is on disk at once, so any number of processes may share it.

    A case is "missing", "failed", "proposed", "edited" or "accepted". The last two are never replaced by a run.
    """

    def __init__(self, folder: PathLike, images: Sequence[PathLike] | PathLike = (), *, job: str = "segment") -> None:
        """Open the study in `folder`, or start one there. `images`, which are files or folders, are added to it."""
        self.folder = Path(folder).expanduser().absolute()
        paths = [Path(path).expanduser() for path in ([images] if isinstance(images, str | os.PathLike) else images)]
        self._index: dict[str, Any] = self._load_index() if self.exists(self.folder) else {"job": job, "cases": {}}
        if self._index["job"] != job:
            raise InputError(f"{self.folder} holds the results of `{self._index['job']}`. Choose another folder.")
        self.added: list[str] = []
        if paths:
            self._add(paths)
        elif not self.names:
            raise InputError(f"{self.folder} holds no study. Give the images to start one with.")

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / NOTES / "study.json").exists()

    def _load_index(self) -> dict[str, Any]:
        path = self.folder / NOTES / "study.json"
        index = load_json(path)
        with reading(path, "a study"):
            if index["version"] > VERSION:
                raise InputError(f"{self.folder} was written by a newer napari-shapeprior. Upgrade to open it.")
            if index["format"] != FORMAT or any(Path(name).name != name for name in index["cases"]):
                raise ValueError("it is another kind of file")
        return index

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with writing(self.folder):
            (self.folder / NOTES).mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / NOTES / "lock").acquire()
        with lock:
            yield

    def note(self, **values: Any) -> None:
        """Remember settings of the whole study. Dicts are merged with what it has."""
        with self._locked():
            index = self._load_index() if self.exists(self.folder) else self._index
            merged = {
                key: index.get(key, {}) | value if isinstance(value, dict) else value for key, value in values.items()
            }
            self._index = index | merged | {"format": FORMAT, "version": VERSION}
            save_json(self.folder / NOTES / "study.json", self._index)

    def noted(self, key: str, default: Any = None) -> Any:
        return self._index.get(key, default)

    def reference_to(self, path: Path) -> list[str]:
        """From the study's folder, for when both move together, and in full, for when only the study does."""
        with suppress(ValueError):  # on another drive
            return [Path(os.path.relpath(path.resolve(), self.folder.resolve())).as_posix(), str(path.resolve())]
        return [str(path.resolve())]

    def follow(self, reference: list[str]) -> Path:
        paths = [self.folder / path for path in reference]
        return next((path for path in paths if path.exists()), paths[-1]).resolve()

    def _add(self, paths: list[Path]) -> None:
        results = [self.folder / file for name in self.names for file in self.record(name).outputs]
        cases = find_cases(paths, results)
        for name in cases.keys() & self._index["cases"].keys():
            if (known := self.sources(name)[0]).exists() and not known.samefile(cases[name][0]):
                raise InputError(
                    f"The case {name} in {self.folder} is {known}, not {cases[name][0]}. Choose another folder."
                )
        self.note(cases={name: [self.reference_to(file) for file in files] for name, files in cases.items()})
        self.added = list(cases)

    @property
    def names(self) -> list[str]:
        return list(self._index["cases"])

    def sources(self, name: str) -> tuple[Path, ...]:
        if name not in self._index["cases"]:
            raise InputError(f"The study has no case {name}. Use one of its `names`.")
        return tuple(map(self.follow, self._index["cases"][name]))

    def image(self, name: str) -> Volume:
        return read_case(self.sources(name), self.noted("frame"))

    def overlay_path(self, name: str) -> Path:
        return self.folder / NOTES / "cases" / f"{name}.jpg"

    def record(self, name: str) -> Record:
        if not (path := self.overlay_path(name).with_suffix(".json")).exists():
            return Record()
        with reading(path, "part of a study"):
            record = Record(**load_json(path))
            if any(Path(file).name != file for file in list(record.outputs)[:1]):
                raise ValueError("its result lies outside the study")
        return record

    def _save_record(self, name: str, record: Record, overlay: bytes | None = None) -> None:
        with writing(path := self.overlay_path(name)):
            path.parent.mkdir(exist_ok=True)
            if overlay is not None:
                path.write_bytes(overlay)
        save_json(path.with_suffix(".json"), asdict(record))

    def labels_name(self, name: str, ending: str | None = None) -> str:
        """By default in the image's own format, if that suits labels."""
        return f"{name}_labels{ending or _LABEL_ENDINGS.get(ending_of(self.sources(name)[0]) or '', '.seg.nrrd')}"

    def result_path(self, name: str) -> Path:
        return self.folder / (next(iter(self.record(name).outputs), None) or self.labels_name(name))

    def labels(self, name: str) -> Volume | None:
        """The saved result, if there is one."""
        return read(path) if (path := self.result_path(name)).exists() else None

    def state(self, name: str, recipe: str | None = None) -> str:
        """With a `recipe`, a result that was proposed by another counts as missing."""
        record = self.record(name)
        now = {file: content_digest(self.folder / file) for file in record.outputs}
        if record.accepted and any(now.values()):
            return "accepted"
        if any(digest not in (None, record.outputs[file], *record.earlier) for file, digest in now.items()):
            return "edited"
        if record.error is not None:
            return "failed"
        return "proposed" if now and now == record.outputs and recipe in (None, record.recipe) else "missing"

    def least_confident_first(self) -> list[str]:
        """Cases that failed come before all others, and those without a result last."""
        return sorted(self.names, key=lambda name: self.record(name).rank)

    @contextmanager
    def _drafts(self, items: Mapping[str, Any]) -> Iterator[dict[str, Path]]:
        with ExitStack() as stack:
            drafts = {file: stack.enter_context(drafting(self.folder / file)) for file in items}
            for file, item in items.items():
                writer_for(drafts[file], item)(drafts[file])
            yield drafts

    def propose(self, name: str, recipe: str, outcome: Outcome, overwrite: bool = False) -> None:
        """Save a run's result, unless the case has been accepted or edited meanwhile."""
        with self._drafts(outcome.items) as drafts, self._locked():
            if self.state(name) in PROTECTED:
                return
            old = self.record(name)
            for file in drafts.keys() - old.outputs.keys():
                if (self.folder / file).exists() and self._is_input(self.folder / file):
                    raise InputError(
                        f"{self.folder / file} is an input, and inputs are never replaced. Choose another folder."
                    )
                if (self.folder / file).exists() and not overwrite:
                    raise InputError(
                        f"{self.folder / file} was not made by this study. Move it away, or pass --overwrite."
                    )
            earlier = list(filter(None, (content_digest(self.folder / file) for file in drafts)))
            outputs = {file: content_digest(draft) or "" for file, draft in drafts.items()}
            # The record goes first: after a kill in between, the old files are then still known to be ours.
            record = Record(recipe, outputs, earlier, False, outcome.confidence, outcome.problem, outcome.rows)
            self._save_record(name, record, outcome.overlay)
            for file, draft in drafts.items():
                publish(draft, self.folder / file)
            if (former := next(iter(old.outputs), None)) and former not in drafts and (self.folder / former).is_file():
                (self.folder / former).unlink()  # the same result in another format, which would pass for a second one
            if earlier:
                self._save_record(name, replace(record, earlier=[]))

    def _is_input(self, path: Path) -> bool:
        inputs = [*(file for files in self._index["cases"].values() for file in files), *self.noted("inputs", ())]
        return any(Path(file[0]).name == path.resolve().name and self.follow(file) == path.resolve() for file in inputs)

    def fail(self, name: str, error: str) -> None:
        with self._locked():
            self._save_record(name, replace(self.record(name), error=error))

    def accept(self, name: str, labels: Volume | None = None, *, replacing: str | None = None) -> None:
        """Mark a case as done, with these `labels` on its image or with the saved ones.

        Labels that someone has accepted or edited are replaced only if `replacing` is their `version`.
        """
        self._save(name, labels, replacing, True)

    def save_edits(self, name: str, labels: Volume, *, replacing: str | None = None) -> None:
        """Like `accept`, for work that is not finished. No run replaces it."""
        self._save(name, labels, replacing, False)

    def version(self, name: str) -> str | None:
        """Changes whenever the saved result does."""
        return content_digest(self.result_path(name))

    def _save(self, name: str, labels: Volume | None, replacing: str | None, accepted: bool) -> None:
        if (final := self.labels(name) if labels is None else labels) is None:
            raise InputError(f"The case {name} has no result to accept. Run it, or give its labels.")
        path, overlay, rows = self.result_path(name), labels_overlay(self.image(name), final), measure(final)
        with self._drafts({} if labels is None else {path.name: labels}) as drafts, self._locked():
            if drafts and self.state(name) != "proposed" and self.version(name) not in (None, replacing):
                raise InputError(
                    f"{path} holds other work than was opened. Open the case again, or move that file away."
                )
            # The labels go first: after a kill in between, they count as edited, and are just as safe.
            for draft in drafts.values():
                publish(draft, path)
            outputs = {path.name: content_digest(path) or "" if accepted else ""}
            record = replace(self.record(name), outputs=outputs, accepted=accepted, rows=rows, error=None, earlier=[])
            self._save_record(name, record, overlay)
