"""shapeprior apply"""

from dataclasses import replace
from pathlib import Path

from ..io.files import IMAGE_WRITERS, POINT_READERS, ending_of, read_points, read_recording, read_transform, write
from ..model.errors import InputError
from ..model.regions import looks_like_labels
from .console import Console


def run_apply(
    console: Console, saved: Path, source: Path, output: Path, like: Path | None, inverse: bool, labels: bool | None
) -> None:
    is_points = ending_of(source, POINT_READERS) is not None
    console.check_output(output, POINT_READERS if is_points else IMAGE_WRITERS, saved, source, like)
    transform = read_transform(saved).inverse() if inverse else read_transform(saved)
    if is_points:
        kind, points = "points", transform.apply_points(read_points(source, like=transform.moving))
        if ending_of(output, POINT_READERS) == ".mrk.json":
            points *= transform.fixed.millimetres
        write(output, points)
    else:
        onto = transform.fixed if like is None else read_recording(like).grid
        if onto.size == 1:
            raise InputError(
                f"{saved} does not record the grid that the result belongs on. Name its image with --like."
            )
        recording = read_recording(source)
        kind = "labels" if (looks_like_labels(recording.first) if labels is None else labels) else "image"
        carry = transform.apply_labels if kind == "labels" else transform.apply
        write(output, replace(recording, frames=[carry(frame, onto=onto) for frame in recording.frames]))
    console.finish(f"Carried as {kind}. Saved {output}.", {"output": output, "kind": kind})
