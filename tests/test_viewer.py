"""The widgets in a real viewer."""

import threading
import time

import dask.array as da
import numpy as np
import pytest
from hands import PLUGIN, dock, names, same_place, shown
from napari.utils.notifications import notification_manager
from phantoms import case, ellipse, overlap, phantom
from qtpy.QtCore import QTimer

import napari_shapeprior as sp
from napari_shapeprior.model.transform import Deformation
from napari_shapeprior.plugin import demo, register_jobs
from napari_shapeprior.plugin.grid_lines import grid_lines
from napari_shapeprior.plugin.layers import transform_of
from napari_shapeprior.plugin.shelf import shelf
from napari_shapeprior.samples import occluded_structure

SEGMENT, REGISTER, APPLY = "Segment with shape prior", "Register", "Apply transform"


@pytest.fixture
def gate(monkeypatch):
    """Holds a registration after its first deformable step, until it is set."""
    opened = threading.Event()

    def held(*images, **options):
        for step in sp.iter_register(*images, **options):
            yield step
            if step.stage == "deformable":
                opened.wait(60)

    monkeypatch.setattr(register_jobs, "iter_register", held)
    yield opened
    opened.set()


def start_held(viewer, qtbot):
    viewer.open_sample(PLUGIN, "pair")
    widget = dock(viewer, REGISTER)
    widget.run_button.click()
    qtbot.waitUntil(lambda: "deformation grid" in names(viewer), timeout=120_000)
    return widget


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_sample_structure_is_outlined_with_one_click(viewer, run, ndim):
    viewer.open_sample(PLUGIN, f"structure_{ndim}d")
    widget, sample = dock(viewer, SEGMENT), occluded_structure(ndim)
    run(widget)
    expected = sp.segment(sample.image, sp.learn(sample.examples), box=sample.box)
    np.testing.assert_array_equal(viewer.layers["structure outline"].data, expected.labels.data)
    np.testing.assert_array_equal(np.asarray(viewer.layers["level set"].data) < 0, expected.labels.data)
    assert "shape prior" in names(viewer)
    assert "contour" not in shown(viewer)
    assert viewer.layers.selection.active.name == "box"
    assert "Energy" in widget.status.text()
    viewer.dims.ndisplay = 3


def test_running_again_keeps_edited_results(viewer, run):
    viewer.open_sample(PLUGIN, "structure_2d")
    widget = dock(viewer, SEGMENT)
    run(widget)
    viewer.layers["structure outline"].paint((0, 0), 9)
    assert viewer.layers["structure outline"].editable
    viewer.layers["level set"].visible = False
    count = len(viewer.layers)
    run(widget)
    assert viewer.layers["structure outline"].data[0, 0] == 9
    assert not viewer.layers["level set"].visible
    assert len(viewer.layers) == count + 1
    assert len(widget.examples.value) == 6


def test_the_demo_is_ready_to_run(viewer, run):
    segment, register = demo.prepare(viewer)
    assert overlap(run(segment).labels.data, occluded_structure().truth) > 0.95
    assert run(register).cc_after > 0.99


@pytest.mark.filterwarnings("ignore:Non-orthogonal")
@pytest.mark.parametrize("scale", [1, 20000])
def test_results_sit_on_a_layer_with_every_transform(viewer, run, scale):
    truth = ellipse((32, 32, 32), (8, 9, 11))
    affine = np.diag([1.0, -1, 1, 1])
    place = {
        "scale": scale * np.array([2, 1, 1]),
        "translate": (5, -3, 40),
        "rotate": 25,
        "affine": affine,
        "units": "µm",
    }
    image = viewer.add_image(da.from_array(truth + 0.1 * phantom(truth.shape), 8), **place)
    viewer.add_labels(truth, name="example", **place)
    start = viewer.add_labels(np.roll(truth, 2, 1), name="start", **place)
    widget = dock(viewer, SEGMENT)
    widget.place.value = start
    run(widget)
    assert overlap(viewer.layers[f"{image.name} outline"].data, truth) > 0.95
    assert all(same_place(layer, image) and layer.data.shape == truth.shape for layer in viewer.layers)


