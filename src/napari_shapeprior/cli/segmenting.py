"""shapeprior segment"""

from pathlib import Path
from typing import Any

from ..annotation.measures import measure
from ..io.files import IMAGE_WRITERS, read, read_prior, write
from ..model.errors import InputError
from ..segmentation.api import iter_segment
from ..segmentation.result import Segmentation
from ..study.pairing import find_cases, listed, pair_by_name, read_case
from ..study.tasks import SegmentTask
from .batches import Batch
from .console import Console


def run_segment(
    console: Console,
    batch: Batch,
    prior_file: Path,
    mask_files: dict[str, Path | None],
    factors: dict[str, float | None],
) -> None:
    options: Any = {key: value for key, value in factors.items() if value is not None}
    masks = {key: path for key, path in mask_files.items() if path is not None}
    prior, ending = read_prior(prior_file), batch.ending
    if not prior.has_images and not masks:
        raise InputError(
            f"{prior_file} has example masks alone, which do not say where the structure is. Give --box or --start."
        )
    if (files := batch.single()) is None:
        study = batch.study("segment", *(files[0] for path in masks.values() for files in find_cases([path]).values()))
        cases = {name: study.sources(name) for name in study.added}
        task = SegmentTask(prior, options, {key: _by_case(console, path, cases) for key, path in masks.items()}, ending)
        study.note(prior=study.reference_to(prior_file), options=options, ending=ending)
        batch.run(console, study, task)
        return

    paths = {key: _by_case(console, path, batch.cases) for key, path in masks.items()}
    if absent := [key for key, found in paths.items() if not found]:
        raise InputError(f"{masks[absent[0]]} has no mask for {files[0].name}. Give it the same name as its image.")
    masks = {key: next(iter(found.values())) for key, found in paths.items()}
    console.check_output(batch.output, IMAGE_WRITERS, *files, *masks.values())
    options |= {key: read(path) for key, path in masks.items()}
    found: Segmentation = console.last(iter_segment(read_case(files, batch.frame), prior, **options))
    write(batch.output, found.labels)
    if found.problem:
        console.warn(f"Do not trust this: {found.problem}")
    result = {"output": batch.output, "confidence": found.confidence, "problem": found.problem}
    console.finish(
        f"Confidence {found.confidence:.2f}. Saved {batch.output}.", result | {"structures": measure(found.labels)}
    )


def _by_case(console: Console, path: Path, cases: dict[str, tuple[Path, ...]]) -> dict[str, Path]:
    """One file serves every case, and those in a folder pair by name."""
    masks = find_cases([path])
    if not path.is_dir():
        return dict.fromkeys(cases, path.absolute())
    pairs, names = pair_by_name(masks, cases), {files[0]: name for name, files in cases.items()}
    if pairs.lonely_labels and len(cases) > 1:
        console.warn(f"Left out, because they have no image: {listed(pairs.lonely_labels)}.")
    return {names[files[0]]: mask.absolute() for mask, files in pairs.paired.values()}
