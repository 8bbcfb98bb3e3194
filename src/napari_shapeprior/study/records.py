"""What a study notes about each case, and how it knows whether a file has changed since."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..io.safety import reading, replacing


@dataclass(frozen=True)
class Record:
    """
    Attributes
    ----------
    recipe
        A digest of the inputs and settings that the outputs were made from.
    outputs
        The digest of each file that was written, by its path from the study's folder. The result comes first.
    earlier
        The digests of the unedited files that those replaced, which a kill can leave in place.
    confidence, problem, rows
        From 0 to 1; why the result should not be trusted; and its lines in the table.
    error
        Why the last attempt gave no result.
    """

    recipe: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    earlier: list[str] = field(default_factory=list)
    accepted: bool = False
    confidence: float | None = None
    problem: str | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None

    @property
    def rank(self) -> float:
        """For review: failures come first, then the least confident, and cases without a result last."""
        return -1 if self.error else 2 if self.confidence is None else self.confidence


def _files(path: Path) -> list[Path]:
    """With the data that a header keeps beside it, or all within a folder."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    beside = {".nhdr": (".raw", ".raw.gz"), ".mhd": (".raw", ".zraw")}.get(path.suffix.lower(), ())
    return [file for file in (path, *map(path.with_suffix, beside)) if file.exists()]


def content_digest(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    digest = hashlib.sha256()
    for file in _files(path):
        with file.open("rb") as opened:
            digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()


def stamp(path: Path) -> list[int]:
    """Changes when an input does, without reading it."""
    stats = [file.stat() for file in _files(path)]
    return [sum(stat.st_size for stat in stats), max((stat.st_mtime_ns for stat in stats), default=0)]


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def load_json(path: Path) -> Any:
    with reading(path, "part of a study"):
        return json.loads(path.read_bytes())


def save_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value), "utf-8")
