"""The package as a whole: imports, threads, the manifest, the command and the docs."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cohorts import shell, write_cases
from npe2 import PluginManifest
from phantoms import phantom
from typer.testing import CliRunner

import napari_shapeprior as sp
from napari_shapeprior.cli.main import app

ROOT = Path(__file__).parents[1]
BOTH_JOBS = """
import hashlib, sys
import napari_shapeprior as sp
from napari_shapeprior.samples import occluded_structure
a, b = (occluded_structure(3, seed=seed) for seed in (0, 1))
found = sp.segment(a.image, sp.learn(a.examples), box=a.box)
field = sp.register(a.image, b.image).transform.displacement()
print(hashlib.sha256(found.level_set.data.tobytes() + field.data.tobytes()).hexdigest())
[getattr(sp, name) for name in sp.__all__]
assert not {"napari", "qtpy", "PyQt6", "PySide6", "magicgui"} & set(sys.modules)
"""


def test_results_do_not_depend_on_the_threads_and_need_no_qt():
    def digest(threads):
        environment = os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        return subprocess.check_output([sys.executable, "-c", BOTH_JOBS], env=environment)

    assert digest(1) == digest(2) == digest(5)


def test_runs_at_the_same_time_do_not_disturb_each_other():
    def warped(_):
        return sp.register(phantom((48, 64, 64)), phantom((48, 64, 64), 1)).warped.data

    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(warped, range(3)):
            np.testing.assert_array_equal(result, warped(None))


def test_the_manifest():
    manifest = PluginManifest.from_distribution("napari-shapeprior")
    manifest.validate_imports()
    assert set(manifest.contributions.menus) == {"napari/layers/segment", "napari/layers/register"}


def test_the_demo_without_a_viewer_keeps_earlier_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shapeprior-demo.png").write_text("mine")
    result = CliRunner().invoke(app, ["demo", "--no-viewer"])
    assert result.exit_code == 0
    guided, plain = map(float, re.search(r"Dice (\S+) with the shape prior, (\S+) without", result.output).groups())
    assert guided > 0.95 > 0.88 > plain
    assert "Registration: Aligned." in result.output
    assert Path("shapeprior-demo.png").read_text() == "mine"
    assert Path("shapeprior-demo-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_command_fails_without_a_traceback(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--picture", str(tmp_path / "nowhere" / "a.png")])
    assert result.exit_code == 1
    assert "cannot be written" in result.output


PAGES = [page for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")) if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})


def test_the_commands_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, seeds, side in ("images", [3, 4], 0), ("labels", [3, 4], 1), ("scans", [1, 2], 0), ("truth", [1, 2], 1):
        write_cases(tmp_path / folder, seeds, side=side)
    for line in re.search(r"```sh\n(.*?)```", (ROOT / "docs/command.md").read_text("utf-8"), re.DOTALL)[1].splitlines():
        shell(*shlex.split(line)[1:])
    assert sp.dice(sp.read("carried.nii.gz"), sp.read("truth/case1.nii.gz"))[1] > 0.85


def test_the_docs_name_the_whole_api_and_their_links_lead_somewhere():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in sp.__all__ if not re.search(rf"`{name}[`(]", reference)] == []
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower().replace(",", ""), re.MULTILINE)
                assert heading.replace("-", " ") in titles, (page, heading)