def test_one_frame_of_a_multiscale_movie(viewer, run):
    truth = ellipse((12, 40, 40), (4, 9, 12))
    movie = np.array([0 * truth, truth, 0 * truth], "f4")
    viewer.add_image([movie, movie[:, :, ::2, ::2]], name="movie", multiscale=True)
    viewer.add_labels(truth, name="example")
    viewer.add_shapes([np.array([[1, z, y, x] for y, x in ((10, 7), (10, 32), (29, 32), (29, 7))]) for z in (2, 9)])
    viewer.dims.set_point(0, 1)
    widget = dock(viewer, SEGMENT)
    assert overlap(run(widget).labels.data, truth) > 0.95
    assert "level 0 of movie" in widget.status.text()


def test_registration_streams_while_the_window_responds(viewer, qtbot, gate):
    widget, ticks = start_held(viewer, qtbot), []
    timer = QTimer(interval=10, timeout=lambda: ticks.append(1))
    timer.start()
    qtbot.waitUntil(lambda: len(ticks) > 5)
    timer.stop()
    assert {"moving (warping)", "weighting function"} < set(names(viewer))
    assert 0 < widget.progress.value() < 100
    assert "Energy" in widget.status.text()
    early = viewer.layers["deformation grid"].data.copy()
    gate.set()
    qtbot.waitUntil(lambda: not widget.runner.running, timeout=120_000)
    assert names(viewer)[2] == "moving registered"
    assert np.abs(viewer.layers["deformation grid"].data - early).max() > 1
    expected = sp.register(viewer.layers["fixed"].data, viewer.layers["moving"].data)
    np.testing.assert_array_equal(viewer.layers["moving registered"].data, expected.warped.data)
    assert widget.status.text() == expected.verdict


@pytest.mark.parametrize("close", [False, True])
def test_a_slow_frame_is_painted_after_a_turn_of_the_event_loop(viewer, qtbot, gate, close):
    viewer.open_sample(PLUGIN, "pair")
    widget, held = dock(viewer, REGISTER), []
    window = widget.window()

    def next_turn():
        held.append(not window.updatesEnabled())
        if close:
            viewer.window.remove_dock_widget(widget)

    def slowly(_):
        widget.runner.advanced.disconnect(slowly)
        time.sleep(0.05)
        QTimer.singleShot(0, next_turn)

    widget.runner.advanced.connect(slowly)
    widget.run_button.click()
    qtbot.waitUntil(lambda: bool(held), timeout=120_000)
    assert held == [True]
    qtbot.waitUntil(window.updatesEnabled)


def test_a_small_pair_is_shown_during_a_long_search(viewer, qtbot, gate, monkeypatch):
    monkeypatch.setattr(register_jobs, "iter_register", lambda *_, **__: iter(lambda: gate.wait(60), True))
    viewer.open_sample(PLUGIN, "pair")
    widget = dock(viewer, REGISTER)
    widget.run_button.click()
    qtbot.waitUntil(lambda: any(name.endswith("(warping)") for name in names(viewer)), timeout=60_000)
    assert widget.status.text() == "Looking for a start."
    widget.stop_button.click()


def test_no_two_live_layers_are_added_in_one_turn(viewer, qtbot, gate):
    viewer.open_sample(PLUGIN, "pair")
    widget, counts = dock(viewer, REGISTER), [len(viewer.layers)]
    widget.runner.advanced.connect(lambda _: counts.append(len(viewer.layers)))
    widget.run_button.click()
    qtbot.waitUntil(lambda: "deformation grid" in names(viewer), timeout=120_000)
    assert np.diff(counts).max() == 1


