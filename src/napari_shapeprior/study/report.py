"""A study's table, and its page of overlays."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Template

from ..annotation.measures import measure
from ..io.safety import replacing
from ..io.tables import write_rows
from ..model.errors import InputError
from .overlays import labels_overlay
from .records import content_digest
from .store import PROTECTED, Study

_COLUMNS = {
    "segment": ("id", "name", "voxels", "size", "unit"),
    "register": ("cc_before", "cc_after", "agreement", "folded", "least_jacobian", "most_jacobian"),
}


def _cases(study: Study) -> Iterator[dict[str, Any]]:
    for name in study.least_confident_first():
        record, state, path = study.record(name), study.state(name), study.overlay_path(name)
        rows, note = (record.rows, record.problem) if state != "failed" else ([], record.error)
        overlay = path.read_bytes() if state not in ("failed", "missing") and path.exists() else b""
        # Another program may have edited the labels, and the table must describe them as they are now.
        if (
            state in PROTECTED
            and study.noted("job") == "segment"
            and study.version(name) not in record.outputs.values()
        ):
            rows, overlay = [], b""
            try:
                labels = study.labels(name)
                rows = measure(labels)
                overlay = labels_overlay(study.image(name), labels) if labels else b""
            except InputError as error:
                note = str(error)
        confidence = (
            None if state in ("failed", "missing") or record.confidence is None else round(record.confidence, 4)
        )
        yield {
            "case": name,
            "state": state,
            "confidence": confidence,
            "note": None if state == "accepted" and rows else note,
            "rows": [] if state == "missing" else rows,
            "overlay": b64encode(overlay).decode(),
        }


def _write(study: Study, stem: str, ending: str, write: Callable[[Path], None]) -> Path:
    """To the first name that holds nothing but an unchanged report of ours."""
    ours = study.noted("reports", {})
    paths = (study.folder / f"{stem}{f'-{number}' * (number > 1)}{ending}" for number in count(1))
    path = next(path for path in paths if content_digest(path) in (None, ours.get(path.name)))
    with replacing(path) as draft:
        write(draft)
    study.note(reports={path.name: content_digest(path)}, **{stem: path.name})
    return path


def write_report(study: Study) -> tuple[Path, Path]:
    """Write the table and the page, both least confident first."""
    columns = "case", "state", "confidence", *_COLUMNS[study.noted("job")], "note"
    rows: list[dict[str, Any]] = []

    def cases() -> Iterator[dict[str, Any]]:
        """The page takes one overlay at a time, and the rest is kept for the table."""
        for case in _cases(study):
            rows.extend(case | row | {"overlay": None} for row in case["rows"] or [{}])
            yield case

    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    stream = template.stream(title=study.folder.name, count=len(study.names), cases=cases())
    page = _write(study, "report", ".html", lambda draft: stream.dump(str(draft), "utf-8"))
    return _write(study, "results", ".csv", lambda draft: write_rows(draft, columns, rows)), page
