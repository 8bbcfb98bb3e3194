"""Files that other programs wrote, and ours as other programs read them."""

import json
import shutil

import dask.array as da
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio
import tifffile
import trimesh
import zarr
from phantoms import ellipse, inner_points, oblique_grid, phantom, smooth_warp, turn

import napari_shapeprior as sp
from napari_shapeprior.io.itk import to_itk

ODD_NAMES = ['<b>"left"</b> & more', "two\nlines", "=SUM(A1)", "rein gauche é 肺", "a:=b\\n"]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "données 肺" / "ä b").mkdir(parents=True)
    return path


def test_every_sample_from_other_programs(data, subtests):
    for name, expected in json.loads((data / "formats" / "expected.json").read_text()).items():
        with subtests.test(name):
            path = data / "formats" / name
            if "points" in expected:
                mapped = sp.read_transform(path).inverse().apply_points(np.flip(expected["points"], 1))
                np.testing.assert_allclose(mapped[:, ::-1], expected["mapped"], atol=0.01 if "Spline" in name else 1e-6)
                continue
            recording = sp.read_recording(path)
            grid, ndim = recording.grid, recording.grid.ndim
            values = recording.stacked() if len(recording.frames) > 1 else sp.read(path).data
            assert (list(values.shape), values.dtype) == (expected["shape"], expected["dtype"])
            assert values.sum(dtype=float) == pytest.approx(expected["sum"], rel=1e-7)
            assert grid.unit == expected.get("unit", "mm")
            spacing = [*grid.spacing[::-1], recording.interval][: len(expected["spacing"])]
            np.testing.assert_allclose(spacing, expected["spacing"], rtol=1e-6)
            if "origin" in expected:
                np.testing.assert_allclose(grid.origin[::-1], expected["origin"][:ndim])
                direction = np.reshape(expected["direction"], (len(spacing), -1))[:ndim, :ndim]
                np.testing.assert_allclose(grid.direction[::-1, ::-1], direction, atol=1e-6)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".ome.tif", ".ome.zarr"])
@pytest.mark.parametrize("channels", [(), (2,)])
def test_time_is_never_taken_for_space(folder, ending, channels):
    values = np.random.default_rng(0).integers(0, 999, (3, 4, 5, 6, *channels), "u2")
    grid = sp.Grid.regular((4, 5, 6), (3, 2, 0.5), unit="mm")
    sp.write(path := folder / f"a{ending}", sp.Recording.of(values, grid, 2.5))
    np.testing.assert_array_equal(sp.read_recording(path).stacked(), values, strict=True)
    assert sp.read(path, frame=2).grid.matches(grid)
    with pytest.raises(sp.InputError, match="3 frames"):
        sp.read(path)


def test_an_imagej_hyperstack(tmp_path):
    values = np.random.default_rng(0).integers(0, 999, (3, 4, 2, 5, 6), "u2")
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, metadata={"axes": "TZCYX", "spacing": 2, "unit": "um"})
    volume = sp.read(tmp_path / "a.tif", frame=1)
    np.testing.assert_array_equal(volume.data, np.moveaxis(values[1], 1, -1))
    assert (volume.grid.spacing.tolist(), volume.grid.unit) == ([2, 1, 1], "µm")


