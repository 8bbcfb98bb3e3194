"""A map between the spaces of two images."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.fields import inverse_displacement
from ..kernels.filters import on_lattice
from ..kernels.jit import Array, as_float32
from ..kernels.pool import run_each
from ..kernels.sampling import move_positions, sample
from .errors import InputError
from .grid import Grid, Region, homogeneous, matrix_in_3d
from .resampling import blocks_of, by_blocks, indices, read_intensities, read_labels
from .volume import Volume, as_labels, as_volume


@dataclass(frozen=True, eq=False)
class Deformation:
    """``x ↦ x + u(x)``, or its inverse. `displacement` is (3, z, y, x) in voxels of `grid`, whose edges repeat."""

    grid: Grid
    displacement: Array = field(repr=False)
    inverted: bool = False

    def shift(self, positions: Array) -> Array:
        return (inverse_displacement if self.inverted else sample)(self.displacement, positions)

    def moved_lattice(self, coordinates: list[Array]) -> Array:
        """Where every combination of the indices given for each axis is sent, as (3, n). It must not be inverted."""
        positions = on_lattice(self.displacement, coordinates)
        for moved, along in zip(positions, np.ix_(*map(as_float32, coordinates)), strict=True):
            moved += along
        return positions.reshape(3, -1)


@dataclass(frozen=True, eq=False)
class Transform:
    """Carries images, labels and points from the space of `moving` to that of `fixed`.

    Attributes
    ----------
    fixed, moving
        The two grids. Results land on `fixed` unless another grid is asked for. A grid of one voxel stands for one that
        is not known, and results then stay on their own image's grid.
    steps
        Matrices and deformations which, taken in order, send a physical point of `fixed` to its match in `moving`.
    """

    fixed: Grid
    moving: Grid
    steps: tuple[Array | Deformation, ...] = ()

    @classmethod
    def placement(cls, fixed: Grid, moving: Grid) -> Self:
        """The transform that moves nothing: both images stay where their geometry puts them."""
        if fixed.ndim != moving.ndim:
            raise InputError(f"One image is {fixed.ndim}D and the other {moving.ndim}D. Use two of the same kind.")
        return cls(fixed, moving, (homogeneous(fixed.in_unit(moving.unit).spacing / fixed.spacing),))

    @classmethod
    def from_displacement(cls, vectors: Volume, moving: Grid) -> Self:
        """The reverse of `displacement`."""
        grid, ndim = vectors.grid, vectors.grid.ndim
        to_voxels = as_float32(matrix_in_3d(homogeneous(np.linalg.inv(grid.affine[:-1, :-1]))))
        data = vectors.loaded()

        def in_voxels(some: Array) -> Array:
            shifts = np.zeros((3, some.size // ndim), np.float32)
            shifts[-ndim:] = some.reshape(-1, ndim).T
            return move_positions(to_voxels, shifts)

        # With the best affine split off, the transform also holds beyond the grid, and inverts from a close start.
        some = np.unravel_index(np.random.default_rng(0).integers(grid.size, size=4096), grid.shape_3d)
        fit = np.linalg.lstsq(np.c_[*some, np.ones(4096)], in_voxels(data[some[-ndim:]]).T)[0]
        affine = homogeneous(np.eye(3) + fit[:3].T, fit[3])
        if abs(np.linalg.det(affine)) < 1e-6:
            affine = np.eye(4)
        remainder, undo = np.empty((3, *grid.shape), np.float32), as_float32(np.linalg.inv(affine))

        def fill(region: Region) -> None:
            index, part = indices(region), remainder[:, *region]
            part[:] = (move_positions(undo, index + in_voxels(data[region])) - index).reshape(part.shape)

        run_each(fill, blocks_of(grid))
        matrix = grid.affine @ affine[-ndim - 1 :, -ndim - 1 :] @ grid.inverse
        steps = Deformation(grid, remainder.reshape(3, *grid.shape_3d)), matrix
        return cls(grid, moving, steps + cls.placement(grid, moving).steps)

    @property
    def linear_part(self) -> Array:
        """The homogeneous matrix from fixed to moving points, with the deformations left out."""
        matrices = (step for step in self.steps if not isinstance(step, Deformation))
        return reduce(lambda first, second: second @ first, matrices, np.eye(self.fixed.ndim + 1))

    @property
    def matrix(self) -> Array | None:
        """The whole transform as that matrix, or None if it deforms."""
        return None if any(isinstance(step, Deformation) for step in self.steps) else self.linear_part

    def inverse(self) -> Self:
        """The transform from `fixed` to `moving`."""
        steps = (
            replace(step, inverted=not step.inverted) if isinstance(step, Deformation) else np.linalg.inv(step)
            for step in reversed(self.steps)
        )
        return type(self)(self.moving, self.fixed, tuple(steps))

    def then(self, other: "Transform") -> Self:
        """One transform that does this and then `other`, whose moving space is this one's fixed space."""
        link = self.placement(other.moving, self.fixed)
        return type(self)(other.fixed, self.moving, other.steps + link.steps + self.steps)

    def apply(
        self, image: Any, *, onto: Grid | Volume | None = None, fill: float = 0, channel_axis: int | None = None
    ) -> Volume:
        """Resample an image of the moving space, linearly, keeping its dtype. `fill` goes where it does not reach.

        The image may have any resolution; a bare array with the moving grid's shape lies on that grid. The result is
        on the grid `onto`, by default the fixed one. A dask array gives a dask array, computed chunk by chunk.
        """
        source = self._source(image, "image", channel_axis)
        if source.data.dtype == bool:
            return self.apply_labels(source, onto=onto)
        return self._resample(source, onto, lambda positions: read_intensities(source, positions, fill), fill)

    def apply_labels(self, labels: Any, *, onto: Grid | Volume | None = None) -> Volume:
        """Like `apply`, but each voxel takes the id with the largest weight, so that ids never blend."""
        source = self._source(labels, "label image", None)
        if source.more_segments:
            layers = [self.apply_labels(layer, onto=onto) for layer in source.split()]
            return replace(source, data=np.stack([layer.data for layer in layers], -1), grid=layers[0].grid)
        if source.has_channels or source.data.dtype.kind == "f":
            source = as_labels(source, "label image")
        return self._resample(source, onto, lambda positions: read_labels(source, positions), 0)

    def apply_points(self, points: ArrayLike) -> Array:
        """Carry physical points (or a surface's vertices), with coordinates last and in array order."""
        points, ndim = np.asarray(points, float), self.fixed.ndim
        if points.shape[-1:] != (ndim,):
            raise InputError(f"The points have shape {points.shape}. Give {ndim} coordinates for each, in array order.")
        positions = np.zeros((3, points.size // ndim))
        positions[-ndim:] = points.reshape(-1, ndim).T
        return self.inverse()._follow(positions, np.eye(4), np.eye(4))[-ndim:].T.reshape(points.shape)

    def jacobian(self) -> Volume:
        """On the fixed grid, the moving volume per unit of fixed volume. It is zero or less where space folds."""
        grid = self.fixed
        locate = self.locator(grid, self.moving)
        voxel_ratio = np.linalg.det(self.moving.in_unit(grid.unit).affine) / np.linalg.det(grid.affine)

        def block(region: Region) -> Array:
            centres = indices(region)
            z, y, x = (locate(centres + half) - locate(centres - half) for half in np.eye(3, dtype="f4")[..., None] / 2)
            return (z * np.cross(y, x, axis=0)).sum(0) * voxel_ratio

        return Volume(by_blocks(block, grid, np.dtype(np.float32)), grid)

    def displacement(self) -> Volume:
        """On the fixed grid, the physical vector from each voxel to its match, in array order and the grid's unit."""
        grid = self.fixed
        locate, to_physical = self.locator(grid, grid), matrix_in_3d(homogeneous(grid.affine[:-1, :-1]))

        def block(region: Region) -> Array:
            centres = indices(region).astype(float)
            return move_positions(to_physical, locate(centres) - centres)[-grid.ndim :].T

        return Volume(by_blocks(block, grid, np.dtype(np.float32), (grid.ndim,)), grid)

    def locator(self, target: Grid, source: Grid) -> Callable[[Array], Array]:
        """A function from indices (3, n) of `target`, in the fixed space, to indices of `source`, in the moving one."""
        enter, leave = self._ends(target, source)
        return lambda positions: self._follow(positions, enter, leave)

    def _block_locator(self, target: Grid, source: Grid) -> Callable[[Region], Array]:
        """The same for every index of a region. A field along the target's axes is interpolated one axis at a time."""
        enter, leave = self._ends(target, source)
        linear = tuple(takewhile(lambda step: not isinstance(step, Deformation), self.steps))
        rest = self.steps[len(linear) :]
        if rest and isinstance(first := rest[0], Deformation) and not first.inverted:
            nodes, after = matrix_in_3d(first.grid.affine), replace(self, steps=rest[1:])
            to_nodes = np.linalg.solve(nodes, matrix_in_3d(replace(self, steps=linear).linear_part) @ enter)
            scales, starts = to_nodes.diagonal()[:3], to_nodes[:3, 3]

            def locate(region: Region) -> Array:
                sides = zip((slice(0, 1), *region)[-3:], scales, starts, strict=True)
                lattice = [np.arange(side.start, side.stop) * scale + start for side, scale, start in sides]
                return after._follow(first.moved_lattice(lattice), nodes, leave)

            if np.abs((to_nodes[:3, :3] - np.diag(scales)) * target.shape_3d).max() < 1e-5:
                return locate
        return lambda region: self._follow(indices(region), enter, leave)

    def _ends(self, target: Grid, source: Grid) -> tuple[Array, Array]:
        enter = matrix_in_3d(target.in_unit(self.fixed.unit).affine)
        return enter, np.linalg.inv(matrix_in_3d(source.in_unit(self.moving.unit).affine))

    def _follow(self, positions: Array, enter: Array, leave: Array) -> Array:
        # Matrices are joined in double precision, so that positions are only ever indices, where float32 is enough.
        matrix = enter
        for step in self.steps:
            if isinstance(step, Deformation):
                affine = matrix_in_3d(step.grid.affine)
                positions = move_positions(np.linalg.solve(affine, matrix).astype(positions.dtype), positions)
                positions += step.shift(positions)
                matrix = affine
            else:
                matrix = matrix_in_3d(step) @ matrix
        return move_positions((leave @ matrix).astype(positions.dtype), positions)

    def _source(self, image: Any, name: str, channel_axis: int | None) -> Volume:
        source = as_volume(image, name, channel_axis)
        if not isinstance(image, Volume) and source.grid.shape == self.moving.shape:
            return Volume(source.data, self.moving)
        return source

    def _resample(
        self, source: Volume, onto: Grid | Volume | None, read: Callable[[Array], Array], fill: float
    ) -> Volume:
        grid = onto.grid if isinstance(onto, Volume) else onto or (self.fixed if self.fixed.size > 1 else source.grid)
        if (ndim := self.fixed.ndim) != source.grid.ndim or ndim != grid.ndim:
            raise InputError(
                f"The transform is {ndim}D, but it is to carry a {source.grid.ndim}D image onto a {grid.ndim}D grid. "
                "If one axis holds channels, name it with channel_axis=."
            )
        locate, dtype = self._block_locator(grid, source.grid), source.data.dtype.newbyteorder("=")
        channels, lazy = source.data.shape[ndim:], hasattr(source.data, "__dask_graph__")
        # A plane lies wherever another plane does, but in a volume it is only one voxel thick.
        thin = 3 - ndim + np.flatnonzero(~source.grid.spanned & (source.grid.spanned.sum() < self.fixed.spanned.sum()))

        def block(region: Region) -> Array:
            values = read(positions := locate(region))
            if thin.size:
                values[(np.abs(positions[thin]) > 0.5).any(0)] = fill
            return values

        return Volume(by_blocks(block, grid, dtype, channels, lazy), grid, source.segments)


def labels_on(labels: Volume, grid: Grid) -> Volume:
    """Labels where they lie, on another grid. They are returned as they are if they have its voxels already."""
    return labels if labels.grid.matches(grid) else Transform.placement(grid, labels.grid).apply_labels(labels)
