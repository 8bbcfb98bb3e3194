"""The 3D Slicer modules, called as Slicer calls them, with Slicer's own libraries on the other side."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import slicerio
from ctk_cli import CLIModule
from phantoms import ellipse, inner_points, noisy, oblique_grid, phantom, smooth_warp, turn

import napari_shapeprior as sp

EXTENSION = Path(__file__).parents[1] / "slicer" / "ShapePrior"
GRID = oblique_grid((20, 30, 40), (2, 1.2, 1))
NAMES = {1: sp.Segment("left", (1.0, 0.0, 0.0)), 5: sp.Segment("right side", (0.0, 0.5, 1.0))}
needs_slicer = pytest.mark.skipif(not find_spec("slicer_core"), reason="needs slicer-core")


def run_module(name, folder, **values):
    """Flags with defaults, then arguments by index; no flag for what is empty, and one for each point."""
    script = EXTENSION / f"ShapePrior{name}" / f"ShapePrior{name}.py"
    with script.with_suffix(".xml").open() as description:
        indexed, flagged, (summary,) = CLIModule(stream=description).classifyParameters()
    assert values.keys() <= {parameter.name for parameter in (*indexed, *flagged)}
    line = [sys.executable, script, "--returnparameterfile", folder / "returned.params"]
    for parameter in flagged:
        value = values.get(parameter.name, parameter.default)
        if parameter.typ == "point":
            for point in [] if value is None else value:
                line += [parameter.longflag, ",".join(map(str, point[::-1]))]
        elif parameter.typ == "boolean":
            line += [parameter.longflag] * value
        elif value is not None:
            line += [parameter.longflag, value]
    done = subprocess.run([*map(str, line), *(values[p.name] for p in indexed)], capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    assert re.findall(r"<filter-progress>(.*)</filter-progress>", done.stdout)[-1] == "1.000"
    return (folder / "returned.params").read_text("utf-8").removeprefix(f"{summary.name} = ")


def in_slicer(code):
    """In its own process, because it has its own ITK."""
    start = "import json, slicer, vtk\nscene = slicer.vtkMRMLScene()\n"
    start += "def load(kind, storage, path):\n"
    start += "    node, reader = (scene.AddNode(getattr(slicer, f'vtkMRML{name}Node')()) for name in (kind, storage))\n"
    start += "    reader.SetFileName(path)\n    assert reader.ReadData(node)\n    return node\n"
    return json.loads(
        subprocess.check_output([sys.executable, "-c", f"{start}{code}\nprint(json.dumps(result))"]).splitlines()[-1]
    )


def segments_in_slicer(path):
    """Each segment's name, colour, voxels and centre (LPS, in array order)."""
    return in_slicer(f"""
import numpy as np
from vtk.util.numpy_support import vtk_to_numpy
node, result = load('Segmentation', 'SegmentationStorage', {str(path)!r}), []
for number in range(node.GetSegmentation().GetNumberOfSegments()):
    segment = node.GetSegmentation().GetNthSegment(number)
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    node.GetBinaryLabelmapRepresentation(node.GetSegmentation().GetNthSegmentID(number), image)
    image.GetImageToWorldMatrix(matrix)
    index = np.argwhere(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]))
    r, a, s, _ = matrix.MultiplyPoint([*(index.mean(0)[::-1] + image.GetExtent()[::2]), 1])
    result.append([segment.GetName(), segment.GetColor(), len(index), [s, -a, -r]])""")


def check_segments(path, layers):
    expected = [(one, label) for one in layers for label in one.segments]
    for (name, colour, count, centre), (one, label) in zip(segments_in_slicer(path), expected, strict=True):
        index = np.argwhere(one.data == label)
        assert (sp.Segment(name, tuple(colour)), count) == (one.segments[label], len(index))
        np.testing.assert_allclose(centre, one.grid.to_physical(index.mean(0)), atol=1e-3)


def two_parts(seed):
    body = ellipse(GRID.shape, (5, 7 + seed / 2, 12), (10, 15, 19 + seed))
    labels = (body * np.where(np.indices(GRID.shape)[2] < 19 + seed, 1, 5)).astype("u1")
    return sp.Volume(noisy(labels**0.3, seed), GRID), sp.Volume(labels, GRID, NAMES)


@pytest.mark.parametrize("path", sorted(EXTENSION.glob("*/*.xml")), ids=lambda path: path.stem)
def test_the_description_is_valid(path, caplog):
    with path.open() as description:
        module = CLIModule(stream=description)
    # Slicer knows references and return values, which came after this parser.
    assert not [text for text in caplog.messages if "'reference'" not in text and "summary cannot" not in text]
    assert all(parameter.label and parameter.description for parameter in module.parameters())
    indexed = module.classifyParameters()[0]
    assert [parameter.index for parameter in indexed] == list(range(len(indexed)))
    assert path.with_suffix(".py").read_text().startswith("#!")