def test_ome_zarr_is_read_lazily_at_any_level(folder):
    group, values = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=2), phantom((8, 32, 32))
    axes = [{"name": "c", "type": "channel"}, {"name": "z", "type": "space", "unit": "micrometer"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    datasets = []
    for level in 0, 1:
        group.create_array(str(level), data=values[None, :, :: 1 + level, :: 1 + level])
        scale = {"type": "scale", "scale": [1, 2, 500 << level, 500 << level]}
        shift = {"type": "translation", "translation": [0, 1, 0, 70]}
        datasets.append({"path": str(level), "coordinateTransformations": [scale, shift]})
    group.attrs["multiscales"] = [{"version": "0.4", "name": "a", "axes": axes, "datasets": datasets}]
    volume = sp.read(folder / "a.zarr", level=1)
    assert isinstance(volume.data, da.Array)
    np.testing.assert_array_equal(volume.data, values[:, ::2, ::2])
    assert volume.grid.matches(sp.Grid.regular((8, 16, 16), (2, 1, 1), (1, 0, 0.07), "µm"))

    sp.write(folder / "a.zarr", volume)  # onto the store that it is still being read from
    np.testing.assert_array_equal(sp.read(folder / "a.zarr").data, values[:, ::2, ::2])
    assert sp.read(folder / "a.zarr").grid.matches(volume.grid)
    assert [path.name for path in folder.iterdir()] == ["a.zarr"]


def test_other_peoples_files_and_folders_survive_a_write(tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "mine.zarr" / "notes").write_text("keep")
    sp.write(tmp_path / "a.mhd", np.ones((4, 4), "f4"))
    for name, message in ("mine.zarr", "is a folder"), ("a.nhdr", "another file's"):
        with pytest.raises(sp.InputError, match=message):
            sp.write(tmp_path / name, np.zeros((4, 4), "f4"))
    assert (tmp_path / "mine.zarr" / "notes").exists()
    assert sp.read(tmp_path / "a.mhd").data.all()


def write_dicom(folder, values, positions, series="1.2.3"):
    folder.mkdir(exist_ok=True)
    for number, (plane, position) in enumerate(zip(values, positions, strict=True)):
        image = sitk.GetImageFromArray(plane)
        image.SetSpacing((0.5, 0.8))
        tags = {"0008|0060": "CT", "0020|000d": "1.2", "0020|000e": series, "0020|0037": "1\\0\\0\\0\\1\\0"}
        for key, value in (tags | {"0020|0032": "\\".join(map(str, position))}).items():
            image.SetMetaData(key, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        writer.SetFileName(str(folder / f"{series}-{99 - number}.dcm"))
        writer.Execute(image)


def test_dicom_slices_lie_where_their_headers_say(folder):
    values = np.random.default_rng(0).integers(-999, 999, (5, 6, 7), "i2")
    write_dicom(folder / "tilted", values, [(-3, 0.7 * n, 2 * n) for n in range(5)])
    volume = sp.read(folder / "tilted")
    np.testing.assert_array_equal(volume.data, values)
    np.testing.assert_allclose(volume.grid.to_physical([4, 1, 2]), [8, 3.6, -2])

    write_dicom(folder / "gap", values, [(0, 0, z) for z in (0, 2, 4, 8, 10)])
    with pytest.raises(sp.InputError, match="missing"):
        sp.read(folder / "gap")
    shutil.copytree(folder / "tilted", folder / "two")
    write_dicom(folder / "two", values, [(0, 0, n) for n in range(5)], "1.2.4")
    with pytest.raises(sp.InputError, match="2 DICOM series"):
        sp.read(folder / "two")


def test_names_stay_text_in_a_slicer_header_and_a_table(folder):
    segments = {n: sp.Segment(name, (0.25, 0.5, n / 8)) for n, name in enumerate([*ODD_NAMES, "a\rb"], 1)}
    labels = sp.Volume(
        np.arange(7, dtype="u1").repeat(4).reshape(7, 4), sp.Grid.regular((7, 4), 2, unit="mm"), segments
    )
    sp.write(folder / "a.seg.nrrd", labels)
    back = sp.read(folder / "a.seg.nrrd")
    assert back.segments == segments | {6: sp.Segment("a\nb", segments[6].colour)}
    assert back.grid.matches(labels.grid)
    sp.write(folder / "a.csv", sp.measure(labels))
    assert "3,'=SUM(A1),4,16.0,mm²" in (folder / "a.csv").read_text("utf-8-sig")


def test_overlapping_segments_stay_apart(folder):
    masks = np.stack([ellipse((9, 12, 14), (3, 4, 4), (4, 6, x)) for x in (5, 8)], -1).astype("u1")
    names = {1: sp.Segment("left", (1, 0, 0))}, {1: sp.Segment("right", (0, 0, 1))}
    sp.write(folder / "a.seg.nrrd", sp.Volume(masks, oblique_grid((9, 12, 14), (2, 1, 1)), names[0], names[1:]))
    theirs = slicerio.read_segmentation(str(folder / "a.seg.nrrd"))
    assert [(s["name"], s["layer"], s["labelValue"]) for s in theirs["segments"]] == [("left", 0, 1), ("right", 1, 1)]
    back = sp.read(folder / "a.seg.nrrd")
    np.testing.assert_array_equal(back.data, masks)
    assert tuple(layer.segments for layer in back.split()) == names
    with pytest.raises(sp.InputError, match="overlap"):
        sp.learn([back])


@pytest.mark.parametrize(("ending", "voxels"), [(".tfm", 0), (".mat", 0), (".h5", 0), (".h5", 3)])
@pytest.mark.parametrize("ndim", [2, 3])
def test_simpleitk_applies_our_transform_files_as_we_do(folder, ending, voxels, ndim):
    fixed = oblique_grid((20, 30, 40)[-ndim:], (3, 1.8, 1.5)[-ndim:])
    moving = sp.Grid.regular((60, 64, 66)[-ndim:], 1700, 1000 * (fixed.centre - 52), "µm")
    matrix = np.diag([1e3] * ndim + [1]) @ turn(fixed, 10, 1.0)
    transform = smooth_warp(fixed, voxels, matrix, moving) if voxels else sp.Transform(fixed, moving, (matrix,))
    image = sp.Volume(phantom(moving.shape), moving)
    ours = transform.apply(image)
    sp.write(path := folder / f"t{ending}", transform)
    theirs = sitk.Resample(to_itk(image), to_itk(ours), sitk.ReadTransform(str(path)))
    np.testing.assert_allclose(sitk.GetArrayFromImage(theirs), ours.data, atol=1e-3)
    back, points = sp.read_transform(path, fixed=fixed, moving=image), 1000 * inner_points(fixed)
    np.testing.assert_allclose(back.apply(image).data, ours.data, atol=1e-3)
    np.testing.assert_allclose(back.apply_points(points), transform.apply_points(points), atol=1e-2)


def test_a_chain_from_itk_acts_in_its_order(tmp_path):
    spline = sitk.BSplineTransformInitializer(sitk.Image([60, 50], sitk.sitkUInt8), [3, 3])
    spline.SetParameters(np.random.default_rng(0).normal(0, 2, 72))
    chain = sitk.CompositeTransform(
        [sitk.Euler2DTransform((9, 4), 0.4, (3, 1)), spline, sitk.ScaleTransform(2, (0.9, 1.1))]
    )
    sitk.WriteTransform(chain, str(tmp_path / "a.h5"))
    points = np.random.default_rng(0).uniform(8, 40, (20, 2))
    ours = sp.read_transform(tmp_path / "a.h5").inverse().apply_points(points[:, ::-1])[:, ::-1]
    np.testing.assert_allclose(ours, [chain.TransformPoint(point) for point in points], atol=0.01)


def test_a_matrix_file_refuses_a_deformation(tmp_path):
    with pytest.raises(sp.InputError, match="deforms"):
        sp.write(tmp_path / "a.mat", smooth_warp(sp.Grid.regular((9, 9)), 1))


def test_simpleitk_finds_our_nifti_where_we_put_it(tmp_path):
    volume = sp.Volume(np.zeros((20, 30, 40), "u1"), oblique_grid((20, 30, 40), (3, 0.8, 0.5)))
    sp.write(tmp_path / "a.nii.gz", volume)
    theirs = sitk.ReadImage(tmp_path / "a.nii.gz").TransformIndexToPhysicalPoint((39, 29, 19))
    np.testing.assert_allclose(theirs[::-1], volume.grid.to_physical([19, 29, 39]), atol=1e-4)
    sp.write(tmp_path / "wide.nii", np.zeros((2, 40_000), "u1"))
    assert nibabel.load(tmp_path / "wide.nii").shape == (40_000, 2)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x,y,z\n1.5,-2,3\n4,5,6\n", "utf-8"),
        (
            "Landmarks é\r\n\r\n Z ;Name;X (mm);Y (mm)\r\n".replace("Z ", "Z (mm)") + "3;é;1,5;-2\r\n;;;\r\n6;b;4;5",
            "cp1252",
        ),
        ('"x"\t"y"\t"z"\n1.5\t-2\t3\n4\t5\t6\n', "utf-16"),
        ("label,r,a,s\nF-1,-1.5,2,3\nF-2,-4,-5,6\n", "utf-8-sig"),
        ("index,axis-0,axis-1,axis-2\n0,3,-2,1.5\n1,6,5,4\n", "utf-8"),
        ("x [µm],y [µm],z [µm]\n1500,-2000,3000\n4e3,5e3,6e3\n", "utf-8"),
    ],
)
def test_landmark_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    points = sp.read_points(tmp_path / "a.csv", like=sp.Grid.regular((4, 4, 4), unit="mm"))
    np.testing.assert_allclose(points, [[3, -2, 1.5], [6, 5, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n", "which axis"),
        ("x,y\n", "no points"),
        ("name,x,y\na,1,2\nTotal,1,2\n", "summary"),
        ("x,y\n1,2\n3,\n", "Line 3"),
        ("x,y\n1,5,2,5\n", "more values"),
        ("x;y\n1,234;2\n", "'1,234'"),
        ("x,y,x,y\n1,2,3,4\n", "ambiguous"),
    ],
)
def test_an_ambiguous_table_says_why(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(sp.InputError, match=message):
        sp.read_points(tmp_path / "a.csv")


@pytest.mark.parametrize("ending", [".csv", ".mrk.json"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_points_round_trip(folder, ending, ndim):
    points = inner_points(grid := oblique_grid((9,) * ndim, 1.0))
    sp.write(folder / f"a{ending}", points)
    np.testing.assert_allclose(sp.read_points(folder / f"a{ending}", like=grid), points)


@pytest.mark.parametrize("ending", [".stl", ".ply"])
def test_a_surface_is_in_lps_millimetres(folder, ending):
    ball = sp.Volume.from_array(
        ellipse((21, 31, 41), (8, 12, 16)), spacing=(200, 100, 100), origin=(0, 0, 5000), unit="µm"
    )
    sp.write(folder / f"a{ending}", sp.surface(ball))
    mesh = trimesh.load(folder / f"a{ending}")
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(0.002 * ball.data.sum(), rel=0.02)
    np.testing.assert_allclose(mesh.center_mass, [7, 1.5, 2], atol=0.01)
