"""The shapeprior command, on single files."""

import json
import os
import subprocess

import numpy as np
import pytest
from cohorts import COMMAND, GRID, case, shell, write_cases
from phantoms import inner_points, phantom, smooth_warp, turn
from typer.testing import CliRunner

import napari_shapeprior as sp
from napari_shapeprior.cli.main import app


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", ["learn", "segment", "register", "apply", "evaluate"])
def test_help_has_examples(command):
    assert f"  shapeprior {command} " in CliRunner().invoke(app, [command, "--help"]).output.split("Examples:")[1]


def imported(*arguments):
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"} | {
        "PYTHONPROFILEIMPORTTIME": "1"
    }
    run = subprocess.run([*COMMAND, *map(str, arguments)], env=environment, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in run.stderr.splitlines()}


def test_help_loads_no_solver_and_a_batch_no_qt(tmp_path, prior_file):
    assert not imported("--help") & {"numpy", "numba"}
    assert not imported("segment", write_cases(tmp_path / "in", [1]), "--prior", prior_file, "-o", "out") & {
        "napari",
        "qtpy",
    }


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("images/case{}.nii.gz", "labels/case{}.seg.nrrd"),
        ("both/case{}.nrrd", "both/case{}_seg.nrrd"),
        ("set/imagesTr/case{}_0000.nii.gz", "set/labelsTr/case{}.nii.gz"),
    ],
)
def test_learn_pairs_by_name_and_names_what_is_left(tmp_path, images, labels):
    images, labels = tmp_path / images, tmp_path / labels
    write_cases(images.parent, [1, 2, 3], images.name)
    write_cases(labels.parent, [1, 2], labels.name, 1)
    arguments = "learn", "--labels", labels.parent, "--images", images.parent, "-o"
    result, said = shell(*arguments, "p.shapeprior")
    assert len(result["examples"]) == len(sp.read_prior("p.shapeprior")) == 2
    assert images.name.format(3) in said
    write_cases(labels.parent, [7], labels.name, 1)
    assert labels.name.format(7) in shell(*arguments, "q.shapeprior", status=1)[0]["error"]


@pytest.mark.parametrize("layout", ["nnU-Net", "Decathlon"])
def test_channels_in_the_layouts_of_public_data_sets(tmp_path, layout):
    for seed, part in (1, "Tr"), (2, "Tr"), (3, "Ts"):
        image, labels = (volume.in_3d() for volume in case(seed))
        for kind in "images", "labels":
            (tmp_path / f"{kind}{part}").mkdir(exist_ok=True)
        channels = [image, sp.Volume(image.data**2, image.grid)]
        sp.write(f"labels{part}/c_{seed}.nii.gz", labels)
        (tmp_path / f"images{part}" / f"._c_{seed}.nii.gz").write_text("macOS")
        if layout == "Decathlon":
            sp.write(f"images{part}/c_{seed}.nii.gz", sp.Recording(channels))
        for number, channel in enumerate(channels if layout == "nnU-Net" else ()):
            sp.write(f"images{part}/c_{seed}_000{number}.nii.gz", channel)
    (tmp_path / "dataset.json").write_text(json.dumps({"tensorImageSize": "4D"} if layout == "Decathlon" else {}))
    shell("learn", "--labels", tmp_path, "-o", "p.shapeprior")
    assert len(sp.read_prior("p.shapeprior").shapes.pictures[0].values) == 2
    shell("segment", "imagesTs", "--prior", "p.shapeprior", "-o", "out")
    assert shell("evaluate", "out", "labelsTs")[0]["mean_dice"] > 0.9


def test_segment_gives_the_librarys_result(prior_file):
    image, truth = case(1)
    sp.write("a.nrrd", image)
    sp.write("truth.mha", truth)
    result, _ = shell("segment", "a.nrrd", "--prior", prior_file, "-o", "a.seg.nrrd", "--smoothness", 2)
    expected = sp.segment(image, sp.read_prior(prior_file), smoothness=2)
    np.testing.assert_array_equal(sp.read("a.seg.nrrd").data, expected.labels.data)
    assert result["confidence"] == expected.confidence
    (row,) = shell("evaluate", "a.seg.nrrd", "truth.mha", "-o", "scores.csv")[0]["rows"]
    assert (row["name"], row["dice"]) == ("=<b>bean</b>", sp.dice(expected.labels, truth)[1])


def test_masks_alone_take_a_box_for_each_case(tmp_path):
    shell("learn", "--labels", write_cases(tmp_path / "labels", [1, 2, 3], side=1), "-o", "p.shapeprior")
    arguments = "segment", write_cases(tmp_path / "in", [2, 3, 4]), "--prior", "p.shapeprior", "-o", "out"
    assert "--box" in shell(*arguments, status=1)[1]
    result, said = shell(*arguments, "--box", "labels", status=1)
    assert [one["state"] for one in result["cases"]] == ["proposed", "proposed", "failed"]
    assert "case1.nii.gz" in said


