"""The commands and their options. Each imports what it needs only when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

from ..model.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Segment from a few examples, and register images non-rigidly."""


@app.command()
def demo(
    viewer: Annotated[bool, typer.Option(help="Open napari, if it is installed and there is a display.")] = True,
    picture: Annotated[
        Path | None, typer.Option(help="Where to save the picture without a viewer. By default, a new file here.")
    ] = None,
) -> None:
    """Try both jobs on generated sample data."""
    from .demo import run_demo

    try:
        run_demo(viewer, picture)
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