def test_stop_does_not_wait_for_the_worker(viewer, qtbot, gate, run):
    widget = start_held(viewer, qtbot)
    widget.stop_button.click()
    assert shown(viewer) == ["fixed", "moving"]
    assert widget.run_button.isEnabled()
    qtbot.waitUntil(lambda: names(viewer) == ["fixed", "moving"])
    gate.set()
    assert run(widget).cc_after > 0.99
    assert names(viewer).count("moving registered") == 1


@pytest.mark.parametrize("action", ["remove input", "remove dock", "close viewer"])
def test_leaving_in_mid_run_is_harmless(viewer, qtbot, gate, action):
    widget = start_held(viewer, qtbot)
    runner = widget.runner
    if action == "remove input":
        viewer.layers.remove("moving")
    elif action == "remove dock":
        viewer.window.remove_dock_widget(widget)
    else:
        viewer.layers.clear()
    assert not runner.running
    gate.set()
    qtbot.waitUntil(lambda: set(names(viewer)) <= {"fixed", "moving"})


def test_a_deleted_live_layer_stays_deleted(viewer, qtbot, gate):
    widget = start_held(viewer, qtbot)
    viewer.layers.remove("weighting function")
    gate.set()
    qtbot.waitUntil(lambda: widget.result is not None, timeout=120_000)
    assert "weighting function" not in names(viewer)


@pytest.mark.parametrize("fault", ["blank", "RuntimeError"])
def test_an_error_is_one_notification_and_run_works_again(viewer, run, monkeypatch, fault):
    viewer.open_sample(PLUGIN, "pair")
    widget, moving = dock(viewer, REGISTER), viewer.layers["moving"].data

    def broken(*_, **__):
        raise RuntimeError("broken")

    with monkeypatch.context() as patch:
        patch.setattr(notification_manager, "records", [])
        if fault == "blank":
            viewer.layers["moving"].data = 0 * moving
        else:
            patch.setattr(register_jobs, "iter_register", broken)
        assert run(widget) is None
        (notification,) = notification_manager.records
    assert fault in notification.message
    assert names(viewer) == ["fixed", "moving"]
    viewer.layers["moving"].data = moving
    assert run(widget).cc_after > 0.99


def test_a_disabled_run_says_what_is_missing(viewer):
    widget = dock(viewer, SEGMENT)
    for add, hint in (
        (lambda: viewer.add_image(np.eye(9)), "image"),
        (lambda: viewer.add_labels(np.eye(9, dtype=int)), "examples"),
        (viewer.add_shapes, "box"),
    ):
        assert not widget.run_button.isEnabled()
        assert hint in widget.status.text()
        add()
    assert widget.run_button.isEnabled()


def test_placed_colour_layers_with_masks_landmarks_and_views(viewer, run):
    picture = np.stack([(100 * phantom((128, 96), seed).clip(0, 2.5)).astype("u1") for seed in range(3)], -1)
    fixed = viewer.add_image(picture, name="fixed", scale=(2, 2), translate=(10, 0))
    viewer.add_image(picture[20:116], name="moving", scale=(2, 2), translate=(44, 5), rotate=3)
    mask = viewer.add_labels(np.ones((128, 96), "u1"), scale=(2, 2), translate=(10, 0))
    here = viewer.add_points([[130, 80]])
    there = viewer.add_points([viewer.layers["moving"].data_to_world((40, 40))])
    widget = dock(viewer, REGISTER)
    widget.fixed_mask.value, widget.fixed_points.value, widget.moving_points.value = mask, here, there
    run(widget)
    warped = viewer.layers["moving registered"]
    assert warped.rgb
    assert same_place(warped, fixed)
    assert np.abs(warped.data.astype(int) - picture)[25:110].mean() < 1
    for view, name in (
        ("checkerboard", "checkerboard"),
        ("two colours", "fixed (magenta) and warped (green)"),
        ("Jacobian", "log₂ Jacobian"),
    ):
        widget.view.value = view
        assert viewer.layers[-1].name == name
        assert same_place(viewer.layers[-1], fixed)
    assert np.abs(viewer.layers[-1].data[40:90, 30:60]).max() < 0.1


