"""Landmarks in tables and in 3D Slicer's markups. Files list x, y, z; we keep the reverse, in LPS."""

import csv
import json
import re
from pathlib import Path

import numpy as np
from charset_normalizer import from_path
from numpy.typing import ArrayLike

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import MILLIMETRES
from .tables import write_table

MOST_BYTES = 2**28
_SCHEMA = "https://raw.githubusercontent.com/Slicer/Slicer/main/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
_SIGNS = {"LPS": np.ones(3), "RAS": np.array([-1, -1, 1])}
# Column names from x on, and their system. napari numbers the axes the other way.
_LAYOUTS = {
    ("x", "y", "z"): "LPS",
    ("x", "y"): "LPS",
    ("l", "p", "s"): "LPS",
    ("r", "a", "s"): "RAS",
    ("axis-2", "axis-1", "axis-0"): "LPS",
    ("axis-1", "axis-0"): "LPS",
}
_HEADING = re.compile(r"\W*([\w-]*)\s*(?:[(\[]\s*(.*?)\s*[)\]])?\s*")
_SUMMARIES = {"total", "sum", "mean", "average", "sd"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} has more than {MOST_BYTES:,} bytes. Choose a file of landmarks.")
    return str(from_path(path).best() or "")


def _unit(name: str | None) -> str | None:
    return {"um": "µm", "μm": "µm"}.get(name or "", name if name in MILLIMETRES else None)


def read_markups(path: Path) -> tuple[Array, str | None]:
    markups = json.loads(_text(path))["markups"]
    if len(markups) != 1 or not (points := markups[0].get("controlPoints")):
        raise InputError(f"{path} must hold one list with some points. Save each list to its own file.")
    if unplaced := [n for n, point in enumerate(points, 1) if point.get("positionStatus", "defined") != "defined"]:
        raise InputError(f"Point {unplaced[0]} in {path} has not been placed. Place it, or delete it from both lists.")
    positions = (
        np.array([point["position"] for point in points], float) * _SIGNS[markups[0].get("coordinateSystem", "LPS")]
    )
    unit = markups[0].get("coordinateUnits", "mm")
    return positions[:, ::-1], _unit(unit if isinstance(unit, str) else unit[0])


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[int], str, str | None]:
    """The header's line, the delimiter, the columns from x on, their system, and their unit."""
    for number, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            headings = [
                _HEADING.fullmatch(cell.lower())
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            names = [heading and heading[1] for heading in headings]
            for layout, system in _LAYOUTS.items():
                if set(layout) <= set(names):
                    units = {_unit(heading[2]) for heading in headings if heading and heading[1] in layout}
                    if len(units) > 1 or any(names.count(name) > 1 for name in layout) or "axis-3" in names:
                        raise InputError(f"The columns of {path} are ambiguous. Give each axis once, in one unit.")
                    return number, delimiter, [names.index(name) for name in layout], system, units.pop()
    raise InputError(f"{path} does not say which column is which axis. Add a first line such as x,y,z.")


def read_csv(path: Path) -> tuple[Array, str | None]:
    lines = _text(path).splitlines(keepends=True)
    first, delimiter, columns, system, unit = _header(path, lines)
    reader = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True)
    header = next(reader)
    cells = {}
    for row in reader:
        if any(cell.strip() for cell in row) and row != header and not row[0].startswith("#"):
            if _SUMMARIES & {cell.strip(" :").lower() for cell in row}:
                raise InputError(
                    f"Line {first + reader.line_num} of {path} looks like a summary. Delete it, or rename it."
                )
            if any(cell.strip() for cell in row[len(header) :]):
                raise InputError(
                    f"Line {first + reader.line_num} of {path} has more values than the header. Use decimal points."
                )
            cells[first + reader.line_num] = [(row + [""] * len(header))[n].strip().replace("−", "-") for n in columns]
    if not cells:
        raise InputError(f"{path} lists no points. Add one line for each.")

    # A comma is a decimal mark only where the file shows that it cannot be grouping thousands.
    everything = [cell for row in cells.values() for cell in row]
    decimal = not any("." in cell for cell in everything) and any(
        "," in c and not _GROUPED.fullmatch(c) for c in everything
    )
    points = np.array([[_number(cell, decimal, line, path) for cell in row] for line, row in cells.items()])
    return (points * _SIGNS[system][: len(columns)])[:, ::-1], unit


def _number(cell: str, decimal_comma: bool, line: int, path: Path) -> float:
    try:
        if np.isfinite(value := float(cell.replace(",", ".") if decimal_comma else cell)):
            return value
    except ValueError:
        pass
    raise InputError(f"Line {line} of {path} has {cell!r} for a coordinate. Write a plain number, such as -1234.5.")


def _checked(points: ArrayLike) -> Array:
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] not in (2, 3) or not np.isfinite(points).all():
        raise InputError(f"The points have shape {points.shape}. Give 2 or 3 finite coordinates for each.")
    return points[:, ::-1]


def write_csv(path: Path, points: ArrayLike) -> None:
    write_table(path, [dict(zip("xyz", point, strict=False)) for point in _checked(points).tolist()], "utf-8")


def write_markups(path: Path, points: ArrayLike) -> None:
    listed = [
        {"label": str(number), "position": [*point, 0.0][:3], "positionStatus": "defined"}
        for number, point in enumerate(_checked(points).tolist(), 1)
    ]
    markups = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": listed}
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markups]}, indent=1), "utf-8")
