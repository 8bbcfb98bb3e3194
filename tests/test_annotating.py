"""The annotation jobs in a real viewer, with the mouse and the keys."""

import gc
import threading

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from hands import PLUGIN, RIGHT, Hands, dock, names, pause, same_place, wait_until
from napari.layers import Labels, Vectors
from npe2 import PluginManifest
from phantoms import case, ellipse, noisy, overlap
from qtpy.QtCore import Qt, QThreadPool
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QTreeWidget
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.plugin.annotate_widget import ALIKE
from napari_shapeprior.plugin.shelf import shelf
from napari_shapeprior.samples import grains, movie, occluded_structure

FIRST, SECOND = ellipse((80, 120), (18, 22), (36, 32)), ellipse((80, 120), (22, 15), (44, 88))
IMAGE = noisy(FIRST | SECOND)


@pytest.fixture
def hands(viewer):
    viewer.add_image(IMAGE, name="scan")
    return Hands(viewer, "Annotate")


@pytest.mark.parametrize("tool", ["Box", "Lasso", "Click"])
def test_from_nothing_to_the_first_example(viewer, hands, tool):
    angles = np.linspace(0, 6.2, 12)
    paths = {
        "Box": [(16, 8), (30, 30), (56, 56)],
        "Lasso": np.c_[36 + 22 * np.sin(angles), 32 + 26 * np.cos(angles)],
        "Click": [(30, 22), (36, 32), (40, 44)],
    }
    centre = viewer.scene.camera.center
    hands.press(hands.widget.tools[tool])
    hands.drag(*paths[tool])
    labels = viewer.layers["scan labels"]
    assert overlap(viewer.layers["proposal"].data, FIRST) > 0.96
    assert not labels.data.any()
    assert viewer.scene.camera.center == centre

    hands.key("K")
    assert overlap(labels.data == 1, FIRST) > 0.96
    assert (len(shelf.prior), shelf.prior.has_images) == (1, True)
    assert viewer.layers.selection.active == labels
    wait_until(lambda: names(viewer) == ["scan", "scan labels"])


def test_the_loop_with_undo_and_going_back(viewer, hands):
    hands.box(FIRST)
    hands.key("K")
    labels = viewer.layers["scan labels"]
    labels.paint((44, 88), 9)
    before = labels.data.copy()
    hands.box(SECOND)
    proposed = np.asarray(viewer.layers["proposal"].data)
    hands.click((72, 88))
    assert np.asarray(viewer.layers["proposal"].data)[72, 88]
    hands.key("U")
    np.testing.assert_array_equal(viewer.layers["proposal"].data, proposed)
    hands.key("K")
    np.testing.assert_array_equal(labels.data, np.where(before == 0, 10 * (proposed > 0), before))
    assert (len(shelf.prior), shelf.prior.ids) == (1, [1, 9, 10])
    both = labels.data.copy()

    hands.press(hands.widget.tools["Click"])
    hands.click((36, 14), button=RIGHT)
    hands.drag((20, 28), (15, 30), (14, 36))
    hands.key("K")
    assert (labels.data[36, 14], labels.data[15, 30]) == (0, 1)
    np.testing.assert_array_equal(labels.data[both > 1], both[both > 1])
    for earlier in both, before:
        hands.undo_in_layer()
        np.testing.assert_array_equal(labels.data, earlier)

    hands.box(SECOND)
    hands.key("Q")
    assert hands.widget.proposal is None
    np.testing.assert_array_equal(labels.data, before)


def test_the_next_image_is_proposed_with_one_key(viewer):
    first, second = (occluded_structure(seed=seed) for seed in (1, 2))
    viewer.add_image(first.image)
    labels = viewer.add_labels(first.truth * np.uint32(16777217))
    hands = Hands(viewer, "Annotate")
    hands.press(hands.widget.tools["Click"])
    hands.click(np.argwhere(first.truth)[2000])
    hands.key("K")
    np.testing.assert_array_equal(labels.data != 0, first.truth)
    viewer.add_image(second.image, name="next")
    hands.key("G", wait=False)
    hands.key("K")
    assert overlap(viewer.layers["next labels"].data == 16777217, second.truth) > 0.9
    assert len(shelf.prior) == 2


