"""The commands and their options. Each imports what it needs only when it runs, so that --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .console import Console

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else, on standard output.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that exist. Inputs and accepted or edited results never are.")
]
Frame = Annotated[int | None, typer.Option(help="The frame to take from images that have several, from 0.")]
Ending = Annotated[str | None, typer.Option("--format", help="The ending of the files in a folder, such as .nii.gz.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the batch on this dask scheduler.")]


class Model(StrEnum):
    RIGID = "rigid"
    AFFINE = "affine"
    DEFORMABLE = "deformable"


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  shapeprior {line}" for line in lines)


@app.callback()
def main() -> None:
    """Segment from a few examples, and register images non-rigidly."""


@app.command(epilog=_examples("demo", "demo --no-viewer"))
def demo(
    viewer: Annotated[bool, typer.Option(help="Open napari, if it is installed and there is a display.")] = True,
    picture: Annotated[
        Path | None, typer.Option(help="Where to save the picture without a viewer. By default, a new file here.")
    ] = None,
) -> None:
    """Try both jobs on generated sample data."""
    with Console():
        from .demo import run_demo

        run_demo(viewer, picture)


@app.command(
    epilog=_examples(
        "learn --labels labels --images images -o liver.shapeprior",
        "learn --labels Task04_Hippocampus -o hippo.shapeprior",
    )
)
def learn(
    labels: Annotated[Path, typer.Option(help="A folder of label images, or a Decathlon or nnU-Net data set.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The prior to write, ending in .shapeprior.")],
    images: Annotated[
        Path | None, typer.Option(help="Their images, paired by name. With them, no box is needed.")
    ] = None,
    instances: Annotated[bool, typer.Option("--instances", help="Take each id as one example of one shape.")] = False,
    frame: Frame = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn a shape prior from examples."""
    with Console(as_json, overwrite) as console:
        from .learning import run_learn

        run_learn(console, labels, images, output, instances, frame)


@app.command(
    epilog=_examples(
        "segment scan.nii.gz --prior liver.shapeprior -o scan.seg.nrrd",
        "segment scans --prior liver.shapeprior -o results",
    )
)
def segment(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE_OR_DIR...", help="Images, or folders of them.")],
    prior: Annotated[Path, typer.Option(help="A prior from `learn`.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file for one image, or a folder for a batch.")],
    box: Annotated[Path | None, typer.Option(help="A mask around the structures, or a folder of them.")] = None,
    start: Annotated[Path | None, typer.Option(help="A rough mask of the structures, or a folder of them.")] = None,
    shape_weight: Annotated[float | None, typer.Option(help="How firmly to keep to the examples. [default: 1]")] = None,
    sparsity: Annotated[
        float | None, typer.Option(help="The larger, the fewer examples are mixed. [default: 0.2]")
    ] = None,
    smoothness: Annotated[float | None, typer.Option(help="The cost of the contour's length. [default: 1]")] = None,
    frame: Frame = None,
    ending: Ending = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Outline the structures of a prior in images.

    A batch also writes results.csv and report.html. Run it again to resume it.
    """
    with Console(as_json, overwrite) as console:
        from .batches import Batch
        from .segmenting import run_segment

        factors = {"shape_weight": shape_weight, "sparsity": sparsity, "smoothness": smoothness}
        run_segment(
            console, Batch(images, output, frame, ending, scheduler), prior, {"box": box, "start": start}, factors
        )


@app.command(
    epilog=_examples(
        "register fixed.nii.gz moving.nii.gz -o warped.nii.gz --transform field.nrrd",
        "register atlas.nii.gz scans -o results --transform results",
    )
)
def register(
    fixed: Annotated[Path, typer.Argument(metavar="FIXED", help="The image that stays still.")],
    moving: Annotated[list[Path], typer.Argument(metavar="MOVING...", help="Images, or folders of them.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file for one image, or a folder for a batch.")],
    transform: Annotated[
        Path | None, typer.Option(help="Also write the transform: to a file, or a batch's to a folder.")
    ] = None,
    model: Annotated[Model, typer.Option(help="How freely the image may move.")] = Model.DEFORMABLE,
    smoothness: Annotated[
        float | None, typer.Option(help="1 follows fine differences and 30 broad ones. By default both are tried.")
    ] = None,
    fixed_mask: Annotated[Path | None, typer.Option(help="Only these voxels of the fixed image count.")] = None,
    moving_mask: Annotated[Path | None, typer.Option(help="Only these voxels of the moving image count.")] = None,
    landmarks: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="FIXED MOVING", help="Paired points, as .csv or .mrk.json.")
    ] = None,
    initial: Annotated[Path | None, typer.Option(help="A transform to start from.")] = None,
    frame: Frame = None,
    ending: Ending = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Align images to a fixed one. The exit status is 1 if an alignment fails."""
    with Console(as_json, overwrite) as console:
        from .batches import Batch
        from .registering import run_register

        files = {"fixed_mask": fixed_mask, "moving_mask": moving_mask, "initial": initial}
        batch, options = (
            Batch(moving, output, frame, ending, scheduler),
            {"model": model.value, "smoothness": smoothness},
        )
        run_register(console, batch, fixed, transform, files, landmarks, options)


@app.command(
    epilog=_examples(
        "apply field.nrrd labels.nii.gz -o carried.nii.gz",
        "apply affine.mat moving.nii.gz --like fixed.nii.gz -o warped.nii.gz",
    )
)
def apply(
    transform: Annotated[Path, typer.Argument(metavar="TRANSFORM", help="A displacement field, .tfm, .mat or .h5.")],
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="An image, labels or landmarks of the moving space.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    like: Annotated[
        Path | None, typer.Option(help="An image whose grid the result gets. By default, the transform's.")
    ] = None,
    inverse: Annotated[bool, typer.Option("--inverse", help="Carry from the fixed space to the moving one.")] = False,
    labels: Annotated[
        bool | None,
        typer.Option(
            "--labels/--image", help="Never blend values, or do. By default, whole numbers in flat patches are labels."
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Carry an image, labels or landmarks through a saved transform."""
    with Console(as_json, overwrite) as console:
        from .applying import run_apply

        run_apply(console, transform, source, output, like, inverse, labels)


@app.command(epilog=_examples("evaluate results reference -o scores.csv", "evaluate scan.seg.nrrd"))
def evaluate(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A label image, or a folder of them.")],
    reference: Annotated[
        Path | None, typer.Argument(metavar="[REFERENCE]", help="The right answers, paired by name.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the table to this .csv file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Measure labels, and score them against a reference."""
    with Console(as_json, overwrite) as console:
        from .evaluating import run_evaluate

        run_evaluate(console, labels, reference, output)
