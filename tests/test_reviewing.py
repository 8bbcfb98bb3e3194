"""The Study widget, and files through napari's own Open and Save."""

import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import trimesh
from cohorts import GRID, case, shell
from hands import PLUGIN, RIGHT, Hands, names, wait_until
from npe2 import PluginManifest
from phantoms import ellipse, noisy, oblique_grid, overlap
from test_formats import write_dicom

import napari_shapeprior as sp
from napari_shapeprior.plugin.shelf import shelf

UPRIGHT = sp.Grid.regular(GRID.shape, 2, unit="mm")


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in").mkdir()
    for seed in 1, 2, 3, 4:
        sp.write(tmp_path / "in" / f"case{seed}.nii.gz", sp.Volume(case(seed)[0].data, UPRIGHT))
    return tmp_path / "in"


def open_study(viewer, **folders):
    hands = Hands(viewer, "Study")
    for name, folder in folders.items():
        getattr(hands.widget, name).value = folder
    hands.press(hands.widget.open_button)
    return hands


def test_label_one_and_the_rest_follow_even_after_a_crash(viewer, images):
    hands = open_study(viewer, images=images)
    assert names(viewer) == ["case1", "case1 labels"]
    viewer.layers[-1].data_setitem(np.nonzero(case(1)[1].data), 1)
    hands.key("K")
    study = sp.Study(images / "labels")
    assert study.labels("case1").grid.matches(UPRIGHT)
    np.testing.assert_array_equal(study.labels("case1").data, case(1)[1].data)
    assert overlap(viewer.layers["case2 labels"].data, case(2)[1].data) > 0.88
    wait_until(lambda: not hands.widget.ahead.running)
    assert [study.state(name) for name in study.names] == ["accepted", "proposed", "proposed", "missing"]

    inside = np.argwhere(viewer.layers["case2 labels"].data)[300]
    hands.click(2 * inside, button=RIGHT)
    hands.key("K")
    assert study.labels("case2").data[tuple(inside)] == 0
    wait_until(lambda: not hands.widget.ahead.running)

    # Nothing that this widget holds in memory reaches the next one.
    hands.widget.desk = None
    viewer.window.remove_dock_widget(hands.widget)
    viewer.layers.clear()
    shelf.put(None)
    hands = open_study(viewer, images=images)
    assert (hands.widget.case.name, len(hands.widget.desk.prior)) == ("case3", 2)
    hands.key("K")
    hands.key("K")
    assert "Every case is accepted" in hands.widget.status.text()
    assert overlap(study.labels("case4"), case(4)[1].data) > 0.88


def test_a_batch_is_reviewed_least_confident_first(viewer, images, prior_file, tmp_path):
    sp.write(images / "<b>noise.nrrd", sp.Volume(np.random.default_rng(0).random(GRID.shape), UPRIGHT))
    (images / "broken.nrrd").write_text("?")
    shell("segment", images, "--prior", prior_file, "-o", tmp_path / "out", status=1)
    study = sp.Study(tmp_path / "out")
    hands = open_study(viewer, results=study.folder)
    hands.widget.order.value = "least confident first"
    listed = [hands.widget.table.topLevelItem(row).text(0) for row in range(6)]
    assert listed == study.least_confident_first()
    assert listed[:2] == ["broken", "<b>noise"]
    hands.press(hands.widget.previous_button)
    assert "cannot be read" in hands.widget.status.text()
    hands.press(hands.widget.next_button)
    hands.press(hands.widget.next_button)
    np.testing.assert_array_equal(viewer.layers[-1].data, study.labels(listed[2]).data)

    viewer.layers[-1].paint((3, 3), 5)
    hands.press(hands.widget.next_button)
    viewer.layers[-1].paint((3, 3), 6)
    hands.key("G")
    viewer.layers[-1].paint((3, 3), 7)
    last = hands.widget.case.name
    viewer.layers.clear()
    assert [study.labels(name).data[3, 3] for name in (*listed[2:4], last)] == [5, 6, 7]
    assert {study.state(name) for name in (*listed[2:4], last)} == {"edited"}


QUITTING = """
import sys, napari
from hands import Hands, pause
from napari_shapeprior.plugin.shelf import shelf
import napari_shapeprior as sp
viewer = napari.Viewer()
annotate = Hands(viewer, "Annotate")
hands = Hands(viewer, "Study")
hands.widget.images.value = sys.argv[1]
hands.press(hands.widget.open_button)
shelf.put(sp.read_prior(sys.argv[2]))
hands.key("G", wait=False)
viewer.layers[-1].paint((3, 3), 5)
viewer.window._qt_window.close()
pause(200)
shelf.put(None)
"""


