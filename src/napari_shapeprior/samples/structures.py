"""A structure that intensity alone cannot outline, with examples of its shape."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from ..model.grid import bounding_region


@dataclass(frozen=True, eq=False)
class StructureSample:
    """An `image`, the `truth` in it, a loose `box` around that, and the masks of other `examples` of the shape."""

    image: Array
    truth: Array
    box: Array
    examples: list[Array]


def _bean(coordinates: Array, rng: np.random.Generator) -> Array:
    """A bent body with one end fatter than the other."""
    bend, taper, length, girth, tilt = rng.normal((0.75, 0.3, 0.64, 0.25, 0), (0.1, 0.06, 0.03, 0.015, 0.05))
    *depth, y, x = coordinates
    y, x = y + tilt * x, x - tilt * y
    radius = girth * (1 + taper * x / length)
    across = (y + 0.1 - bend * x * x) ** 2 + sum((z / 1.5) ** 2 for z in depth)
    return across < radius**2 * (1 - (x / length) ** 4)


def occluded_structure(ndim: int = 2, examples: int = 6, seed: int = 0) -> StructureSample:
    """A bright, noisy bean. A dark bar hides part of it, and it touches a neighbour that is just as bright."""
    rng = np.random.default_rng(seed)
    shape = (160, 200) if ndim == 2 else (48, 64, 80)
    coordinates = np.array(
        [(index - size / 2) / (shape[-1] / 2) for index, size in zip(np.indices(shape), shape, strict=True)]
    )
    truth, *others = (_bean(coordinates, rng) for _ in range(examples + 1))
    *depth, y, x = coordinates
    neighbour = (y + 0.36) ** 2 + (x + 0.42) ** 2 + sum(z * z for z in depth) < 0.27**2
    bar = np.abs(x - 0.2 + 0.25 * y) < 0.07
    image = ndimage.gaussian_filter(0.25 + 0.5 * ((truth | neighbour) & ~bar), 0.8) + rng.normal(0, 0.07, shape)
    box = np.zeros(shape, np.uint8)
    box[bounding_region(truth, np.ceil(np.array(shape) / 50))] = 1
    return StructureSample(image.astype(np.float32), truth.astype(np.uint8), box, [m.astype(np.uint8) for m in others])
