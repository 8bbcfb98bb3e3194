"""The map that the solver improves."""

from dataclasses import dataclass, field

import numpy as np

from ..kernels.filters import resize
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import move_positions, sample
from ..model.grid import Grid


@dataclass(frozen=True, eq=False)
class Mapping:
    """``x ↦ matrix (x + u(x))`` from fixed to moving space; `u` is in voxels of its grid, `nodes`."""

    matrix: Array
    nodes: Grid | None = None
    u: Array | None = field(default=None, repr=False)

    def field_on(self, grid: Grid) -> Array:
        """`u` on a grid with the same extent, in its voxels."""
        if self.nodes is None or self.u is None:
            return np.zeros((3, *grid.shape), np.float32)
        return resize(self.u * as_float32(self.nodes.spacing / grid.spacing).reshape(3, 1, 1, 1), grid.shape)

    def displaced(self, index: Array, grid: Grid) -> Array:
        """Indices (3, n) of `grid`, moved by `u`."""
        if self.nodes is None or self.u is None:
            return index
        shift = sample(self.u, move_positions(as_float32(grid.index_map(self.nodes)), index))
        return index + shift * as_float32(self.nodes.spacing / grid.spacing)[:, None]

    def index_map(self, fixed: Grid, moving: Grid) -> Array:
        """`matrix`, from indices to indices."""
        return as_float32(moving.inverse @ self.matrix @ fixed.affine)
