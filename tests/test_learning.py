"""Priors with images, instances and files."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import IDS, case, ellipse, noisy, overlap, phantom, worst
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous
from napari_shapeprior.segmentation import runs
from napari_shapeprior.segmentation.appearance import Appearance
from napari_shapeprior.segmentation.atlas import Tuning, verdict
from napari_shapeprior.segmentation.evidence import Evidence


@pytest.fixture(scope="module")
def examples():
    return [case(seed) for seed in range(6)]


@pytest.fixture(scope="module")
def prior(examples):
    images, labels = zip(*examples, strict=True)
    named = sp.Volume(labels[0], sp.Grid.regular(labels[0].shape), {7: sp.Segment("left <b>", (1.0, 0.5, 0.0))})
    return sp.learn([named, *labels[1:]], images=images)


def test_structures_are_found_unaided(prior):
    image, truth = case(20)
    found = sp.segment(image, prior)
    assert worst(found, truth) > 0.94
    assert found.labels.data.dtype == np.uint32
    assert found.labels.segments[7].name == "left <b>"
    assert found.labels.data[ndimage.binary_erosion(truth > 0, iterations=2)].all()
    assert found.weights.sum() == pytest.approx(1, abs=1e-4)
    assert (found.problem, found.confidence > 0.85) == (None, True)
    doubt, edge = found.uncertainty.data, (truth > 0) ^ ndimage.binary_erosion(truth)
    assert doubt[edge].mean() > 5 * doubt[~edge].mean()
    assert all(abs(dice - sp.dice(found.labels, truth)[label]) < 0.04 for label, dice in prior.expected_dice.items())


def test_the_mean_shape_is_shown_before_any_example_is_registered(prior, monkeypatch):
    image, truth = case(20)
    monkeypatch.delattr(runs, "propose")
    first = next(sp.iter_segment(image, prior))
    assert overlap(first.labels_on(sp.Grid.regular(truth.shape)), truth) > 0.85


def test_in_3d():
    images, labels = zip(*(case(seed, (36, 44, 52)) for seed in range(4)), strict=True)
    assert worst(sp.segment(images[3], sp.learn(labels[:3], images=images[:3])), labels[3]) > 0.88


def test_from_one_example(examples):
    (image, labels), (target, truth) = examples[:2]
    assert worst(sp.segment(target, sp.learn([labels], images=[image])), truth) > 0.88


def test_another_grid_orientation_and_field_of_view(prior):
    image, truth = (np.pad(array, ((90, 20), (10, 150))).T[::2, ::-1] for array in case(21))
    grid = sp.Grid(image.shape, homogeneous([[0, -1], [2, 0]], [400, -70]))
    found = sp.segment(sp.Volume(image, grid), prior)
    assert worst(found, sp.Volume(truth, grid)) > 0.9


@pytest.mark.parametrize("zoom", [(0.7, 0.7), (1.4, 1.4), (1.25, 0.9)])
def test_structures_of_another_size_are_found_in_clutter(prior, zoom):
    image, truth = (ndimage.zoom(array, zoom, order=order) for array, order in zip(case(25), (1, 0), strict=True))
    scene, labels = phantom((300, 340), seed=7), np.zeros((300, 340), truth.dtype)
    place = tuple(slice(start, start + size) for start, size in zip((120, 30), image.shape, strict=True))
    scene[place], labels[place] = image * scene.std() / image.std(), truth
    assert worst(sp.segment(scene, prior), labels) > 0.88


def test_a_core_that_the_classifier_cannot_see_follows_its_rim():
    grid = sp.Grid.regular((1, 80, 80))
    psi = np.float32(np.hypot(*np.indices((80, 80)) - 40) - 25)[None]
    near = np.flatnonzero(np.abs(psi) < 12)
    evidence = Evidence(grid, psi, near, None, Appearance(psi[None], grid, psi, 25))
    rejected = verdict(evidence, np.full(len(near), -20, "f4")).force
    accepted = verdict(evidence, -psi.reshape(-1)[near]).force
    assert rejected[psi > -20].min() > 3
    np.testing.assert_array_equal(accepted < 0, psi < 0)


def test_a_click_picks_between_two_alike(prior):
    image, truth = case(23)
    found = sp.segment(np.c_[image, image], prior, include=np.add(ndimage.center_of_mass(truth > 0), (0, 130)))
    assert overlap(found.labels.data, np.c_[0 * truth, truth]) > 0.94


@pytest.mark.parametrize("image", [np.random.default_rng(0).random((110, 130)), phantom((110, 130), seed=5)])
def test_an_image_without_the_structures_is_flagged(prior, image):
    found = sp.segment(image, prior)
    assert "does not look like" in found.problem
    assert found.confidence == 0


def test_doubt_counts_against_an_image_but_sureness_excuses_none(prior):
    atlas = replace(prior.atlas, likeness=(0.7, 0.5), tunings={1: Tuning(1, 1, 1, None, 0.9), 2: Tuning(1, 1, 1)})
    assert not atlas.is_strange(0.6, None, {1: (0.9, 0.4), 2: (0.1, 0.4)})
    assert atlas.is_strange(0.6, None, {1: (0.7, 0.4)})
    assert atlas.is_strange(0.45, None, {1: (1.0, 0.4)})


def test_a_high_residual_counts_against_an_image_only_with_doubt(prior):
    atlas = replace(prior.atlas, likeness=(0.7, 0.5), tunings={1: Tuning(1, 1, 1, None, 0.9, 0.4)})
    assert atlas.is_strange(0.7, 1, {1: (0.8, 0.8)})
    assert not atlas.is_strange(0.7, 1, {1: (0.9, 0.8)})
    assert not atlas.is_strange(0.7, 1, {1: (0.8, 0.4)})


def test_the_filter_and_the_likeness_are_weighed_together(prior):
    atlas = replace(prior.atlas, likeness=(0.7, 0.5), tunings={1: Tuning(1, 1, 1, None, 0.9)})
    assert atlas.is_strange(0.7, 0.3, {1: (0.9, 0.4)})
    assert atlas.is_strange(0.25, 1.5, {1: (0.9, 0.4)})
    assert not atlas.is_strange(0.45, 0.9, {1: (0.9, 0.4)})


def test_a_mislabelled_example_is_named_and_one_may_lack_a_structure(examples, prior):
    images, labels = map(list, zip(*examples, strict=True))
    labels[2] = np.where(labels[2] > 0, sum(IDS) - labels[2], 0).astype("u4")
    labels[4] = labels[4] * (labels[4] == 7)
    assert prior.suspects == []
    assert 2 in sp.learn(labels, images=images).suspects


def test_examples_are_added_and_removed(prior):
    image, truth = case(24)
    grown = prior.with_examples([truth], images=[image])
    assert (len(prior), grown.names[-1]) == (6, "7")
    assert sp.segment(image, grown).weights.argmax() == 6
    np.testing.assert_array_equal(
        sp.segment(image, grown.without_examples([6])).labels.data, sp.segment(image, prior).labels.data
    )
    with pytest.raises(sp.InputError, match="images for all"):
        prior.with_examples([truth])


def test_instances_and_one_click():
    rng, cells = np.random.default_rng(0), np.zeros((200, 240), "u2")
    for number, (y, x) in enumerate(np.ndindex(5, 6), 1):
        cells[ellipse(cells.shape, rng.uniform((9, 12), (12, 16)), (20 + 40 * y, 20 + 40 * x))] = 5 * number
    prior = sp.learn([cells * (cells != 75)], instances=True)
    assert (len(prior), prior.ids) == (29, [1])
    assert overlap(sp.segment(noisy(cells > 0), prior, include=(103, 95)).labels.data, cells == 75) > 0.95


@pytest.mark.parametrize("images", [True, False])
def test_a_prior_survives_its_file(prior, examples, tmp_path, images):
    prior = prior if images else sp.learn([labels for _, labels in examples], names=["Jane Doe"] * 6)
    sp.write(tmp_path / "a.shapeprior", prior)
    back, (image, truth) = sp.read_prior(tmp_path / "a.shapeprior"), case(25)
    ours, theirs = (sp.segment(image, p, box=truth) for p in (prior, back))
    np.testing.assert_array_equal(theirs.labels.data, ours.labels.data, strict=True)
    assert (back.segments, back.expected_dice) == (prior.segments, prior.expected_dice)
    with zipfile.ZipFile(tmp_path / "a.shapeprior") as file:
        assert b"Jane" not in file.read("document.npy")


def test_damaged_and_newer_priors_are_refused(prior, tmp_path):
    path = tmp_path / "a.shapeprior"
    sp.write(path, prior)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for damaged in whole[: len(whole) // 2], whole[:5000] + bytes(50) + whole[5050:], b"":
        path.write_bytes(damaged)
        with pytest.raises(sp.InputError, match="cannot be read as a prior"):
            sp.read_prior(path)
    newer = json.dumps(json.loads(arrays["document"].tobytes()) | {"version": 2}).encode()
    changes = {
        "newer": {"document": np.frombuffer(newer, "u1")},
        "cannot be read": {"labels_0": np.array([print], object)},
        "a view is damaged": {"view_0": np.zeros((2, 3))},
    }
    for message, change in changes.items():
        with path.open("wb") as file:
            np.savez(file, **arrays | change)
        with pytest.raises(sp.InputError, match=message):
            sp.read_prior(path)


def test_names_and_colours_reach_a_slicer_file(tmp_path):
    segments = {1: sp.Segment('肺 "a"\nb:=c', (1.0, 0.0, 0.25)), 5: sp.Segment("liver", (0.0, 1.0, 0.0))}
    sp.write(
        tmp_path / "a.seg.nrrd", sp.Volume(5 * ellipse((4, 5, 6), (2, 2, 2)), sp.Grid.regular((4, 5, 6)), segments)
    )
    assert sp.read(tmp_path / "a.seg.nrrd").segments == segments
    assert sitk.ReadImage(tmp_path / "a.seg.nrrd").GetMetaData("Segment1_LabelValue") == "5"


def test_names_from_slicer(data):
    segments = sp.read(data / "formats" / "Segmentation.seg.nrrd").segments
    assert (len(segments), segments[1].name) == (7, "ribs")


def test_a_scribble_moves_the_border_between_two_structures(prior):
    image, truth = case(26)
    found = sp.segment(image, prior)
    scribble = (
        (truth == IDS[1])
        & ndimage.binary_dilation(truth == 7, iterations=4)
        & ~ndimage.binary_dilation(truth == 7, iterations=3)
    )
    labels = sp.correct(found, include={7: scribble}).labels.data
    assert (labels[scribble] == 7).all()
    assert ndimage.label(labels == 7)[1] == 1
    with pytest.raises(sp.InputError, match="outside the image"):
        sp.correct(found, exclude=(500, 3))


def test_a_prior_of_format_version_1_still_works():
    """The file was learned from case(0) to case(2). Never remake it: it stands for what users have saved."""
    prior = sp.read_prior(Path(__file__).parent / "saved" / "version-1.shapeprior")
    image, truth = case(30)
    assert (len(prior), prior.ids) == (3, list(IDS))
    assert worst(sp.segment(image, prior), truth) > 0.94