@needs_slicer
def test_learn_then_segment(tmp_path):
    for seed, kinds in (0, ("labels", "images")), (1, ("labels", "images")), (2, ("l", "i")), (3, ("t", "scan")):
        for kind, volume in zip(kinds, two_parts(seed)[::-1], strict=True):
            (tmp_path / kind).mkdir(exist_ok=True)
            sp.write(tmp_path / kind / f"{seed}{'.seg' * bool(volume.segments)}.nrrd", volume)
    prior = tmp_path / "p.shapeprior"
    folders = {"labelsFolder": tmp_path / "labels", "imagesFolder": tmp_path / "images", "prior": prior}
    assert run_module("Learn", tmp_path, **folders).startswith("2 examples. Expected Dice: left")
    more = {"exampleLabels": tmp_path / "l/2.seg.nrrd", "exampleImage": tmp_path / "i/2.nrrd", "existingPrior": prior}
    assert "tick Replace" in run_module("Learn", tmp_path, prior=prior, **more)
    assert run_module("Learn", tmp_path, prior=prior, overwrite=True, **more).startswith("3 examples")

    out = tmp_path / "out.nrrd"
    assert run_module("Segment", tmp_path, image=tmp_path / "scan/3.nrrd", prior=prior, labels=out).startswith(
        "Confidence"
    )
    expected = sp.segment(sp.read(tmp_path / "scan/3.nrrd"), sp.read_prior(prior)).labels
    assert min(sp.dice(expected, two_parts(3)[1]).values()) > 0.9
    check_segments(out, [expected])


def test_slicerio_reads_names_and_colours(tmp_path):
    sp.write(tmp_path / "a.seg.nrrd", two_parts(0)[1])
    segments = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))["segments"]
    assert {s["labelValue"]: sp.Segment(s["name"], tuple(s["color"])) for s in segments} == NAMES


@needs_slicer
def test_slicer_reads_planes_and_overlapping_segments(tmp_path):
    first, second = (
        two_parts(0)[1],
        sp.Volume(two_parts(2)[1].data == 1, GRID, {1: sp.Segment("é 肺", (0.0, 1.0, 0.0))}),
    )
    sp.write(
        tmp_path / "a.seg.nrrd", sp.Volume(np.stack([first.data, second.data], -1), GRID, NAMES, (second.segments,))
    )
    check_segments(tmp_path / "a.seg.nrrd", [first, second])
    sp.write(tmp_path / "b.seg.nrrd", plane := sp.Volume(first.data[10], oblique_grid((30, 40), (1, 2)), NAMES))
    check_segments(tmp_path / "b.seg.nrrd", [plane.in_3d()])


@needs_slicer
@pytest.mark.parametrize(("ending", "model"), [(".h5", "deformable"), (".h5", "affine"), (".nrrd", "deformable")])
def test_register(tmp_path, ending, model):
    fixed, truth, points = (
        sp.Volume(phantom(GRID.shape), GRID),
        smooth_warp(GRID, 1.5, turn(GRID, 6, 1.0)),
        inner_points(GRID, 5),
    )
    moving, matches = truth.inverse().apply(fixed), truth.inverse().apply_points(points)
    files = {name: tmp_path / f"{name}.nrrd" for name in ("fixed", "moving", "warped")} | {
        "transform": tmp_path / f"t{ending}"
    }
    sp.write(files["fixed"], fixed)
    sp.write(files["moving"], moving)
    assert run_module("Register", tmp_path, model=model, fixedPoints=points, movingPoints=matches, **files).startswith(
        "Aligned"
    )
    expected = sp.register(fixed, moving, model=model, landmarks=(points, matches))
    np.testing.assert_allclose(sp.read(files["warped"]).data, expected.warped.data, atol=1e-3)
    theirs = in_slicer(f"""
transform = load('Transform', 'TransformStorage', {str(files["transform"])!r}).GetTransformToParent()
result = [transform.TransformPoint(-x, -y, z) for z, y, x in {matches.tolist()}]""")
    np.testing.assert_allclose(np.flip(theirs, 1) * [1, -1, -1], expected.transform.apply_points(matches), atol=0.05)


@needs_slicer
def test_landmarks_go_both_ways(tmp_path):
    sp.write(tmp_path / "ours.mrk.json", [[3, -2, 1.5], [6, 5, 4]])
    first = in_slicer(f"""
node = load('MarkupsFiducial', 'MarkupsJsonStorage', {str(tmp_path / "ours.mrk.json")!r})
writer = scene.AddNode(slicer.vtkMRMLMarkupsJsonStorageNode())
writer.UseRASOn()
writer.SetFileName({str(tmp_path / "theirs.mrk.json")!r})
writer.WriteData(node)
result = node.GetNthControlPointPosition(0)""")
    assert first == [-1.5, 2, 3]
    np.testing.assert_allclose(sp.read_points(tmp_path / "theirs.mrk.json"), [[3, -2, 1.5], [6, 5, 4]])