def test_the_prior_tunes_itself_while_the_user_goes_on(viewer):
    images, labels = zip(*(case(seed) for seed in range(3)), strict=True)
    shelf.put(sp.learn(labels[:1], images=images[:1]))
    hands = Hands(viewer, "Annotate")
    for image in images[1:]:
        assert not shelf.prior.expected_dice
        viewer.add_image(image)
        hands.key("G")
        hands.key("K")
    wait_until(lambda: shelf.prior.expected_dice)
    assert len(shelf.prior) == 3
    assert min(shelf.prior.expected_dice.values()) > 0.9
    assert not hands.widget.tuner.running


def test_the_brush_and_panning_keep_the_mouse(viewer, hands):
    labels = viewer.add_labels(np.zeros(IMAGE.shape, "u1"))
    labels.mode = "paint"
    hands.click((36, 32))
    assert labels.data[36, 32] == 1 and hands.widget.proposal is None
    hands.press(hands.widget.tools["Click"])
    centre = np.array(viewer.scene.camera.center)
    hands.drag((30, 30), (40, 30), modifier=Qt.KeyboardModifier.ShiftModifier)
    np.testing.assert_allclose(viewer.scene.camera.center, centre - (0, 10, 0), atol=0.3)
    assert hands.widget.proposal is None


def test_a_proposal_over_another_object_says_so(viewer, hands):
    viewer.add_labels(7 * FIRST.astype("u1"))
    hands.box(FIRST)
    assert "labelled already" in hands.widget.status.text()


def test_an_id_that_the_layer_cannot_hold_is_refused(viewer, hands):
    labels = viewer.add_labels(255 * SECOND.astype("u1"))
    labels.selected_label = 255
    hands.box(FIRST)
    hands.key("K")
    assert "up to 255" in hands.widget.status.text()
    assert hands.widget.proposal is not None and not labels.data[FIRST].any()


def test_a_click_between_slices_of_a_scaled_layer(viewer):
    truth = ellipse((20, 64, 64), (2.5, 16, 18), (10, 32, 32))
    viewer.add_image(noisy(truth), scale=(5, 0.5, 0.5))
    viewer.add_points([[25.5, 8, 8]], scale=(2, 2, 2))
    hands = Hands(viewer, "Annotate")
    hands.widget.seeds.value = viewer.layers["Points"]
    hands.key("G")
    assert hands.widget.proposal.found.marks[0].tolist() == [[10, 32, 32]]
    assert overlap(hands.widget.proposal.found.labels, truth) > 0.9
    viewer.dims.ndisplay = 3
    hands.key("K")
    assert overlap(hands.widget.labels.value.data, truth) > 0.9


def test_drawing_leaves_the_slider_where_it_is(viewer):
    truth = ellipse((20, 64, 64), (6, 16, 18), (7, 32, 32))
    viewer.add_image(noisy(truth), scale=(-7.7, 2, 2), translate=(31.3, 0, 0), units="mm")
    hands = Hands(viewer, "Annotate")
    viewer.dims.set_point(0, 31.3 - 7 * 7.7)
    before = viewer.dims.point[0], viewer.dims.range
    hands.box(truth[7], scale=2)
    assert (viewer.dims.point[0], viewer.dims.range) == before
    hands.key("K")
    wait_until(lambda: len(viewer.layers) == 2)
    assert (viewer.dims.point[0], viewer.dims.range) == before
    assert overlap(viewer.layers[1].data, truth) > 0.9


def test_carrying_through_a_movie_is_one_undo_step(viewer):
    sample = movie()
    viewer.open_sample(PLUGIN, "movie")
    hands = Hands(viewer, "Annotate")
    hands.widget.one_slice.value = True
    viewer.dims.set_point(0, 2)
    hands.box(sample.truth[2] == 1)
    hands.press(hands.widget.slice_buttons[2])
    labels = viewer.layers["movie labels"]
    assert overlap(labels.data[2:], sample.truth[2:] == 1) > 0.92
    assert viewer.dims.point[0] == 20
    hands.undo_in_layer()
    assert np.flatnonzero(labels.data.any((1, 2))).tolist() == [2]


def test_stop_keeps_the_slices_so_far(viewer):
    viewer.add_image(np.stack([IMAGE] * 400))
    labels = viewer.add_labels(np.zeros((400, *IMAGE.shape), "u1"))
    labels.data[0] = FIRST
    hands = Hands(viewer, "Annotate")
    viewer.dims.set_point(0, 0)
    hands.widget.slice_buttons[2].click()
    wait_until(lambda: viewer.dims.point[0] > 2)
    hands.key("Q")
    assert labels.data.any((1, 2)).sum() == viewer.dims.point[0] + 1 < 400


