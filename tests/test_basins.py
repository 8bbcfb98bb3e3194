"""One click on a large mistake that the image shows."""

import numpy as np
import pytest
from phantoms import ellipse, noisy, overlap

import napari_shapeprior as sp


def pair(ndim, gap):
    """Two bodies side by side, and the middle of the second."""
    shape, middle = (44, 70, 170)[-ndim:], np.array((22, 35, 60 + gap)[-ndim:])
    first = ellipse(shape, (15, 22, 18)[-ndim:], (22, 35, 26)[-ndim:])
    return first, ellipse(shape, (13, 20, 16)[-ndim:], middle), middle


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("gap", [5, 30, 85])
@pytest.mark.parametrize("contrast", [1, -1])
def test_a_click_on_a_missed_piece_adds_all_of_it_and_no_bridge(ndim, gap, contrast):
    first, second, middle = pair(ndim, gap)
    fixed = sp.correct(sp.reopen(contrast * noisy(first | second), first), include=middle + 2).labels.data > 0
    assert overlap(fixed & ~first, second) > 0.88
    assert not fixed[..., 46].any()
    assert fixed[first].all()


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_click_on_a_leak_into_a_neighbour_removes_all_of_it(ndim):
    first, second, middle = pair(ndim, -8)
    fixed = sp.correct(sp.reopen(noisy(first + 2.0 * (second & ~first)), first | second), exclude=middle).labels.data
    assert overlap(fixed, first) > 0.96


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_click_on_a_spot_deep_inside_cuts_out_only_that(ndim):
    shape = (70, 90, 90)[-ndim:]
    body, spot = ellipse(shape, (30, 38, 38)[-ndim:]), ellipse(shape, [7] * ndim)
    fixed = sp.correct(sp.reopen(noisy(body & ~spot), body), exclude=np.array(shape) // 2).labels.data
    assert overlap(body & (fixed == 0), spot) > 0.8


def test_a_basin_keeps_clear_of_an_opposed_click():
    first, second, middle = pair(2, 30)
    opened = sp.reopen(noisy(first | second), first)
    fixed = sp.correct(opened, include=middle - (10, 0), exclude=middle + np.array([10, 0])).labels.data > 0
    assert fixed[18:30][second[18:30]].mean() > 0.8
    assert fixed[42:][second[42:]].mean() < 0.2


def test_a_missed_piece_is_found_on_thick_slices_with_missing_data_between():
    first, second, middle = (one[::3] if one.ndim > 1 else one for one in pair(3, 60))
    image = noisy(first | second)
    image[..., 60:80] = np.nan
    opened = sp.reopen(sp.Volume(image, sp.Grid.regular(first.shape, (3, 1, 1))), first)
    assert overlap((sp.correct(opened, include=middle).labels.data > 0) & ~first, second) > 0.8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_far_click_on_nothing_adds_only_a_dab(seed, ndim):
    first, _, middle = pair(ndim, 60)
    fixed = sp.correct(sp.reopen(noisy(first, seed), first), include=middle).labels.data
    assert 20 < fixed.sum() - first.sum() < 0.3 * first.sum()
    assert fixed[tuple(middle)]


def test_a_click_does_not_remove_most_of_a_structure_that_a_dark_band_crosses():
    body = ellipse((70, 120), (13, 34))
    image = noisy(body & (np.abs(np.arange(120) - 72) > 2))
    assert sp.correct(sp.reopen(image, body), exclude=(32, 50)).labels.data.sum() > 0.5 * body.sum()
