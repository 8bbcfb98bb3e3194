"""Boundaries that intensity alone does not show: walls, changes of texture, and what the examples agree on."""

import numpy as np
import pytest
from phantoms import broken_ring, ellipse, noisy, overlap, packed_cells
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.model.grid import bounding_region
from napari_shapeprior.registration.features import Picture
from napari_shapeprior.segmentation.appearance import CLOSE, Appearance
from napari_shapeprior.segmentation.distance import signed_distance
from napari_shapeprior.segmentation.pose import sample_band
from napari_shapeprior.segmentation.wall import Wall


def box_around(mask, margin=3):
    box = np.zeros(mask.shape, bool)
    box[bounding_region(mask, margin)] = True
    return box


def wall_near(image, mask):
    grid = sp.Grid.regular((1, *mask.shape))
    phi = signed_distance(np.float32(mask[None]), grid)
    return Wall.along(sample_band(phi, grid), Picture(np.float32(image[None, None]), grid), -phi.min())


def ring(radius, width):
    return ellipse((140, 140), (radius + width / 2,) * 2) & ~ellipse((140, 140), (radius - width / 2,) * 2)


@pytest.mark.parametrize("start", [37, 40, 44])
def test_a_wall_is_measured_from_either_side(start):
    wall = wall_near(noisy(ring(40, 4)), ellipse((140, 140), (start, start)))
    assert wall.height == pytest.approx(1, abs=0.1)
    assert wall.width == pytest.approx(4, abs=1)
    assert start + wall.offset == pytest.approx(42, abs=1)


def test_steps_dark_lines_noise_and_gaps_are_no_walls():
    disc = ellipse((140, 140), (40, 40))
    gaps = ~disc & ~(~ellipse(disc.shape, (44, 44)) & (np.indices(disc.shape)[0] > 45))
    for image in disc, ~disc, ~ring(40, 4), 0 * disc, gaps:
        assert wall_near(noisy(image), disc) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_broken_wall_is_followed(seed):
    image, truth = broken_ring((40, 52), seed)
    prior = sp.learn([ellipse((130, 130), radii) for radii in ((38, 44), (35, 52), (46, 55))])
    assert overlap(sp.segment(image, prior, box=box_around(truth)).labels, truth) > 0.965
    assert overlap(sp.outline(image, box=box_around(truth, 6)).labels, truth) > 0.96


@pytest.mark.parametrize("kind", ["box", "include"])
@pytest.mark.parametrize("wall", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_one_of_many_cells_that_share_walls(kind, wall, seed):
    image, ids = packed_cells(seed, 26, wall)
    drawn = box_around(ids == 1) if kind == "box" else [100, 100]
    assert overlap(sp.outline(image, **{kind: drawn}).labels, ids == 1) > 0.88


def test_roughness_tells_apart_what_is_as_bright():
    disc, grid = ellipse((120, 120), (35, 35)), sp.Grid.regular((1, 120, 120))
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=disc.shape), 1.5)
    image = np.float32(0.5 + np.where(disc, 0.01, 0.15) * grain / grain.std())[None, None]
    phi = signed_distance(np.float32(disc[None]), grid)
    appearance = Appearance(image, grid, phi, 20, CLOSE)
    plain = appearance.separation(phi, 20)
    assert appearance.needs_texture(phi, 20)
    appearance.add_texture()
    assert appearance.separation(phi, 20) > plain + 0.1
    assert not Appearance(noisy(disc)[None, None], grid, phi, 20, CLOSE).needs_texture(phi, 20)


def test_the_image_has_more_leeway_where_the_examples_differ():
    body = ellipse((100, 160), (25, 50))
    dictionary = sp.learn([body & ~ellipse(body.shape, (r, r), (27, 60)) for r in (3, 6, 9, 12, 15)]).shapes.whole
    leeway, rim = dictionary.leeway[0, 0], np.abs(dictionary.mean_shape[0, 0]) < dictionary.frame.finest
    top, bottom = (
        half[rim_half] for half, rim_half in zip(*(np.array_split(a, 2) for a in (leeway, rim)), strict=True)
    )
    assert top.max() > 1.5 > 1 > bottom.mean()
    np.testing.assert_array_equal(sp.learn([body]).shapes.whole.leeway, 1)