def test_filling_along_another_axis(viewer):
    truth = ellipse((44, 30, 50), (16, 13, 20))
    viewer.add_image(noisy(truth), name="scan")
    viewer.dims.order = (1, 0, 2)
    hands = Hands(viewer, "Annotate")
    hands.widget.one_slice.value = True
    for index in 5, 11, 18, 24:
        viewer.dims.set_point(1, index)
        hands.box(truth[:, index])
        hands.key("K")
    hands.press(hands.widget.slice_buttons[1])
    assert overlap(viewer.layers["scan labels"].data[:, 5:25] == 1, truth[:, 5:25]) > 0.96


def test_a_lazy_movie_of_volumes_with_zarr_labels(viewer):
    truth = np.array([ellipse((16, 40, 50), (5, 9, 11), (8, 20, 20 + 2 * t)) for t in range(4)])
    viewer.add_image(da.from_array(np.array([noisy(frame) for frame in truth]), (1, 4, 40, 50)))
    labels = viewer.add_labels(zarr.zeros(truth.shape, dtype="u2"))
    hands = Hands(viewer, "Annotate")
    viewer.dims.point, viewer.dims.last_used = (1, 8, 0, 0), 0
    hands.box(truth[1, 8])
    hands.key("K")
    assert np.flatnonzero(labels.data[:].any((1, 2, 3))).tolist() == [1]
    hands.press(hands.widget.slice_buttons[2])
    assert overlap(labels.data[1:], truth[1:]) > 0.92


def test_a_placed_multiscale_colour_image(viewer):
    colour = (np.stack([IMAGE, 1 - IMAGE, 0 * IMAGE], -1).clip(0, 1) * 255).astype("u1")
    image = viewer.add_image(
        [da.from_array(colour), da.from_array(colour[::2, ::2])], rgb=True, scale=(2, 2), units="µm"
    )
    hands = Hands(viewer, "Annotate")
    hands.box(SECOND, scale=2)
    assert "level 0" in hands.widget.status.text()
    hands.key("K")
    assert overlap(hands.widget.labels.value.data, SECOND) > 0.96
    assert same_place(hands.widget.labels.value, image)


@pytest.mark.parametrize("seeds", ["clicks", "points", "rough labels"])
def test_many_alike(viewer, seeds):
    truth = grains().truth
    truth = truth * (truth <= 12)
    centres = np.array(ndimage.center_of_mass(truth > 0, truth, range(4, 13)))
    viewer.open_sample(PLUGIN, "grains")
    labels = viewer.add_labels(truth * (truth <= 3))
    hands = Hands(viewer, "Annotate")
    hands.widget.kind.value = ALIKE
    if seeds == "clicks":
        hands.press(hands.widget.tools["Click"])
        for centre in centres:
            hands.click(centre, wait=False)
    else:
        rough = ndimage.grey_erosion(truth, 3) * (truth > 3) * (ndimage.grey_dilation(truth, 3) == truth)
        hands.widget.seeds.value = viewer.add_points(centres) if seeds == "points" else viewer.add_labels(rough)
        hands.key("G", wait=False)
    hands.key("K")
    assert min(sp.dice(labels.data, truth).values()) > 0.85


def test_one_other_plugin_gives_the_seeds_and_another_takes_the_result(viewer, npe2pm):
    for name in "napari-skimage", "skan":
        npe2pm.register(PluginManifest.from_distribution(name))
    truth = sum(n * ellipse((90, 120), (7, 16), centre) for n, centre in enumerate([(20, 30), (45, 85), (70, 40)], 1))
    image = viewer.add_image(noisy(truth > 0, noise=0.05))
    shelf.put(sp.learn([ellipse((40, 40), (15, 6))]))
    viewer.window.add_plugin_dock_widget("napari-skimage", "Automated Threshold")[1].call_button.native.click()
    rough = viewer.layers[-1]

    hands = Hands(viewer, "Annotate")
    assert hands.widget.image.value == image
    hands.widget.kind.value, hands.widget.seeds.value, hands.widget.labels.value = ALIKE, rough, None
    hands.key("G")
    hands.key("K")
    assert min(sp.dice(hands.widget.labels.value.data, truth).values()) > 0.95

    skeleton = viewer.window.add_plugin_dock_widget("skan", "Skeleton Widget")[1]
    skeleton["labels"].value = hands.widget.labels.value
    skeleton.call_button.native.click()
    assert viewer.layers[-1].features["skeleton_id"].nunique() == 3


