import dask.array as da
import numpy as np
import pytest
from phantoms import error, inner_points, oblique_grid, phantom, smooth_warp, turn
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous
from napari_shapeprior.registration.features import Picture
from napari_shapeprior.registration.pyramid import Agreement, pyramid

SHAPES = {2: (96, 112), 3: (40, 48, 56)}
both = pytest.mark.parametrize("ndim", [2, 3])


def pair(shape, voxels=3, degrees=0, shift=0.0):
    """Fixed and moving volumes, and the true transform."""
    moving = sp.Volume.from_array(phantom(shape))
    truth = smooth_warp(moving.grid, voxels, turn(moving.grid, degrees, shift))
    return truth.apply(moving), moving, truth


@both
def test_a_known_warp_is_recovered(ndim):
    fixed, moving, truth = pair(SHAPES[ndim], degrees=5, shift=2.0)
    labels = (moving.data > 0.9).astype("u1")
    aligned = sp.register(fixed, moving, fixed_labels=truth.apply_labels(labels), moving_labels=labels)
    assert error(aligned.transform, truth) < 0.3
    assert aligned.cc_before == pytest.approx(np.corrcoef(fixed.data.ravel(), moving.data.ravel())[0, 1], abs=1e-3)
    assert aligned.cc_after > 0.99
    assert aligned.dice_before[1] < 0.8 < 0.95 < aligned.dice_after[1]
    assert aligned.transform.jacobian().data.min() > 0
    assert (aligned.folded, aligned.failed) == (0, False)
    assert aligned.warped.grid.matches(fixed.grid)
    np.testing.assert_allclose(aligned.weights.data.sum(-1), 1, atol=1e-5)
    assert aligned.mixture.weights.sum() == pytest.approx(1)
    points = inner_points(fixed.grid)
    np.testing.assert_allclose(
        aligned.transform.apply_points(aligned.transform.inverse().apply_points(points)), points, atol=0.01
    )


@both
def test_unequal_and_oblique_grids(ndim):
    fixed, moving, truth = pair(SHAPES[ndim])
    grid = oblique_grid((130, 100) if ndim == 2 else (36, 80, 60), (2, 0.9, 1.3)[-ndim:])
    grid = sp.Grid(grid.shape, homogeneous(np.ones(ndim), moving.grid.centre - grid.centre) @ grid.affine)
    oblique = sp.Transform.placement(grid, moving.grid).apply(moving)
    assert error(sp.register(fixed, oblique).transform, truth) < 0.4
    assert error(sp.register(oblique, fixed).transform.inverse(), truth) < 0.4


@pytest.mark.parametrize(
    ("ndim", "degrees"), [(2, 37), (2, 97), (2, 180), (2, -142), (3, 45), (3, -45), (3, 22), (3, 95), (3, -150)]
)
@pytest.mark.parametrize("model", ["rigid", "deformable"])
def test_large_rotations_from_far_apart(ndim, degrees, model):
    fixed, moving, truth = pair((80, 80) if ndim == 2 else (44, 44, 44), 0, degrees)
    far = sp.Volume.from_array(moving.data, origin=500)
    truth = sp.Transform(fixed.grid, far.grid, (homogeneous(np.ones(ndim), 500) @ truth.linear_part,))
    assert error(sp.register(fixed, far, model=model).transform, truth) < 0.3


@pytest.mark.parametrize("shape", [(128, 128), (48, 48, 48)])
@pytest.mark.parametrize("scale", [0.75, 0.85, 1.15, 1.33])
def test_images_of_different_sizes(shape, scale):
    image = phantom(shape)
    assert sp.register(image, sp.Volume.from_array(image, spacing=scale)).cc_after > 0.99


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 0, 1)])
def test_a_volume_saved_with_its_axes_in_another_order(order):
    image = phantom((40, 48, 56))
    assert sp.register(image, image.transpose(order)).cc_after > 0.99


def resized_pair(shape, scale, degrees):
    """The moving image is turned, and its voxel size is wrong by `scale`."""
    fixed, moving, truth = pair(shape, 0, degrees)
    moving = sp.Volume.from_array(moving.data, spacing=scale)
    matrix = homogeneous(np.full(len(shape), scale), 0) @ truth.linear_part
    return fixed, moving, sp.Transform(fixed.grid, moving.grid, (matrix,))