@pytest.mark.usefixtures("viewer")
def test_quitting_in_mid_run_keeps_edits(images, prior_file):
    done = subprocess.run(
        [sys.executable, "-c", QUITTING, images, prior_file], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert sp.Study(images / "labels").labels("case1").data[3, 3] == 5


def test_run_all_gives_the_commands_results(viewer, images, prior_file, tmp_path):
    shelf.put(sp.read_prior(prior_file))
    open_study(viewer, images=images, results=tmp_path / "ours").key("G")
    shell("segment", images, "--prior", prior_file, "-o", tmp_path / "theirs")
    assert (tmp_path / "ours" / "results.csv").read_bytes() == (tmp_path / "theirs" / "results.csv").read_bytes()
    assert not any(
        one["computed"] for one in shell("segment", images, "--prior", prior_file, "-o", tmp_path / "ours")[0]["cases"]
    )


@pytest.mark.filterwarnings("ignore:Non-orthogonal", "ignore:Inconsistent units")
@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_a_scan_opened_annotated_and_saved_keeps_its_geometry(viewer, tmp_path, frames, ending):
    grid = oblique_grid((12, 20, 24), (3, 0.8, 0.5), degrees=4)
    sp.write(tmp_path / "scan.nii.gz", sp.Recording([sp.Volume(noisy(ellipse(grid.shape, (4, 6, 8))), grid)] * frames))
    viewer.open(tmp_path / "scan.nii.gz", plugin=PLUGIN)
    viewer._new_labels()
    viewer.layers[-1].data[..., 5, 6, 7] = 3
    for layer, name in zip(viewer.layers, ("image", "labels"), strict=True):
        layer.save(str(tmp_path / f"{name}{ending}"))
        saved = sp.read(tmp_path / f"{name}{ending}", frame=frames - 1)
        np.testing.assert_array_equal(saved.data, layer.data[-1] if frames > 1 else layer.data)
        assert saved.grid.matches(grid)
    if ending == ".nii.gz":
        np.testing.assert_allclose(
            *(nibabel.load(tmp_path / f"{n}.nii.gz").affine for n in ("scan", "labels")), atol=1e-5
        )


def test_other_kinds_of_file_through_the_viewer(viewer, tmp_path):
    masks = np.stack([ellipse((9, 12, 14), (3, 4, 4), (4, 6, x)) for x in (5, 8)], -1).astype("u1")
    grid, segments = sp.Grid.regular((9, 12, 14), (-2, 1, 1), unit="mm"), [{1: sp.Segment(n, (1, 0, 0))} for n in "ab"]
    sp.write(tmp_path / "two.seg.nrrd", sp.Volume(masks, grid, segments[0], (segments[1],)))
    sp.write(tmp_path / "lazy.ome.zarr", sp.Volume.from_array(noisy(masks[..., 0]), spacing=2, unit="mm"))
    sp.write(tmp_path / "points.mrk.json", [[1, 2, 3]])
    write_dicom(tmp_path / "series", np.arange(120, dtype="i2").reshape(4, 5, 6), [(0, 0, n) for n in range(4)])
    for name in "two.seg.nrrd", "lazy.ome.zarr", "points.mrk.json", "series":
        viewer.open(tmp_path / name, plugin=PLUGIN)
    assert names(viewer) == ["two 1", "two 2", "lazy", "points", "series"]
    viewer.layers["two 2"].save(str(tmp_path / "b.seg.nrrd"))
    assert sp.read(tmp_path / "b.seg.nrrd").segments == segments[1]
    viewer.layers["points"].save(str(tmp_path / "again.mrk.json"))
    assert sp.read_points(tmp_path / "again.mrk.json").tolist() == [[1, 2, 3]]
    hands = Hands(viewer, "Measure")
    hands.press(hands.widget.surface_button)
    viewer.layers[-1].save(str(tmp_path / "b.stl"))
    assert trimesh.load(tmp_path / "b.stl").volume == pytest.approx(2 * masks[..., 1].sum(), rel=0.1)


def test_napari_keeps_its_own_formats(viewer, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    for name in "a.png", "a.tif", "a":
        assert {reader.plugin_name for reader in npe2pm.iter_compatible_readers([name])} <= {"napari"}
        assert npe2pm.get_writer(name, ["image"])[0].plugin_name == "napari"
