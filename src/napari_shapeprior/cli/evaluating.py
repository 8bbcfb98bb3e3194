"""shapeprior evaluate"""

from pathlib import Path
from statistics import fmean
from typing import Any

from ..annotation.measures import measure
from ..io.files import read, write
from ..model.errors import InputError
from ..study.pairing import Pairs, find_cases, listed, pair_by_name
from .console import Console


def _pairs(labels: Path, reference: Path | None) -> Pairs:
    found = find_cases([labels])
    if reference is None:
        return Pairs({name: (files[0], ()) for name, files in found.items()}, [], [])
    truths = find_cases([reference])
    if not labels.is_dir() and not reference.is_dir():
        truths = dict.fromkeys(found, (reference,))
    return pair_by_name(found, truths)


def _table(rows: list[dict[str, Any]]) -> str:
    cells = [list(rows[0]), *([f"{v:.5g}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def run_evaluate(console: Console, labels: Path, reference: Path | None, output: Path | None) -> None:
    if output is not None:
        console.check_output(output, [".csv"])
    pairs, rows, errors = _pairs(labels, reference), list[dict[str, Any]](), {}
    if not pairs.paired:
        raise InputError(f"No file in {reference} has the name of {listed(pairs.lonely_labels)}. Give pairs one name.")
    unpaired = pairs.lonely_labels + (pairs.lonely_partners if labels.is_dir() else [])
    if unpaired:
        console.warn(f"Left out, because they have no partner: {listed(unpaired)}.")
    for name, (file, truth) in console.counting(pairs.paired.items(), len(pairs.paired)):
        try:
            for row in measure(read(file), *map(read, truth[:1])):
                rows.append({"case": name} | {key: value if value == value else None for key, value in row.items()})
        except InputError as error:
            errors[name] = str(error)
            console.warn(f"{name}: {error}")
    if output is not None:
        write(output, rows)
    dice = fmean(row["dice"] for row in rows) if rows and reference else None
    text = (_table(rows) if rows else "There are no labels.") + ("" if dice is None else f"\nMean Dice {dice:.3f}.")
    console.finish(text, {"rows": rows, "mean_dice": dice, "unpaired": unpaired, "errors": errors}, ok=not errors)
