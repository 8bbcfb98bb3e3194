"""Generated inputs of any size."""

import math

import numpy as np

import napari_shapeprior as sp
from napari_shapeprior.kernels.filters import resize
from napari_shapeprior.model.grid import bounding_region
from napari_shapeprior.model.transform import Deformation
from napari_shapeprior.samples import occluded_structure


def structure(shape: tuple[int, ...], seed: int = 0) -> tuple[np.ndarray, np.ndarray, tuple, list[np.ndarray]]:
    """The sample structure, enlarged, with fresh noise: the image, the truth, a box, and example masks."""
    sample = occluded_structure(len(shape), seed=seed)

    def enlarged(array: np.ndarray) -> np.ndarray:
        return resize(array.reshape((1, *array.shape)[-3:]), (1, *shape)[-3:]).reshape(shape)

    image = 1000 * enlarged(sample.image) + 40 * np.random.default_rng(seed).standard_normal(shape, np.float32)
    box = bounding_region(enlarged(sample.box) > 0.5)
    return image.astype(np.int16), (enlarged(sample.truth) > 0.5).view(np.uint8), box, sample.examples


def textured_pair(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Texture at every scale, with no flat border to trim, and its copy under an uneven warp."""
    rng, grid = np.random.default_rng(0), sp.Grid.regular(shape)
    image = np.zeros(grid.shape_3d, "f4")
    for cell in 2 ** np.arange(1, int(math.log2(shape[0])) - 1):
        image += resize(rng.standard_normal([-(-size // cell) for size in grid.shape_3d], "f4"), grid.shape_3d)
    image = (255 * (image - image.min()) / np.ptp(image)).astype("u1").reshape(shape)
    nodes = grid.resized([size // 8 for size in shape])
    field = np.zeros((3, *nodes.shape_3d), "f4")
    field[-len(shape) :] = rng.uniform(-0.3, 0.3, field[-len(shape) :].shape)
    return sp.Transform(grid, grid, (Deformation(nodes, field),)).apply(image).data, image
