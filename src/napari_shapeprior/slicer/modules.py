"""The three modules. Each takes the options in its XML file, in the extension folder ShapePrior."""

import argparse
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..io.files import PRIOR_ENDING, check_ending, read, read_prior, write
from ..io.safety import check_output, replacing
from ..io.segments import write_segmentation
from ..model.errors import InputError, plain_message
from ..model.progress import follow_to_end
from ..model.recording import Recording
from ..registration.api import iter_register
from ..segmentation.api import iter_segment
from ..segmentation.prior import iter_tuned, untuned_prior
from ..study.pairing import listed, read_examples

_LEARN = "labelsFolder", "imagesFolder", "exampleLabels", "exampleImage", "existingPrior"
_SEGMENT = "box", "shapeWeight", "smoothness"
_REGISTER = "warped", "transform", "model", "smoothness", "fixedMask", "movingMask"
_POINTS = "--fixedPoints", "--movingPoints"


def _last(steps: Iterable[Any]) -> Any:
    return follow_to_end(
        steps, lambda progress: print(f"<filter-progress>{progress:.3f}</filter-progress>", flush=True)
    )


def _run(job: Callable[[argparse.Namespace], str], positional: Iterable[str], flags: Iterable[str]) -> None:
    parser = argparse.ArgumentParser()
    for name in *positional, *(f"--{flag}" for flag in (*flags, "returnparameterfile")):
        parser.add_argument(name)
    parser.add_argument("--overwrite", action="store_true")
    for flag in _POINTS:
        parser.add_argument(flag, action="append", type=lambda text: [float(value) for value in text.split(",")[::-1]])
    # argparse would take a point that begins with a minus sign for an option.
    words = iter(sys.argv[1:])
    arguments = parser.parse_args([f"{word}={next(words)}" if word in _POINTS else word for word in words])
    try:
        summary = job(arguments)
    except Exception as error:
        sys.exit(plain_message(error))
    if arguments.returnparameterfile:
        Path(arguments.returnparameterfile).write_text(f"summary = {' '.join(summary.split())}\n", "utf-8")


def _learn(given: argparse.Namespace) -> str:
    output, note = Path(given.prior), ""
    check_ending(output, [PRIOR_ENDING], "a prior")
    check_output(output, [], given.overwrite, "tick Replace")
    labels, images = (
        given.exampleLabels or given.labelsFolder,
        given.exampleImage if given.exampleLabels else given.imagesFolder,
    )
    if not labels:
        raise InputError("There are no examples. Choose labels from the scene, or a folder of label images.")
    names, drawn, scans, unused = read_examples(Path(labels), Path(images) if images else None)
    if unused:
        note = f" Left out, because they have no labels: {listed(unused)}."
    add = read_prior(given.existingPrior).with_examples if given.existingPrior else untuned_prior
    prior = _last(iter_tuned(add(drawn, images=scans, names=names)))
    write(output, prior)
    return prior.summary + note


def _segment(given: argparse.Namespace) -> str:
    options: dict[str, Any] = {
        "shape_weight": float(given.shapeWeight or 1),
        "smoothness": float(given.smoothness or 1),
    }
    found = _last(
        iter_segment(read(given.image), read_prior(given.prior), box=given.box and read(given.box), **options)
    )
    # A label map reads this as plain NRRD, and a segmentation finds its names in it.
    with replacing(Path(given.labels)) as draft:
        write_segmentation(draft, Recording([found.labels]))
    return f"Do not trust this: {found.problem}" if found.problem else f"Confidence {found.confidence:.2f}."


def _register(given: argparse.Namespace) -> str:
    if not (given.warped or given.transform):
        raise InputError("There is nowhere to put the result. Choose an output volume or transform.")
    if bool(given.fixedPoints) != bool(given.movingPoints):
        raise InputError("Only one image has landmarks. Choose them on both, or on neither.")
    options: dict[str, Any] = {
        "model": given.model or "deformable",
        "smoothness": float(given.smoothness or 0) or None,
        "fixed_mask": given.fixedMask and read(given.fixedMask),
        "moving_mask": given.movingMask and read(given.movingMask),
        "landmarks": given.fixedPoints and (given.fixedPoints, given.movingPoints),
    }
    aligned = _last(iter_register(read(given.fixed), read(given.moving), **options))
    for output, item in (given.warped, aligned.warped), (given.transform, aligned.transform):
        if output:
            write(output, item)
    return aligned.verdict


def learn() -> None:
    _run(_learn, ["prior"], _LEARN)


def segment() -> None:
    _run(_segment, ["image", "prior", "labels"], _SEGMENT)


def register() -> None:
    _run(_register, ["fixed", "moving"], _REGISTER)
