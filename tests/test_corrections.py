"""Clicks and scribbles."""

import numpy as np
import pytest
from phantoms import ellipse, noisy
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra

import napari_shapeprior as sp
from napari_shapeprior.kernels.paths import cheapest_way
from napari_shapeprior.samples import occluded_structure


@pytest.fixture(scope="module", params=[2, 3])
def outlined(request):
    sample = occluded_structure(request.param)
    return sp.segment(sample.image, sp.learn(sample.examples), box=sample.box)


@pytest.mark.parametrize("kind", ["include", "exclude"])
def test_a_click_holds_and_changes_only_its_surroundings(outlined, kind):
    before = outlined.labels.data.copy()
    depth = ndimage.distance_transform_edt(before if kind == "exclude" else 1 - before)
    click = np.argwhere(np.abs(depth - 3) < 0.3)[40]
    after = sp.correct(outlined, **{kind: click}).labels.data
    assert after[tuple(click)] == (kind == "include")
    distances = np.linalg.norm(np.argwhere(after != before) - click, axis=1)
    assert len(distances) > 10
    assert distances.max() < 30
    np.testing.assert_array_equal(outlined.labels.data, before)


@pytest.mark.parametrize("kind", ["include", "exclude"])
def test_a_scribble_over_a_mistake_does_not_overshoot(kind):
    y, x = np.indices((120, 120))
    truth, bump = y > 60, ellipse(y.shape, (20, 24), (60, 60))
    labels = truth | bump if kind == "exclude" else truth & ~bump
    scribble = (labels != truth) & (np.abs(y - 60) > 2) & (x % 8 == 4)
    fixed = sp.correct(sp.reopen(noisy(truth), labels), **{kind: scribble}).labels.data > 0
    assert (fixed != truth).sum() < 0.3 * (labels != truth).sum()
    assert (fixed == truth)[(labels == truth) & (np.abs(y - 60) > 6)].all()
    assert ndimage.label(fixed)[1] == ndimage.label(~fixed)[1] == 1


def body_and_island(kind, ndim):
    """Labels with a long stray piece or a long hole, the labels without it, and its middle."""
    shape, middle = (24, 120, 120)[-ndim:], (12, 95 if kind == "exclude" else 45, 60)[-ndim:]
    body = ellipse(shape, (11, 30, 55)[-ndim:], (12, 45, 60)[-ndim:])
    return body ^ ellipse(shape, (5, 5, 40)[-ndim:], middle), body, np.array(middle)