@pytest.mark.parametrize(
    ("shape", "scale", "degrees"),
    [
        ((160, 160), 0.4, 70),
        ((160, 160), 0.7, -130),
        ((160, 160), 2.4, 160),
        ((64,) * 3, 0.7, 35),
        ((64,) * 3, 1.4, -40),
    ],
)
def test_a_turn_and_another_size_at_once(shape, scale, degrees):
    fixed, moving, truth = resized_pair(shape, scale, degrees)
    aligned = sp.register(fixed, moving)
    assert error(aligned.transform, truth) < 0.3 * scale
    assert aligned.overlap > 0.9


@pytest.mark.parametrize("scale", [0.1, 8])
@pytest.mark.parametrize("given", ["initial", "landmarks"])
def test_a_size_beyond_the_search_can_be_given(scale, given):
    fixed, moving, truth = resized_pair((128, 128), scale, 50)
    points = np.array([[40, 40], [90, 50], [60, 95]])
    starts = {
        "initial": truth.linear_part @ turn(fixed.grid, 4, 2.0),
        "landmarks": (points + 0.5, truth.inverse().apply_points(points)),
    }
    aligned = sp.register(fixed, moving, **{given: starts[given]})
    assert error(aligned.transform, truth) < 0.8 * scale
    assert not aligned.failed


def test_landmarks_round_something_that_grew_leave_the_rest_alone():
    image, ring = phantom((160, 160)), np.r_[np.eye(2), -np.eye(2)]
    found = sp.register(image, image, landmarks=(80 + 6 * ring, 80 + 10 * ring)).transform
    far = 80 + 45 * ring
    assert np.abs(found.apply_points(far) - far).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_slab_is_not_stretched_to_hide_what_differs(seed):
    slabs = [phantom((40, 96, 96), seed + other)[16:24] for other in (0, 50)]
    fixed, moving = (sp.Volume.from_array(slab, spacing=(4, 1, 1)) for slab in slabs)
    matrix = sp.register(fixed, moving, model="affine", initial=np.eye(4)).transform.matrix
    assert np.abs(np.log(np.linalg.svd(matrix[:3, :3])[1])).max() < 0.15


def test_rigid_stays_rigid_and_affine_stretches():
    moving = sp.Volume.from_array(phantom((96, 96)))
    matrix = turn(moving.grid, 8) @ homogeneous([[1.1, 0.05], [0, 0.92]], [-7, 4])
    fixed = sp.Transform(moving.grid, moving.grid, (matrix,)).apply(moving)
    np.testing.assert_allclose(
        sp.register(fixed, moving, model="affine").transform.matrix[:2, :2], matrix[:2, :2], atol=0.005
    )
    linear = sp.register(fixed, moving, model="rigid").transform.matrix[:2, :2]
    np.testing.assert_allclose(linear @ linear.T, np.eye(2), atol=1e-9)


def test_anisotropic_voxels_recover_the_angle():
    fixed, moving, _ = pair((128, 128), 0, 10)
    for step in 1, 2:
        found = sp.register(
            *(side.cropped(np.s_[::step, :]) for side in (fixed, moving)), model="rigid"
        ).transform.matrix
        assert np.degrees(np.arctan2(found[1, 0], found[0, 0])) == pytest.approx(10, abs=0.3)


@both
def test_identical_images_settle_without_moving(ndim):
    image = phantom(SHAPES[ndim])
    aligned = sp.register(image, image, max_steps=1000)
    assert np.abs(aligned.transform.displacement().data).max() < 1e-3
    assert aligned.settled
    assert aligned.steps < 20
    assert "Settled" in aligned.verdict


