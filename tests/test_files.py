import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from phantoms import inner_points, oblique_grid, phantom, smooth_warp, turn

import napari_shapeprior as sp

SCANS = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "données 肺" / "ä b").mkdir(parents=True)
    return path


@pytest.mark.parametrize("ending", SCANS)
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize(("dtype", "channels"), [("u4", ()), (">i2", ()), ("f4", (2,)), ("u1", (3,))])
def test_scans_round_trip(folder, ending, ndim, dtype, channels):
    grid = oblique_grid((5, 6, 7)[-ndim:], (3, 0.8, 0.5)[-ndim:])
    volume = sp.Volume(np.random.default_rng(0).integers(0, 2**30, grid.shape + channels).astype(dtype), grid)
    sp.write(folder / f"scan{ending}", volume)
    back = sp.read(folder / f"scan{ending}")
    np.testing.assert_array_equal(back.data, volume.data)
    assert back.data.dtype == np.dtype(dtype).newbyteorder("=")
    np.testing.assert_allclose(back.grid.affine, grid.affine, atol=1e-5)


def test_nibabel_finds_voxels_in_the_same_place(tmp_path):
    grid = oblique_grid((20, 30, 40), (3, 0.8, 0.5))
    sp.write(tmp_path / "a.nii.gz", sp.Volume(phantom(grid.shape), grid))
    right, anterior, superior, _ = nibabel.load(tmp_path / "a.nii.gz").affine @ [11, 7, 3, 1]
    np.testing.assert_allclose(grid.to_physical([3, 7, 11]), [superior, -anterior, -right], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("a.png", (6, 7), "u2", {}),
        ("A.PNG", (6, 7, 3), "u1", {"channel_axis": -1}),
        ("a.tif", (3, 6, 4), "u4", {"spacing": (2, 0.5, 0.25), "unit": "µm"}),
        ("a.tif", (6, 7), "f4", {"spacing": (2, 0.5)}),
        ("a.tiff", (6, 7, 3), "u1", {"channel_axis": -1}),
        ("a.ome.tif", (5, 6, 7, 2), "u2", {"channel_axis": -1, "spacing": 3, "unit": "nm"}),
    ],
)
def test_pictures_round_trip(folder, name, shape, dtype, options):
    volume = sp.Volume.from_array(np.random.default_rng(0).integers(0, 2**30, shape).astype(dtype), **options)
    sp.write(folder / name, volume)
    back = sp.read(folder / name)
    np.testing.assert_array_equal(back.data, volume.data, strict=True)
    np.testing.assert_allclose(back.grid.affine, volume.grid.affine)
    assert back.grid.unit == volume.grid.unit


def test_print_resolution_is_not_spacing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((5, 6), "u1"), resolution=(300, 300))
    assert sp.read(tmp_path / "a.tif").grid.matches(sp.Grid.regular((5, 6)))


@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz", ".mha"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_simpleitk_applies_our_transform_as_we_do(tmp_path, ending, ndim):
    fixed = oblique_grid((20, 30, 40)[-ndim:], (3, 1.8, 1.5)[-ndim:])
    moving = sp.Grid.regular((60, 64, 66)[-ndim:], 1.7, fixed.centre - 52, "mm")
    image, transform = sp.Volume(phantom(moving.shape), moving), smooth_warp(fixed, 3, turn(fixed, 10, 1.0), moving)
    sp.write(tmp_path / f"field{ending}", transform)
    sp.write(tmp_path / "moving.nrrd", image)
    field = sitk.ReadImage(tmp_path / f"field{ending}")
    theirs = sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))
    warped = sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(tmp_path / "moving.nrrd"), field, theirs))
    np.testing.assert_allclose(transform.apply(image).data, warped, atol=1e-3)

    back, points = sp.read_transform(tmp_path / f"field{ending}"), inner_points(fixed)
    np.testing.assert_allclose(back.apply(image).data, warped, atol=1e-3)
    np.testing.assert_allclose(back.apply_points(points), transform.apply_points(points), atol=1e-2)
    assert back.moving.matches(fixed if ending == ".nii.gz" else moving)


def test_a_transform_keeps_its_units(tmp_path):
    grid = sp.Grid.regular((20, 24), 0.3, unit="µm")
    transform, points = smooth_warp(grid, 2), inner_points(grid)
    sp.write(tmp_path / "field.nrrd", transform)
    np.testing.assert_allclose(
        sp.read_transform(tmp_path / "field.nrrd").apply_points(points), transform.apply_points(points), atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "volume", "message"),
    [
        ("a.png", np.full((4, 4), 70000), "65535"),
        ("a.png", np.full((4, 4), 0.5), "whole numbers"),
        ("a.png", sp.Volume.from_array(np.zeros((4, 4), "u1"), spacing=2), "unit spacing"),
        ("a.tif", sp.Volume.from_array(np.zeros((4, 4), "u1"), origin=2), "origin"),
        ("a.tif", np.full((4, 4), 2**40), "32 bits"),
        ("a.docx", np.zeros((4, 4)), "ending"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, volume, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(sp.InputError, match=message):
        sp.write(tmp_path / name, volume)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha", ".png", ".tif"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_refused(tmp_path, ending, kept):
    path = tmp_path / f"a{ending}"
    sp.write(path, np.random.default_rng(0).integers(0, 255, (90, 90), "u1"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(sp.InputError, match="cannot be read"):
        sp.read(path)


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(sp.InputError, match="does not exist"):
        sp.read(tmp_path / "a.nii")
    with pytest.raises(sp.InputError, match="folder that exists"):
        sp.write(tmp_path / "nowhere" / "a.nii", np.zeros((4, 4)))


def test_nifti_keeps_missing_values_and_a_slight_shear(tmp_path):
    values, sform = np.full((4, 5, 6), np.nan, "f4"), np.eye(4)
    sform[0, 1] = 1e-3
    nibabel.save(nibabel.Nifti2Image(values, sform), tmp_path / "a.nii")
    volume = sp.read(tmp_path / "a.nii")
    assert np.isnan(volume.data).all()
    np.testing.assert_allclose(volume.grid.to_physical([0, 1, 0]), [0, -1, -1e-3])
    sp.write(tmp_path / "b.nii", volume)
    np.testing.assert_allclose(nibabel.load(tmp_path / "b.nii").get_sform(), sform, atol=1e-9)


def test_nifti_colour(tmp_path):
    values = np.random.default_rng(0).integers(0, 255, (4, 5, 6, 3), "u1")
    nibabel.save(
        nibabel.Nifti1Image(values.view([(name, "u1") for name in "RGB"])[..., 0], np.eye(4)), tmp_path / "a.nii"
    )
    np.testing.assert_array_equal(sp.read(tmp_path / "a.nii").data, values.transpose(2, 1, 0, 3))
