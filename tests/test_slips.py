"""Examples as people really draw and save them."""

import numpy as np
import pytest
from phantoms import ellipse, noisy

import napari_shapeprior as sp
from napari_shapeprior.plugin.teaching import Teacher

SHAPE = 120, 140


def beans(count=5):
    return [ellipse(SHAPE, (12 + number, 30 - number)).astype("u1") for number in range(count)]


def voxels(prior):
    return [int(np.count_nonzero(example.labels)) for example in prior.shapes.examples]


@pytest.mark.parametrize(("side", "marred"), [(3, 5), (3, 1), (10, 2)])
def test_stray_dabs_change_nothing(side, marred):
    examples, truth = beans(), ellipse(SHAPE, (14, 27))
    for number in range(marred):
        examples[number][4 : 4 + side, 25 * number : 25 * number + side] = 1
    drawn = [one.copy() for one in examples]
    found, clean = (sp.segment(noisy(truth), sp.learn(some), box=truth) for some in (examples, beans()))
    np.testing.assert_array_equal(found.labels.data, clean.labels.data)
    np.testing.assert_array_equal(examples, drawn)


def test_a_small_piece_that_most_examples_have_is_kept():
    examples = [one | ellipse(SHAPE, (5, 5), (15, 70)) for one in beans()]
    assert voxels(sp.learn(examples)) == [one.sum() for one in examples]


def test_a_tiny_structure_with_an_id_of_its_own_is_kept():
    examples = beans()
    examples[0][5:7, 5:7] = 2
    assert sp.learn(examples).ids == [1, 2]


def test_a_structure_of_many_small_pieces_is_kept():
    spots = np.zeros(SHAPE, "u1")
    spots[10:110:10, 10:130:10] = 1
    assert voxels(sp.learn([spots])) == [spots.sum()]


@pytest.mark.parametrize(("whites", "label"), [((255, 1, 1), 1), ((255, 255, True), 255), ((1, 65535), 1)])
def test_binary_masks_from_different_programs_are_one_structure(whites, label):
    prior = sp.learn([(one > 0) * np.array(white) for one, white in zip(beans(), whites, strict=False)])
    assert prior.ids == prior.with_examples([255 * beans()[0], beans()[1]]).ids == [label]


def test_one_structure_under_two_ids_is_refused():
    first, second = beans(2)
    with pytest.raises(sp.InputError, match="Example 1 has only the id 1, and example 2 only 3"):
        sp.learn([first, 3 * second])
    assert len(sp.learn([first, 3 * second], instances=True)) == 2


@pytest.mark.parametrize("axis", range(3))
def test_a_volume_drawn_on_every_third_slice_is_refused(axis):
    ball = ellipse((40, 40, 40), (14, 15, 16))
    sparse = (ball & (np.indices(ball.shape)[axis] % 3 == 0)).astype("u1")
    with pytest.raises(sp.InputError, match=r"Example 2 is drawn on only \d+ of .* Fill"):
        sp.learn([ball, sparse])
    image = sp.Volume.from_array(noisy(ball))
    prior, news = Teacher().teach(None, "case", "a", image, sp.Volume.from_array(sparse))
    assert prior is None
    assert "not added" in news


def test_an_outline_that_was_not_filled_is_suspect():
    examples = beans()
    assert sp.learn(examples).suspects == []
    examples[2][ellipse(SHAPE, (12, 26))] = 0
    assert sp.learn(examples).suspects == [2]


@pytest.mark.parametrize("ids", [(1, 1, 1, 1, 1), (1, 2, 3, 4, 4)])
def test_instances_that_share_an_id_are_told_apart(ids):
    cells = [ellipse(SHAPE, (9, 7 + number), (60, 16 + 26 * number)) for number in range(5)]
    labels = sum(label * cell for label, cell in zip(ids, cells, strict=True))
    labels[5:7, 5:7] = 1
    assert voxels(sp.learn([labels], instances=True)) == [cell.sum() for cell in cells]


def test_instances_that_all_have_two_pieces_stay_whole():
    pairs = [ellipse(SHAPE, (7, 7), (40, x)) | ellipse(SHAPE, (7, 7), (60, x)) for x in (30, 70, 110)]
    labels = sum(label * pair for label, pair in enumerate(pairs, 1))
    assert voxels(sp.learn([labels], instances=True)) == [pair.sum() for pair in pairs]
