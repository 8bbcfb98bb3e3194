"""Tables for spreadsheets."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if value != value else value


def write_rows(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], encoding: str = "utf-8-sig"
) -> None:
    """By default with the mark without which Excel misreads UTF-8."""
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], encoding: str = "utf-8-sig") -> None:
    write_rows(path, list({column: None for row in rows for column in row}), rows, encoding)
