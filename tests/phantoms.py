"""Small images with known answers."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import napari_shapeprior as sp
from napari_shapeprior.model.grid import homogeneous
from napari_shapeprior.model.transform import Deformation

IDS = 7, 614454277  # of the structures in a `case`


def phantom(shape, seed=0):
    """A textured blob without symmetries, on a flat background."""
    rng = np.random.default_rng(seed)
    texture = sum(sigma * ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (1.5, 4))
    coordinates = [
        (index - (size - 1) / 2) / (0.38 * size) for index, size in zip(np.indices(shape), shape, strict=True)
    ]
    body = ndimage.gaussian_filter(1.0 * (sum(c * c for c in coordinates) + 0.25 * coordinates[-1] ** 3 < 1), 1)
    return (body * (1 + 0.3 * texture / texture.std())).astype("f4")


def rotation(degrees, ndim):
    if ndim == 3:
        return Rotation.from_rotvec(np.array([1, 2, -2]) / 3 * degrees, degrees=True).as_matrix()
    return Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2]


def turn(grid, degrees, shift=0.0):
    linear = rotation(degrees, grid.ndim)
    return homogeneous(linear, grid.centre - linear @ grid.centre + shift)


def oblique_grid(shape, spacing, degrees=20, origin=7.0):
    """Rotated, with its last axis reversed."""
    steps = rotation(degrees, len(shape)) * spacing
    steps[:, -1] *= -1
    return sp.Grid(shape, homogeneous(steps, origin), "mm")


def smooth_warp(grid, voxels, matrix=None, moving=None, seed=0):
    """A transform whose field is at most `voxels` long."""
    noise = np.random.default_rng(seed).normal(size=(grid.ndim, *grid.shape))
    field = np.zeros((3, *grid.shape), "f4")
    field[-grid.ndim :] = ndimage.gaussian_filter(noise, (0, *[min(grid.shape) / 6] * grid.ndim), mode="wrap")
    field *= voxels / np.linalg.norm(field, axis=0).max()
    steps = Deformation(grid, field.reshape(3, *grid.shape_3d)), np.eye(grid.ndim + 1) if matrix is None else matrix
    return sp.Transform(grid, moving or grid, steps)


def inner_points(grid, count=200):
    return grid.to_physical(np.random.default_rng(1).uniform(0.3, 0.7, (count, grid.ndim)) * (np.array(grid.shape) - 1))


def error(found, truth):
    """The mean distance between where two transforms send interior points of the fixed image."""
    points = inner_points(truth.fixed)
    return np.linalg.norm(found.inverse().apply_points(points) - truth.inverse().apply_points(points), axis=1).mean()


def ellipse(shape, radii, centre=None):
    centre = (np.array(shape) - 1) / 2 if centre is None else centre
    return sum(((index - c) / r) ** 2 for index, c, r in zip(np.indices(shape), centre, radii, strict=True)) < 1


def noisy(mask, seed=0, noise=0.1):
    return (ndimage.gaussian_filter(1.0 * mask, 0.6) + np.random.default_rng(seed).normal(0, noise, mask.shape)).astype(
        "f4"
    )


def overlap(a, b):
    a, b = np.asarray(a) > 0, np.asarray(b) > 0
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def case(seed, shape=(110, 130), degrees=4):
    """A textured body, warped, with two touching structures in it that are only a little brighter."""
    grid, rng = sp.Grid.regular(shape), np.random.default_rng(seed)
    organ = ellipse(shape, 0.17 * np.array(shape), 0.45 * np.array(shape))
    labels = (organ * np.where(np.indices(shape)[-1] < 0.44 * shape[-1], *IDS)).astype("u4")
    warp = smooth_warp(grid, 4, turn(grid, rng.uniform(-degrees, degrees), rng.uniform(-5, 5, len(shape))), seed=seed)
    image = warp.apply(phantom(shape) + 0.8 * organ + 0.3 * (labels == IDS[0])).data + rng.normal(0, 0.05, shape)
    return rng.uniform(1, 900) * image, warp.apply_labels(labels).data


def worst(found, truth):
    return min(sp.dice(found.labels, truth).values())


def packed_cells(seed, radius, wall, shape=(200, 200)):
    """Cells that share thin walls, and their ids. The cell with id 1 is in the middle."""
    rng = np.random.default_rng(seed)
    centres = [np.divide(shape, 2)]
    for point in rng.uniform(0, shape, (600, 2)):
        if np.linalg.norm(centres - point, axis=1).min() > 1.7 * radius:
            centres.append(point)
    distances, nearest = KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1), 2)
    image = wall * np.exp(-((np.diff(distances)[..., 0] / 4) ** 2))
    return (image + rng.normal(0, 0.08, shape)).astype("f4"), nearest[..., 0] + 1


def broken_ring(radii, seed=0):
    """A thin bright wall with two gaps in it, between like surroundings; and what lies within the wall's middle."""
    shape = tuple(3 * radius for radius in radii)
    inside, (y, x) = ellipse(shape, radii), np.indices(shape) - np.divide(shape, 2)[:, None, None]
    distance = ndimage.distance_transform_edt(inside) + ndimage.distance_transform_edt(~inside) - 0.5
    wall = np.exp(-((distance / 2) ** 2)) * (np.abs(y) > 0.25 * np.abs(x))
    return noisy(wall, seed, 0.15), inside
