"""Folders of small cases, and the command."""

import json
import sys

from typer.testing import CliRunner

import napari_shapeprior as sp
from napari_shapeprior.cli.main import app
from napari_shapeprior.samples import occluded_structure

COMMAND = [sys.executable, "-c", "from napari_shapeprior.cli.main import app; app()"]
GRID = sp.Grid((80, 100), [[0, 0.5, 3], [-0.5, 0, 40], [0, 0, 1]], "mm")


def case(seed):
    sample = occluded_structure(seed=seed)
    names = {1: sp.Segment("=<b>bean</b>", (1.0, 0.5, 0.0))}
    return sp.Volume(sample.image[::2, ::2], GRID), sp.Volume(sample.truth[::2, ::2], GRID, names)


def write_cases(folder, seeds, name="case{}.nii.gz", side=0):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        sp.write(folder / name.format(seed), case(seed)[side])
    return folder


def shell(*arguments, status=0):
    """The command's JSON, and what it said on standard error."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    return json.loads(result.stdout), result.stderr
