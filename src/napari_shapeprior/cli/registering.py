"""shapeprior register"""

from pathlib import Path
from typing import Any

from ..io.files import IMAGE_WRITERS, TRANSFORM_WRITERS, ending_of, read, read_points, read_transform, write
from ..model.errors import InputError
from ..registration.api import iter_register
from ..registration.result import Registration
from ..study.pairing import read_case
from ..study.tasks import RegisterTask, summary
from .batches import Batch
from .console import Console


def run_register(
    console: Console,
    batch: Batch,
    fixed_file: Path,
    transform: Path | None,
    files: dict[str, Path | None],
    landmarks: tuple[Path, Path] | None,
    options: Any,
) -> None:
    given = {key: path for key, path in files.items() if path is not None}
    inputs, single = [fixed_file, *given.values(), *(landmarks or ())], batch.single()
    if single is None:
        if landmarks or given.keys() - {"fixed_mask"}:
            raise InputError("A moving mask, landmarks and a start belong to one pair. Name a file as the output.")
        if transform is not None and ending_of(transform, TRANSFORM_WRITERS):
            raise InputError(f"{transform} is one file, but a batch has many transforms. Name a folder.")
    else:
        console.check_output(batch.output, IMAGE_WRITERS, *inputs, *single)
    if single is not None and transform is not None:
        console.check_output(transform, TRANSFORM_WRITERS, *inputs, *single)
        if transform.resolve() == batch.output.resolve():
            raise InputError(f"{transform} is named for both the image and the transform. Give each its own name.")
        if options["model"] == "deformable" and transform.suffix.lower() in (".tfm", ".txt", ".mat"):
            raise InputError(f"{transform.name} can hold only a linear transform. Use .h5 or .nrrd, or --model affine.")
    fixed = read(fixed_file, frame=batch.frame)
    options |= {key: (read_transform if key == "initial" else read)(path) for key, path in given.items()}

    if single is None:
        ending, study = batch.ending, batch.study("register", *inputs)
        if transform is not None:
            transform.mkdir(parents=True, exist_ok=True)
        folder = None if transform is None else study.reference_to(transform)[0]
        kind = ".nrrd" if options["model"] == "deformable" else ".tfm"
        task = RegisterTask(fixed, options, [path.absolute() for path in inputs], ending, folder, kind)
        batch.run(console, study, task, strict=True)
        return

    moving = read_case(single, batch.frame)
    if landmarks:
        options["landmarks"] = read_points(landmarks[0], like=fixed), read_points(landmarks[1], like=moving)
    aligned: Registration = console.last(iter_register(fixed, moving, **options))
    write(batch.output, aligned.warped)
    if transform is not None:
        write(transform, aligned.transform)
    result = {"output": batch.output, "transform": transform, "problem": aligned.problem} | summary(aligned)
    console.finish(f"{aligned.verdict} Saved {batch.output}.", result, ok=not aligned.failed)
