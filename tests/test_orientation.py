"""Images and examples that lie any way round."""

import numpy as np
import pytest
from phantoms import case, worst
from scipy import ndimage

import napari_shapeprior as sp


def turned(seed, degrees):
    image, labels = case(seed)
    return ndimage.rotate(image, degrees, order=1, mode="nearest"), ndimage.rotate(labels, degrees, order=0)


def learned(cases):
    images, labels = zip(*cases, strict=True)
    return sp.learn(labels, images=images)


@pytest.fixture(scope="module")
def upright():
    return learned([case(seed) for seed in range(3)])


@pytest.fixture(scope="module")
def any_way():
    return learned([turned(seed, degrees) for seed, degrees in enumerate((0, 100, 215, 290))])


@pytest.mark.parametrize("degrees", [50, 90, 180])
@pytest.mark.parametrize("boxed", [False, True])
def test_a_turned_image(upright, degrees, boxed):
    image, truth = turned(22, degrees)
    assert worst(sp.segment(image, upright, box=truth if boxed else None), truth) > 0.9


def test_thick_slices_turned_within_their_plane():
    def thick(seed, turns):
        arrays = (np.rot90(array[::3], turns, (1, 2)) for array in case(seed, (36, 44, 52)))
        return [sp.Volume.from_array(array, spacing=(3, 1, 1)) for array in arrays]

    image, truth = thick(5, 1)
    assert worst(sp.segment(image, learned([thick(seed, 0) for seed in range(4)])), truth) > 0.8


def test_upright_examples_are_left_as_they_are(upright):
    assert all((example.grid.direction == np.eye(3)).all() for example in upright.shapes.examples)
    assert not upright.shapes.lie_any_way


@pytest.mark.parametrize("degrees", [20, 160])
def test_examples_that_lie_any_way(any_way, degrees):
    image, truth = turned(23, degrees)
    found = sp.segment(image, any_way)
    assert worst(found, truth) > 0.92
    assert found.weights.min() > 0.05
    assert min(any_way.expected_dice.values()) > 0.92


def test_an_added_example_is_turned_too(upright):
    image, labels = case(24)
    grown = upright.with_examples([np.rot90(labels, 2)], images=[np.rot90(image, 2)])
    assert sp.segment(image, grown).weights.argmax() == 3


def test_an_example_of_other_structures_is_not_turned(upright):
    image, labels = map(np.rot90, case(24))
    added = upright.with_examples([labels == 7], images=[image]).shapes.examples[-1]
    assert (added.grid.direction == np.eye(3)).all()


def test_the_turns_survive_the_file(any_way, tmp_path):
    sp.write(tmp_path / "a.shapeprior", any_way)
    back, (image, _) = sp.read_prior(tmp_path / "a.shapeprior"), turned(25, 70)
    assert back.shapes.lie_any_way
    assert back.atlas.tunings[7].agreement == any_way.atlas.tunings[7].agreement
    np.testing.assert_array_equal(sp.segment(image, back).labels.data, sp.segment(image, any_way).labels.data)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("boxed", [False, True])
def test_a_mirror_image_is_outlined_and_reported(upright, axis, boxed):
    image, truth = (np.flip(array, axis) for array in case(22))
    found = sp.segment(image, upright, box=truth if boxed else None)
    assert worst(found, truth) > 0.9
    assert "mirrored" in found.problem


@pytest.mark.parametrize("zoom", [0.4, 2.6])
def test_a_picture_with_another_number_of_pixels(upright, zoom):
    image, truth = (ndimage.zoom(array, zoom, order=order) for array, order in zip(case(22), (1, 0), strict=True))
    assert worst(sp.segment(image, upright), truth) > 0.85