def test_runs_do_not_affect_each_other(viewer, run):
    viewer.open_sample(PLUGIN, "pair")
    widget = dock(viewer, REGISTER)
    run(widget)
    widget.model.value = "affine"
    expected = sp.register(viewer.layers["fixed"].data, viewer.layers["moving"].data, model="affine")
    np.testing.assert_array_equal(run(widget).warped.data, expected.warped.data)
    assert "deformation grid" not in shown(viewer)

    volume = phantom((20, 30, 40))
    widget.fixed.value, widget.moving.value = viewer.add_image(volume), viewer.add_image(np.roll(volume, 2, 1))
    widget.model.value = "deformable"
    np.testing.assert_array_equal(run(widget).warped.data, sp.register(volume, np.roll(volume, 2, 1)).warped.data)
    viewer.dims.set_point(0, 7)
    assert (viewer.layers["deformation grid"].data[:, 0, 0] == 7).all()
    viewer.dims.order = (1, 0, 2)
    assert np.ptp(viewer.layers["deformation grid"].data[:, 0, 1]) == 0


def test_the_grid_covers_only_where_the_field_was_fitted():
    image, nodes = sp.Grid.regular((200, 300)), sp.Grid.regular((10, 20), 4, (51.5, 101.5))
    starts = grid_lines(sp.Transform(image, image, (Deformation(nodes, np.zeros((3, 1, 10, 20), "f4")),)), None)[:, 0]
    np.testing.assert_allclose([starts.min(0), starts.max(0)], [(50, 100), (89, 179)])


def test_a_series_with_labels(viewer, run):
    frames = np.array([np.roll(phantom((64, 64)), 2 * frame, 1) for frame in range(4)])
    viewer.add_image(frames, name="movie")
    drawn = viewer.add_labels((frames > 1) & (np.arange(4) == 1)[:, None, None])
    viewer.dims.set_point(0, 1)
    widget = dock(viewer, REGISTER)
    widget.series.value, widget.moving.value, widget.fixed_labels.value = (
        "series, frame to frame",
        viewer.layers["movie"],
        drawn,
    )
    run(widget)
    assert np.abs(viewer.layers["movie registered"].data - frames[1]).mean() < 0.01
    assert overlap(viewer.layers["movie labels"].data, frames > 1) > 0.98


@pytest.mark.parametrize("backwards", [False, True])
def test_every_kind_of_layer_is_carried(viewer, run, tmp_path, backwards):
    image = phantom((64, 64))
    viewer.add_image(image, name="fixed", scale=(2, 1))
    viewer.add_image(np.roll(image, (3, -4), (0, 1)), name="moving", scale=(2, 1))
    run(dock(viewer, REGISTER))
    widget, shift = dock(viewer, APPLY), np.array([3, -4]) * (1 if backwards else -1)
    widget.direction.value = "fixed to moving" if backwards else "moving to fixed"
    corners = np.array([[24.0, 24], [24, 40], [40, 40], [40, 24]])

    def carried(layer):
        widget.layer.value = layer
        run(widget)
        return viewer.layers[f"{layer.name} carried"]

    mask = ellipse((64, 64), (9, 9))
    assert overlap(carried(viewer.add_labels(mask, scale=(2, 1))).data, np.roll(mask, shift, (0, 1))) > 0.98
    assert overlap(carried(viewer.add_image(1.0 * mask, scale=(2, 1))).data > 0.5, np.roll(mask, shift, (0, 1))) > 0.98
    points = carried(viewer.add_points(corners * (2, 1), features={"id": [4, 3, 2, 1]}))
    np.testing.assert_allclose(points.data, corners + shift, atol=0.2)
    assert points.features["id"].tolist() == [4, 3, 2, 1]
    surface = viewer.add_surface((corners, np.array([[0, 1, 2], [0, 2, 3]])), scale=(2, 1))
    np.testing.assert_allclose(carried(surface).data[0], corners + shift, atol=0.2)
    shapes = carried(viewer.add_shapes([corners, corners], shape_type=["rectangle", "ellipse"], scale=(2, 1)))
    np.testing.assert_allclose([outline.mean(0) for outline in shapes.data], [32 + shift] * 2, atol=0.2)

    sp.write(tmp_path / "saved.nrrd", transform_of(viewer.layers["moving registered"]))
    widget.file.value = tmp_path / "saved.nrrd"
    np.testing.assert_allclose(carried(viewer.add_points(corners * (2, 1), name="later")).data, points.data, atol=1e-2)