def test_inputs_are_never_replaced_and_other_files_only_when_asked(tmp_path, prior_file):
    sp.write("a.nrrd", case(1)[0])
    (tmp_path / "link.nrrd").symlink_to("a.nrrd")
    (tmp_path / "b.nrrd").write_text("mine")
    arguments = "segment", "a.nrrd", "--prior", prior_file, "-o"
    assert "is an input" in shell(*arguments, "link.nrrd", "--overwrite", status=1)[1]
    assert "--overwrite" in shell(*arguments, "b.nrrd", status=1)[1]
    assert (tmp_path / "b.nrrd").read_text() == "mine"
    shell(*arguments, "b.nrrd", "--overwrite")
    assert sp.read("b.nrrd").data.any()


@pytest.mark.parametrize(("saved", "model"), [("t.nrrd", "deformable"), ("t.h5", "deformable"), ("t.mat", "affine")])
def test_register_and_apply_later(saved, model):
    fixed, truth = sp.Volume(phantom(GRID.shape), GRID), smooth_warp(GRID, 2, turn(GRID, 8, 1.0))
    moving, points = truth.inverse().apply(fixed), inner_points(GRID, 5)
    labels = sp.Volume(np.digitize(moving.data, [0.05, 0.5]).astype("u1") ** 3, GRID)
    for name, item in {"f.nrrd": fixed, "m.nrrd": moving, "l.nrrd": labels, "f.csv": points}.items():
        sp.write(name, item)
    sp.write("m.mrk.json", moved := truth.inverse().apply_points(points))
    shell(
        "register",
        "f.nrrd",
        "m.nrrd",
        "-o",
        "w.nrrd",
        "--transform",
        saved,
        "--model",
        model,
        "--landmarks",
        "f.csv",
        "m.mrk.json",
    )
    expected = sp.register(fixed, moving, model=model, landmarks=(points, moved))
    np.testing.assert_allclose(sp.read("w.nrrd").data, expected.warped.data, atol=1e-4)

    like = ["--like", "f.nrrd"] * (saved == "t.mat")
    if like:
        assert "--like" in shell("apply", saved, "m.nrrd", "-o", "again.nrrd", status=1)[1]
    subprocess.run([*COMMAND, "apply", saved, "m.nrrd", "-o", "again.nrrd", *like], check=True)
    np.testing.assert_allclose(sp.read("again.nrrd").data, expected.warped.data, atol=1e-3)
    assert shell("apply", saved, "l.nrrd", "-o", "carried.nrrd", *like)[0]["kind"] == "labels"
    np.testing.assert_array_equal(sp.read("carried.nrrd").data, expected.transform.apply_labels(labels).data)
    shell("apply", saved, "f.csv", "-o", "back.csv", "--inverse")
    np.testing.assert_allclose(sp.read_points("back.csv"), expected.transform.inverse().apply_points(points), atol=0.01)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("segment cut.nii.gz --prior P -o o.nrrd", "cannot be read"),
        ("segment volume.nrrd --prior P -o o.nrrd", "examples are 2D"),
        ("segment blank.nrrd --prior P -o o.nrrd", "blank"),
        ("segment a.nrrd --prior P -o o.nrrd --box blank.nrrd", "empty"),
        ("segment a.nrrd --prior P -o o.nrrd --box far.nrrd", "outside"),
        ("segment a.nrrd --prior a.nrrd -o o.nrrd", "as a prior"),
        ("segment a.nrrd --prior P -o o.nfti", "neither a folder"),
        ("segment a.nrrd --prior P -o nowhere/o.nrrd", "does not exist"),
        ("segment a.nrrd blank.nrrd --prior P -o o.nrrd", "needs a folder"),
        ("segment a.nrrd --prior P -o o.png", "PNG holds"),
        ("segment a.nrrd --prior P -o o.nrrd --smoothness -1", "smoothness"),
        ("register a.nrrd volume.nrrd -o o.nrrd", "2D and the other 3D"),
        ("register a.nrrd a.nrrd -o o.nrrd --transform o.nrrd", "its own name"),
        ("register a.nrrd a.nrrd -o o.nrrd --transform t.mat", "linear"),
        ("apply a.nrrd a.nrrd -o o.nrrd", "not a displacement field"),
        ("learn --labels blank.nrrd -o o.shapeprior", "empty"),
        ("evaluate a.nrrd", "whole numbers"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(tmp_path, prior_file, line, message):
    sp.write("a.nrrd", case(1)[0])
    sp.write("cut.nii.gz", case(1)[0])
    os.truncate("cut.nii.gz", 2000)
    sp.write("volume.nrrd", phantom((9, 9, 9)))
    sp.write("blank.nrrd", sp.Volume(np.zeros(GRID.shape, "u1"), GRID))
    sp.write("far.nrrd", sp.Volume.from_array(np.ones((5, 5), "u1"), origin=900))
    before = set(tmp_path.iterdir())
    _, said = shell(*(prior_file if word == "P" else word for word in line.split()), status=1)
    assert message in said
    assert len(said.splitlines()) == 1
    assert set(tmp_path.iterdir()) == before
