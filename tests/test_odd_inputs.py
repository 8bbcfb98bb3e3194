"""Seeded odd inputs: each gives a finite result or an InputError, and never a warning or another exception."""

import contextlib

import numpy as np
import pytest
from phantoms import oblique_grid
from scipy import ndimage

import napari_shapeprior as sp

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.parametrize("seed", range(60))]


def odd_grid(rng, ndim):
    shape = rng.choice([2, 4, 5, 9, 16, 33, 60] if ndim == 3 else [4, 5, 9, 16, 33, 60, 200], ndim)
    return oblique_grid(shape, rng.choice([0.4, 1, 1, 1, 7], ndim), rng.choice([0, 0, 30]), rng.choice([0, 300]))


def odd_image(rng, grid, channels=()):
    data = ndimage.gaussian_filter(rng.normal(size=grid.shape + channels), rng.choice([0, 1, 4]))
    kind = rng.integers(5)
    if kind == 0:
        data = data > np.quantile(data, rng.choice([0.5, 0.99]))
    elif kind == 1:
        data[rng.random(grid.shape) < rng.choice([0.02, 0.6])] = rng.choice([np.nan, np.inf])
    elif kind == 2:
        data[: grid.shape[0] // 2] = 0
    return sp.Volume(data, grid)


def odd_labels(rng, grid):
    noise = ndimage.gaussian_filter(rng.normal(size=grid.shape), rng.choice([0, 2, 9]))
    marked = noise >= np.quantile(noise, rng.choice([0, 0.5, 0.9, 1]))
    return sp.Volume(marked * (1 + rng.integers(2) * (np.indices(grid.shape)[-1] > 2)), grid)


def test_register(seed):
    rng = np.random.default_rng(seed)
    ndim = rng.choice([2, 3])
    fixed, moving = (odd_image(rng, odd_grid(rng, ndim), [(), (), (2,)][rng.integers(3)]) for _ in range(2))
    options = {"model": str(rng.choice(["rigid", "affine", "deformable", "deformable"]))}
    options |= {"features": str(rng.choice(["local", "local", "raw"]))}
    if rng.random() < 0.3:
        options["fixed_mask"] = odd_labels(rng, fixed.grid)
    if rng.random() < 0.2:
        options["landmarks"] = [
            side.grid.to_physical(rng.random((3, ndim)) * side.grid.shape) for side in (fixed, moving)
        ]
    with contextlib.suppress(sp.InputError):
        aligned = sp.register(fixed, moving, **options)
        assert np.isfinite(aligned.transform.displacement().data).all()
        assert np.isfinite([aligned.cc_after, aligned.agreement, aligned.energy]).all()
        assert np.isfinite(aligned.weights.data).all()
        assert aligned.folded == 0


def test_segment(seed):
    rng = np.random.default_rng(seed)
    ndim, channels = rng.choice([2, 3]), [(), (), (2,)][rng.integers(3)]
    target, *grids = (odd_grid(rng, ndim) for _ in range(rng.integers(2, 5)))
    images = [odd_image(rng, grid, channels) for grid in grids] if rng.random() < 0.4 else None
    places = [{"box": odd_labels(rng, target)}, {"start": odd_labels(rng, target)}, {"include": target.centre}, {}]
    with contextlib.suppress(sp.InputError):
        prior = sp.learn([odd_labels(rng, grid) for grid in grids], images=images)
        found = sp.segment(odd_image(rng, target, channels), prior, **places[rng.integers(3 + bool(images))])
        assert set(np.unique(found.labels.data)) <= {0, *prior.ids}
        assert np.isfinite([found.confidence, found.energy, *found.weights]).all()
        assert np.isfinite(found.uncertainty.data).all()
        assert sp.correct(found, include=target.origin).labels.data.flat[0]


@pytest.mark.parametrize("job", ["outline", "reopen", "carry", "fill", "instances", "measure"])
def test_annotation(seed, job):
    rng = np.random.default_rng(seed)
    grid = odd_grid(rng, 3 if job in ("carry", "fill") else rng.choice([2, 3]))
    image, labels = odd_image(rng, grid, rng.choice([0, 0, 1]) * (3,)), odd_labels(rng, grid)
    points = grid.to_physical(rng.integers(grid.shape, size=(rng.integers(1, 4), grid.ndim)))
    sparse = sp.Volume((labels.data.T * (np.arange(grid.shape[0]) % 4 == 0)).T, grid)
    prompt = [{"box": labels}, {"lasso": labels}, {"include": points}][seed % 3]
    calls = {
        "outline": lambda: sp.outline(image, **prompt).labels,
        "reopen": lambda: sp.correct(sp.reopen(image, labels), exclude=points).labels,
        "carry": lambda: sp.carry(image, sparse, axis=0, start=0),
        "fill": lambda: sp.fill_between(image, sparse, axis=0),
        "instances": lambda: (
            sp.segment_instances(
                image, sp.learn([labels]), points if seed % 2 else labels.cropped((slice(9),) * grid.ndim)
            ).labels
        ),
        "measure": lambda: sp.measure(labels, sparse) and labels,
    }
    with contextlib.suppress(sp.InputError):
        result = calls[job]()
        assert result.grid.matches(grid)
        assert result.data.dtype.kind in "iu"