def test_scans_open_with_their_geometry(viewer, tmp_path):
    grid = sp.Grid((6, 20, 30), np.diag([3, -0.5, 0.5, 1]), "mm")
    sp.write(tmp_path / "scan.nii.gz", sp.Volume(phantom(grid.shape), grid))
    sp.write(tmp_path / "mask.nrrd", sp.Volume(ellipse(grid.shape, (3, 8, 9)), grid))
    scan, mask = (viewer.open(tmp_path / name, plugin=PLUGIN)[0] for name in ("scan.nii.gz", "mask.nrrd"))
    assert [(layer.name, type(layer).__name__) for layer in (scan, mask)] == [("scan", "Image"), ("mask", "Labels")]
    np.testing.assert_allclose(scan.data_to_world((1, 2, 3)), (3, -1, 1.5))
    assert same_place(scan, mask)


def test_learning_from_folders_and_layers_then_segmenting_unaided(viewer, qtbot, run, tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "prior", None)
    for seed in range(3):
        for folder, name, array in zip(("images", "labels"), (f"c{seed}_0000", f"c{seed}"), case(seed), strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            sp.write(tmp_path / folder / f"{name}.nrrd", array)
    learn, segment = dock(viewer, "Learn shape prior"), dock(viewer, SEGMENT)

    def rows():
        qtbot.waitUntil(lambda: not learn.runner.running, timeout=120_000)
        items = map(learn.table.topLevelItem, range(learn.table.topLevelItemCount()))
        return {item.text(0): item.text(1) for item in items}

    learn.add_folders(tmp_path / "labels", tmp_path / "images")
    assert rows() == dict.fromkeys(["c0", "c1", "c2"], "–")
    image, labels = case(3)
    look = {"features": {"index": [7], "name": ["left"]}, "colormap": {None: "gray", 7: "red"}}
    learn.image.value, learn.labels.value = viewer.add_image(image), viewer.add_labels(labels, name="mine", **look)
    learn.add_button.click()
    assert list(rows()) == ["c0", "c1", "c2", "mine"]
    learn.table.topLevelItem(1).setSelected(True)
    learn.remove_button.click()
    assert list(rows()) == ["c0", "c2", "mine"]
    run(learn)
    scores = list(rows().values())
    assert min(map(float, scores)) > 0.85
    learn.save(tmp_path / "a.shapeprior")
    rows()
    learn.open(tmp_path / "a.shapeprior")
    assert list(rows().values()) == scores

    image, truth = case(9)
    segment.image.value = viewer.add_image(image, name="new")
    run(segment)
    result = viewer.layers["new outline"]
    assert min(sp.dice(result.data, truth).values()) > 0.9
    assert (result.get_color(7).tolist(), result.features["name"].tolist()) == ([1, 0, 0, 1], ["left"])
    assert "uncertainty" in shown(viewer)
    assert ("deformation grid" in shown(viewer)) == shelf.prior.atlas.deform
    assert "Confidence" in segment.status.text()