def test_a_symmetric_image_keeps_its_placement():
    y, x = np.indices((80, 80)) - 39.5
    image = np.cos(y / 3) * np.cos(x / 3) * np.exp(-(x * x + y * y) / 600)
    noise = np.random.default_rng(0).normal(0, 0.02, (2, 80, 80))
    np.testing.assert_allclose(sp.register(*image + noise, model="rigid").transform.matrix, np.eye(3), atol=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_noise_does_not_spin_a_round_object(seed):
    rng, radii = np.random.default_rng(seed), np.hypot(*np.indices((96, 96)) - 48)
    disc = ndimage.gaussian_filter(1.0 * (radii < 24), 1)
    pictures = [ndimage.shift(disc, rng.uniform(-3, 3, 2)) + rng.normal(0, 0.2, disc.shape) for _ in range(2)]
    np.testing.assert_allclose(sp.register(*pictures, model="rigid").transform.matrix[:2, :2], np.eye(2), atol=0.2)


@both
@pytest.mark.parametrize("partial", ["fixed", "moving"])
def test_a_partial_field_of_view_lands_on_its_part(ndim, partial):
    fixed, moving, _ = pair(SHAPES[ndim], 0, 0, 4.0)
    half = (..., slice(SHAPES[ndim][-1] // 2, None))
    part = sp.Volume.from_array((fixed if partial == "fixed" else moving).data[half])
    found = sp.register(*((part, moving) if partial == "fixed" else (fixed, part))).transform
    offset = np.eye(ndim)[-1] * (SHAPES[ndim][-1] // 2)
    points = inner_points(part.grid)
    landed = (found.inverse() if partial == "fixed" else found).apply_points(points)
    assert np.abs(landed - (points + offset + (4 if partial == "fixed" else -4))).mean() < 0.3


CHANGES = {
    "inverted": lambda image: 3 - image,
    "folded contrast": lambda image: np.abs(image - 0.9),
    "bias field": lambda image: image * np.linspace(0.5, 1.6, image.shape[-1]),
    "raised": lambda image: 1e9 + image.astype(float),
    "hot voxel": lambda image: np.where(np.arange(image.size).reshape(image.shape) == 4321, 1e7, image),
    "lesion": lambda image: np.where(
        ((np.indices(image.shape).T - 0.4 * np.array(image.shape)) ** 2).sum(-1).T < 49, 2.2, image
    ),
    "missing patch": lambda image: np.where((np.abs(np.indices(image.shape) - 28) < 5).all(0), np.nan, image),
}


@both
@pytest.mark.parametrize("change", CHANGES)
def test_differences_in_appearance(ndim, change):
    fixed, moving, truth = pair(SHAPES[ndim], shift=3.0)
    # In a plane, a soft field can squeeze a blob away, which looks like real motion; the docs advise a stiff one.
    smoothness = 30 if (change, ndim) == ("lesion", 2) else None
    aligned = sp.register(fixed, CHANGES[change](moving.data), smoothness=smoothness)
    assert error(aligned.transform, truth) < 0.6
    assert np.isfinite(aligned.transform.displacement().data).all()
    assert not aligned.failed


def test_chance_agreement_says_nothing_about_the_contrast():
    detail, edges = Agreement(0.005, 0.04, 1).information
    assert 0.5 < detail / edges < 2
    detail, edges = Agreement(0.2, 0.6, 1).information
    assert detail / edges < 0.1


def test_thick_slices_are_solid_once_coarsened():
    picture = Picture(phantom((20, 128, 128))[None], sp.Grid.regular((20, 128, 128), (3, 1, 1)))
    assert [level.solid for level in pyramid(picture, picture)] == [True, True, False]


def test_a_bright_background():
    fixed, moving, truth = pair((96, 96), degrees=70)
    assert error(sp.register(2 - fixed.data, 2 - moving.data).transform, truth) < 0.3


def test_colour_without_any_contrast_in_brightness():
    fixed, moving, truth = pair((128, 96))
    colours = [
        np.stack([100 + 40 * side.data, 200 - 40 * side.data, 0 * side.data + 50], -1).round().astype("u1")
        for side in (fixed, moving)
    ]
    aligned = sp.register(colours[0], colours[1][:110], channel_axis=-1)
    assert (aligned.warped.data.shape, aligned.warped.data.dtype) == ((128, 96, 3), np.uint8)
    assert error(aligned.transform, truth) < 0.4


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("model", ["affine", "deformable"])
def test_values_under_a_mask_change_nothing(side, model):
    *images, truth = pair((96, 96), 2 * (model == "deformable"), 6, 3.0)
    mask = np.indices((96, 96))[1] >= 32
    fields = []
    for hidden in 50, np.random.default_rng(0).normal(size=mask.shape):
        arrays = [image.data for image in images]
        arrays[side] = np.where(mask, arrays[side], hidden).astype("f4")
        aligned = sp.register(*arrays, model=model, **{("fixed_mask", "moving_mask")[side]: mask})
        fields.append(aligned.transform.displacement().data)
    np.testing.assert_array_equal(*fields)
    assert error(aligned.transform, truth) < 0.4


@both
def test_landmarks_guide_what_the_image_leaves_open(ndim):
    grid = sp.Grid.regular(SHAPES[ndim])
    ball = ndimage.gaussian_filter(1.0 * (((np.indices(grid.shape).T - grid.centre) ** 2).sum(-1).T < 17**2), 1)
    points = grid.centre + 10 * np.r_[np.eye(ndim), -np.eye(ndim)]
    matches = smooth_warp(grid, 2, turn(grid, 80)).inverse().apply_points(points)
    found = sp.register(ball, ball, landmarks=(points, matches)).transform
    assert np.linalg.norm(found.apply_points(matches) - points, axis=1).max() < 0.5


def test_one_landmark_picks_between_two_alike():
    one = phantom((64, 64))
    found = sp.register(one, np.c_[one, one], landmarks=([30, 30], [30, 94])).transform
    np.testing.assert_allclose(found.apply_points([20, 100]), [20, 36], atol=0.3)


def test_an_initial_transform_is_refined():
    fixed, moving, truth = pair((96, 96), 4, 120)
    assert error(sp.register(fixed, moving, initial=turn(fixed.grid, 115)).transform, truth) < 0.3
    rough = sp.register(
        *(sp.Transform.placement(side.grid.resized((40, 40)), side.grid).apply(side) for side in (fixed, moving))
    )
    refined = sp.register(fixed, moving, initial=rough.transform)
    assert error(refined.transform, truth) < min(0.5, error(rough.transform, truth))
    assert refined.cc_before > 0.95


def test_more_smoothness_gives_a_smoother_field():
    images = phantom((96, 96)), phantom((96, 96), seed=1)
    spreads = [
        sp.register(*images, smoothness=mu, initial=np.eye(3)).transform.jacobian().data.std()
        for mu in (1, 5, 30, 1000)
    ]
    assert spreads == sorted(spreads, reverse=True)


@pytest.mark.parametrize("seed", range(4))
@both
def test_the_softest_field_neither_folds_nor_fails_to_invert(seed, ndim):
    shape = SHAPES[ndim]
    transform = sp.register(phantom(shape, seed), phantom(shape, seed + 9), smoothness=0.05).transform
    assert transform.jacobian().data.min() > 0
    points = inner_points(transform.fixed, 2000)
    assert np.abs(transform.apply_points(transform.inverse().apply_points(points)) - points).max() < 0.1


@both
def test_noise_is_flagged(ndim):
    aligned = sp.register(phantom(SHAPES[ndim]), np.random.default_rng(0).random(SHAPES[ndim]))
    assert aligned.failed
    assert "failed" in aligned.verdict


@pytest.mark.parametrize("model", ["affine", "deformable"])
def test_what_a_search_finds_by_chance_is_flagged(model):
    textures = ndimage.gaussian_filter(np.random.default_rng(0).random((6, 2, 96, 112)), (0, 0, 3, 3))
    assert all(sp.register(*unrelated, model=model).failed for unrelated in textures)


@pytest.mark.parametrize(("shape", "side"), [((240, 260), 32), ((64, 72, 80), 12)])
def test_a_small_part_that_matches_is_not_flagged(shape, side):
    whole = sp.Volume.from_array(phantom(shape))
    part = whole.cropped(tuple(slice(size // 2, size // 2 + side) for size in shape))
    assert not sp.register(whole, part).failed
    assert not sp.register(part, whole).failed


@pytest.mark.parametrize("spacing", [0.0005, 1000])
def test_the_size_of_the_voxels_does_not_matter(spacing):
    fixed, moving, _ = pair((32, 32, 32), 2)
    expected = sp.register(fixed, moving).transform.displacement().data
    scaled = sp.register(*(sp.Volume.from_array(side.data, spacing=spacing) for side in (fixed, moving)))
    np.testing.assert_allclose(scaled.transform.displacement().data / spacing, expected, atol=0.05)


def test_images_in_different_units():
    fixed, moving, _ = pair((64, 64), 0, 0, 3.0)
    aligned = sp.register(
        sp.Volume.from_array(fixed.data, unit="mm"), sp.Volume.from_array(moving.data, spacing=1000, unit="µm")
    )
    np.testing.assert_allclose(aligned.transform.apply_points([33_000, 33_000]), [30, 30], atol=0.1)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_axis_of_one_voxel_gives_the_2d_result(axis):
    fixed, moving, _ = pair((64, 64))
    expected = sp.register(fixed, moving)
    aligned = sp.register(*(np.expand_dims(side.data, axis) for side in (fixed, moving)))
    np.testing.assert_allclose(aligned.warped.data, np.expand_dims(expected.warped.data, axis), atol=0.02)
    assert np.abs(aligned.transform.displacement().data[..., axis]).max() < 1e-5


@pytest.mark.parametrize("shape", [(5, 64, 64), (8, 8, 8), (2, 30, 30), (4, 4), (4, 300)])
def test_small_and_thin_images(shape):
    image = phantom(shape)
    aligned = sp.register(image, np.roll(image, 1, -1))
    assert np.isfinite(aligned.transform.displacement().data).all()
    assert aligned.cc_after >= aligned.cc_before


def test_storage_does_not_matter_and_inputs_are_not_changed():
    fixed, moving = ((1000 * side.data.clip(0)).astype("u2") for side in pair((16, 64, 64), 2)[:2])
    expected = sp.register(fixed, moving).warped.data
    awkward = np.asfortranarray(moving.astype(">u2"))
    awkward.flags.writeable = False
    np.testing.assert_array_equal(sp.register(fixed, awkward).warped.data, expected)
    np.testing.assert_array_equal(
        sp.register(*(da.from_array(a, (1, 64, 64)) for a in (fixed, moving))).warped.data, expected
    )


def test_steps_stream_and_stay_as_they_were():
    fixed, moving, _ = pair((64, 64))
    steps, snapshots = [], []
    for step in sp.iter_register(fixed, moving):
        steps.append(step)
        snapshots.append(step.transform.apply_points([30, 30]))
    np.testing.assert_array_equal([step.transform.apply_points([30, 30]) for step in steps], snapshots)
    progress = [step.progress for step in steps]
    assert progress == sorted(progress)
    assert (steps[0].stage, progress[-1], type(steps[-1])) == ("affine", 1, sp.Registration)


IMAGE = phantom((32, 32))


@pytest.mark.parametrize(
    ("moving", "options", "message"),
    [
        (np.ones((32, 32)), {}, "moving image is blank"),
        (np.full((32, 32), np.nan), {}, "blank"),
        (phantom((8, 8, 8)), {}, "2D and the other 3D"),
        ("scan.nii", {}, "`read` opens files"),
        (IMAGE[:2], {}, "at least 4 voxels"),
        (IMAGE, {"model": "bspline"}, "'rigid'"),
        (IMAGE, {"smoothness": -1}, "from 0.05"),
        (IMAGE, {"fixed_mask": np.zeros((32, 32))}, "marks no voxel"),
        (IMAGE, {"moving_mask": np.ones((9, 9))}, "has shape"),
        (IMAGE, {"landmarks": ([[1, 2]], [[1, 2], [3, 4]])}, "equally many"),
        (IMAGE, {"initial": np.zeros((3, 3))}, "invertible"),
        (IMAGE, {"fixed_labels": IMAGE > 0}, "labels for both"),
    ],
)
def test_bad_input_is_named(moving, options, message):
    with pytest.raises(sp.InputError, match=message):
        sp.register(IMAGE, moving, **options)


@pytest.mark.parametrize("to", ["reference", "neighbour"])
def test_a_series_is_aligned_and_carries_labels(to):
    image = sp.Volume.from_array(phantom((72, 72)))
    labels = (image.data > 0.9).astype("u2") * 300
    truths = [smooth_warp(image.grid, 0.35 * n, turn(image.grid, 2 * n, 0.2 * n)) for n in range(-2, 9)]
    frames = np.array([truth.apply(image).data for truth in truths])
    frames[5] = 0
    series = sp.register_series(frames, reference=2, to=to)
    assert list(series.problems) == [5]
    carried = series.carry_labels(labels)
    for frame in set(range(len(frames))) - {5}:
        assert sp.dice(carried[frame], truths[frame].apply_labels(labels))[300] > 0.93
        assert np.corrcoef(series.warped[frame].ravel(), image.data.ravel())[0, 1] > 0.98