@pytest.mark.parametrize("kind", ["include", "exclude"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_click_in_the_middle_of_a_stray_piece_or_a_hole_takes_all_of_it(kind, ndim):
    labels, body, middle = body_and_island(kind, ndim)
    fixed = sp.correct(sp.reopen(noisy(labels), labels), **{kind: middle})
    np.testing.assert_array_equal(fixed.labels.data, body)
    assert abs(fixed.level_set_on(fixed.labels.grid).data[tuple(middle)]) > 9


@pytest.mark.parametrize(("kind", "opposite"), [("include", "exclude"), ("exclude", "include")])
def test_an_island_stays_if_the_click_is_at_its_edge_or_another_mark_wants_it(kind, opposite):
    labels, body, middle = body_and_island(kind, 2)
    opened = sp.reopen(noisy(labels), labels)
    for marks in {kind: middle + np.array([3, 0])}, {kind: middle, opposite: middle + np.array([0, 30])}:
        assert (sp.correct(opened, **marks).labels.data != body).sum() > 0.4 * (labels != body).sum()


def test_a_scribble_over_half_of_a_piece_leaves_the_other_half():
    labels, _, _ = body_and_island("exclude", 2)
    scribble = np.zeros_like(labels)
    scribble[95, 20:55] = True
    fixed = sp.correct(sp.reopen(noisy(labels), labels), exclude=scribble).labels.data
    np.testing.assert_array_equal(fixed[:, 70:], labels[:, 70:])
    assert not fixed[85:, :50].any()


def test_the_far_side_of_a_band_across_the_image_is_not_a_hole():
    labels = np.zeros((60, 300), bool)
    labels[20:45] = True
    fixed = sp.correct(sp.reopen(noisy(labels), labels), include=[55, 150]).labels.data
    assert fixed[55, 150]
    np.testing.assert_array_equal(fixed[:, :60], labels[:, :60])


def test_a_leak_is_cut_off_by_a_scribble_and_removed_by_a_click():
    labels, body, middle = body_and_island("exclude", 2)
    labels[70:95, 56:64], cut = True, np.zeros_like(labels)
    cut[79, 50:70] = True
    fixed = sp.correct(sp.correct(sp.reopen(noisy(labels), labels), exclude=cut), exclude=middle)
    assert (fixed.labels.data != body).sum() < 30


@pytest.mark.parametrize("seed", range(3))
def test_all_marks_hold_however_wild(outlined, seed):
    rng, shape, found, wanted = np.random.default_rng(seed), outlined.labels.data.shape, outlined, {}
    for turn_number in range(4):
        points = rng.integers(shape, size=(2, len(shape)))
        points[0] = next(iter(wanted), points[0])
        found = sp.correct(found, **{("include", "exclude")[turn_number % 2]: points})
        wanted |= dict.fromkeys(map(tuple, points), 1 - turn_number % 2)
        assert {point: found.labels.data[point] for point in wanted} == wanted


def body_with_a_bay(ndim):
    """The body, the same with its bay filled, and a point in the bay."""
    shape = (50, 100, 100)[-ndim:]
    whole = ellipse(shape, (22, 32, 32)[-ndim:])
    return whole & ~ellipse(shape, (8, 20, 7)[-ndim:], (25, 22, 50)[-ndim:]), whole, (25, 30, 50)[-ndim:]


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("contrast", [1, -1])
def test_a_click_in_a_bay_clears_it_and_spares_its_shores(ndim, contrast):
    body, labels, click = body_with_a_bay(ndim)
    fixed = sp.correct(sp.reopen(contrast * noisy(body), labels), exclude=click).labels.data > 0
    bay = (labels & ~body).sum()
    assert (fixed & ~body).sum() < bay / 3
    assert (body & ~fixed).sum() < bay / 3


def test_a_click_on_a_missed_lobe_stops_at_an_edge_that_only_colour_shows():
    body, lobe = ellipse((100, 120), (30, 30), (50, 40)), ellipse((100, 120), (8, 16), (50, 70))
    truth = body | lobe
    image = np.stack([noisy(truth), noisy(~truth, 1), noisy(0 * truth, 2)], -1)
    fixed = sp.correct(sp.reopen(image, body, channel_axis=-1), include=(50, 78)).labels.data > 0
    assert (fixed != truth).sum() < 0.4 * (body != truth).sum()


@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_click_where_the_image_shows_nothing_still_moves_the_boundary(fill):
    labels = ellipse((80, 300), (15, 130))
    image = noisy(labels)
    image[:, 100:] = fill
    fixed = sp.correct(sp.reopen(image, labels), include=(20, 200)).labels.data > 0
    assert fixed[19:40, 198:203].all()
    assert not fixed[:8].any()


@pytest.mark.parametrize("shape", [(1, 20, 30), (7, 9, 11)])
def test_the_cheapest_way_is_dijkstras(shape):
    tolls = np.exp(ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 4, shape), 2))
    starts, sizes, index = np.zeros(shape, bool), np.array([2.5, 1, 1.5]), np.argwhere(np.ones(shape))
    starts.flat[50] = True
    steps = index[:, None] - index
    graph = (np.abs(steps).max(2) == 1) * np.linalg.norm(steps * sizes, axis=2) * tolls.ravel()
    np.testing.assert_allclose(cheapest_way(starts, tolls, sizes).ravel(), dijkstra(graph, indices=50), rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_clicks_among_many_objects_give_the_labels_of_their_level_sets(seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((90, 120))
    labels, _ = ndimage.label(np.hypot(y % 30 - 15, x % 30 - 15) < 12)
    found = first = sp.reopen(noisy(labels > 0), labels)
    for kind in "include", "exclude", "include":
        found = sp.correct(found, **{kind: rng.integers(labels.shape)})
    np.testing.assert_array_equal(found.labels.data, found.labels_on(found.labels.grid).data)
    np.testing.assert_array_equal(first.labels.data, labels)
    assert (found.labels.data != labels).any()


def test_a_click_spares_the_surroundings_of_an_earlier_one_of_the_other_kind():
    labels = ellipse((120, 160), (30, 70))
    first = sp.correct(sp.reopen(noisy(0 * labels), labels), exclude=(32, 70))
    changed = sp.correct(first, include=(22, 86)).labels.data != first.labels.data
    assert changed[22:30, 82:90].all()
    assert not changed[29:36, 67:74].any()