def test_results_as_features_a_table_and_a_surface(viewer, tmp_path):
    ball = ellipse((20, 30, 30), (6, 10, 10)).astype("u1")
    place = {"scale": (2, 0.5, 0.5), "translate": (3, 4, 5), "units": "mm"}
    reference = viewer.add_labels(np.roll(ball, 2, 1), **place)
    labels = viewer.add_labels(ball, features={"index": [1], "name": ["<b>ball"], "grade": ["good"]}, **place)
    hands = Hands(viewer, "Measure")
    hands.widget.reference.value = reference
    hands.key("G")
    row = labels.features.iloc[0]
    assert (row["grade"], row["size"], row["unit"], row["hd95"]) == ("good", 0.5 * ball.sum(), "mm³", 1)
    assert hands.widget.table.topLevelItem(0).text(0) == "<b>ball"
    hands.widget.save(tmp_path / "a.csv")
    hands.wait()
    assert f"1,<b>ball,{ball.sum()}" in (tmp_path / "a.csv").read_text("utf-8-sig")
    hands.press(hands.widget.surface_button)
    assert same_place(viewer.layers[-1], labels)
    np.testing.assert_allclose(viewer.layers[-1].vertices.mean(0), (9.5, 14.5, 14.5), atol=0.01)
    viewer.dims.ndisplay = 3
    pause(100)


@pytest.mark.parametrize("action", ["delete the labels", "delete the proposal", "close the dock"])
@pytest.mark.parametrize("wait", [False, True])
def test_leaving_is_harmless(viewer, hands, action, wait):
    hands.box(FIRST)
    hands.click((15, 30), wait=wait)
    if action == "close the dock":
        viewer.window.remove_dock_widget(hands.widget)
        assert not viewer.keymap
    else:
        viewer.layers.remove("proposal" if "proposal" in action else "scan labels")
    hands.wait()
    hands.key("Q")
    wait_until(lambda: set(names(viewer)) <= {"scan", "scan labels"})


def test_two_hundred_runs_leak_nothing(viewer, hands):
    def loop(count):
        for _ in range(count // 4):
            # Keys alone: under software OpenGL, napari itself keeps some memory for each mouse press.
            for _ in range(3):
                hands.key("G")
            hands.key("K")
            hands.undo_in_layer()
        wait_until(lambda: len(viewer.layers) == 3)
        # The last worker holds its inputs until it has ended and Qt has deleted it.
        QThreadPool.globalInstance().waitForDone()
        pause(100)
        gc.collect()
        ours = [one for one in gc.get_objects() if type(one) in (sp.Segmentation, sp.Prior, sp.Volume, Labels, Vectors)]
        return len(ours), psutil.Process().memory_info().rss, threading.active_count()

    hands.widget.guided.value = False
    hands.widget.seeds.value = viewer.add_shapes([[[16, 8], [56, 56]]])
    before, after = loop(20), loop(200)
    assert after[0] <= before[0]
    assert after[1] - before[1] < 40e6
    assert after[2] <= before[2] + 2
    assert gc.get_freeze_count() == 0


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((80, 120)), "blank"),
        (np.full((80, 120), np.inf), "blank"),
        (da.zeros((4000, 4000, 4000), dtype="u1", chunks=(1, 4000, 4000)), "limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_unusable_image_gets_one_message(viewer, image, message):
    viewer.add_image(image, contrast_limits=(0, 1))
    hands = Hands(viewer, "Annotate")
    hands.drag((10, 10), (70, 110))
    assert message in hands.widget.status.text()
    assert hands.widget.proposal is None


def test_a_box_outside_the_image_gets_one_message(viewer, hands):
    hands.drag((-30, 10), (-10, 50))
    assert "encloses nothing" in hands.widget.status.text()


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_widget_fits_a_small_window_and_explains_itself(viewer, theme):
    viewer.theme = theme
    viewer.open_sample(PLUGIN, "movie")
    for title in (
        "Annotate",
        "Study",
        "Segment with shape prior",
        "Learn shape prior",
        "Measure",
        "Register",
        "Apply transform",
    ):
        widget = dock(viewer, title)
        pause(30)
        size = widget.minimumSizeHint()
        assert size.height() < 620 and size.width() < 400, (title, size)
        kinds = QAbstractButton, QComboBox, QAbstractSpinBox, QTreeWidget
        for control in (child for kind in kinds for child in widget.findChildren(kind)):
            if control.isVisible() and control.parent() is not getattr(widget, "more", None):
                assert control.toolTip() or control.parent().toolTip(), (title, control)
        assert widget.run_button.isEnabled() or widget.status.text()
        viewer.window.remove_dock_widget(widget)
