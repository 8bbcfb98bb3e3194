"""Corrections between structures that touch or hold each other."""

import numpy as np
import pytest
from phantoms import ellipse, noisy
from scipy import ndimage

import napari_shapeprior as sp


def cell(ndim, nucleus):
    """Cytoplasm (3) around a nucleus (8) of that radius, and the index of their middle."""
    shape = (60, 80, 80)[-ndim:]
    labels = np.where(ellipse(shape, [nucleus] * ndim), 8, 3 * ellipse(shape, (27, 32, 32)[-ndim:]))
    return labels, np.array(shape) // 2


def aside(middle, by):
    return np.r_[middle[:-1], middle[-1] + by]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize(("label", "drawn", "true"), [(3, 20, 8), (8, 10, 22)])
def test_what_one_structure_loses_goes_to_the_other(ndim, label, drawn, true):
    (labels, middle), (truth, _) = cell(ndim, drawn), cell(ndim, true)
    opened = sp.reopen(noisy(truth / 8), labels)
    fixed = sp.correct(opened, include={label: aside(middle, (drawn + true) // 2)}).labels.data
    assert set(fixed[fixed != labels]) == {label}
    assert (fixed != truth).sum() < (labels != truth).sum() - 50


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_structure_within_another_is_not_a_hole_in_it(ndim):
    labels, middle = cell(ndim, 20)
    fixed = sp.correct(sp.reopen(noisy(cell(ndim, 8)[0] / 8), labels), include={3: aside(middle, 7)}).labels.data
    assert (fixed == 8).sum() > 0.2 * (labels == 8).sum()


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_hole_in_a_nucleus_is_filled_and_the_nucleus_stays(ndim):
    truth, middle = cell(ndim, 20)
    truth[hole := ellipse(truth.shape, [6] * ndim)] = 3
    fixed = sp.correct(sp.reopen(noisy(truth / 8), truth * ~hole), include={3: middle})
    np.testing.assert_array_equal(fixed.labels.data, truth)


def test_a_stray_piece_of_a_neighbour_changes_hands_whole():
    truth, middle = cell(2, 10)
    labels = np.where(ellipse(truth.shape, (12, 4), aside(middle, 20)), 8, truth)
    fixed = sp.correct(sp.reopen(noisy(truth / 8), labels), include={3: aside(middle, 20)})
    np.testing.assert_array_equal(fixed.labels.data, truth)


def test_a_click_beside_a_neighbour_takes_nothing_from_it():
    labels = ellipse((80, 100), (20, 20), (40, 28)) + 2 * ellipse((80, 100), (20, 20), (40, 78))
    fixed = sp.correct(sp.reopen(noisy(ellipse((80, 100), (20, 46))), labels), include={1: (40, 55)}).labels.data
    assert (fixed[40, 30:58] == 1).all()
    np.testing.assert_array_equal(fixed == 2, labels == 2)


def test_a_click_where_outlines_overlap_moves_their_seam():
    masks = [ellipse((80, 100), (25, 25), (40, x)) for x in (32, 66)]
    image = noisy(masks[0] | masks[1])
    first, second = (sp.reopen(image, label * mask) for label, mask in enumerate(masks, 1))
    first.outlines.update(second.outlines)
    both = sp.correct(first, include={2: (40, 44)})
    labels = both.labels_on(both.labels.grid).data
    assert (labels[38:43, 44:58] == 2).all()
    assert labels[masks[0] | masks[1]].all()


@pytest.mark.parametrize("seed", range(4))
def test_clicks_among_packed_objects_open_no_gaps_and_all_hold(seed):
    rng, seeds = np.random.default_rng(seed), np.ones((90, 90), bool)
    seeds[tuple(rng.integers(90, size=(2, 9)))] = False
    nearest = ndimage.distance_transform_edt(seeds, return_distances=False, return_indices=True)
    labels = ndimage.label(~seeds)[0][tuple(nearest)]
    found, wanted = sp.reopen(noisy(labels % 3), labels), {}
    for point in map(tuple, rng.integers(8, 82, (6, 2))):
        wanted[point] = int(rng.choice(np.unique(labels[point[0] - 8 : point[0] + 8, point[1] - 8 : point[1] + 8])))
        found = sp.correct(found, include={wanted[point]: point})
    shown = found.labels_on(found.labels.grid).data
    assert {point: shown[point] for point in wanted} == wanted
    assert (shown == 0).sum() <= 3
