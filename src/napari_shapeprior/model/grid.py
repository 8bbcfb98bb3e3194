"""Where an array's voxels lie in physical space."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.jit import Array
from .errors import InputError

MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "µm": 1e-3, "nm": 1e-6}
Region = tuple[slice, ...]


def homogeneous(linear: ArrayLike, offset: ArrayLike = 0.0) -> Array:
    """The matrix of ``x ↦ linear @ x + offset``. A vector as `linear` is its diagonal."""
    linear = np.asarray(linear, float)
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = np.diag(linear) if linear.ndim == 1 else linear, offset
    return matrix


def poses_of(linears: Array, offsets: ArrayLike = 0.0) -> Array:
    """The same in 3D, for stacks (..., 3, 3) and (..., 3) that broadcast together."""
    poses = np.zeros((*np.broadcast_shapes(linears.shape[:-2], np.shape(offsets)[:-1]), 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = linears, offsets, 1
    return poses


def map_points(matrix: Array, points: ArrayLike) -> Array:
    """Apply a homogeneous matrix to points, one to a row."""
    return np.asarray(points, float) @ matrix[:-1, :-1].T + matrix[:-1, -1]


def matrix_in_3d(matrix: Array) -> Array:
    """A plane's matrix as that of a volume one voxel thick."""
    lifted = np.eye(4)
    lifted[-len(matrix) :, -len(matrix) :] = matrix
    return lifted


@dataclass(frozen=True, eq=False)
class Grid:
    """The voxel centres of a 2D or 3D array.

    Attributes
    ----------
    shape
        Voxels along each spatial axis.
    affine
        Homogeneous matrix from an index to physical coordinates. Both are in array order, (z, y, x).
    unit
        One of "m", "cm", "mm", "µm" and "nm", or None if unknown.
    """

    shape: tuple[int, ...]
    affine: Array
    unit: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        object.__setattr__(self, "affine", np.array(self.affine, float))
        if self.ndim not in (2, 3) or min(self.shape) < 1:
            raise InputError(
                f"Expected a 2D or 3D image, but its spatial shape is {self.shape}. "
                "Pick one frame, or name the axis of its channels with channel_axis=."
            )
        if (
            self.affine.shape != (self.ndim + 1,) * 2
            or not np.isfinite(self.affine).all()
            or abs(np.linalg.det(self.affine)) <= 1e-6 * self.spacing.prod()
        ):
            raise InputError(
                f"The image's geometry must be an invertible {self.ndim + 1} × {self.ndim + 1} matrix. "
                "Check that every spacing is finite and not zero."
            )
        if self.unit is not None and self.unit not in MILLIMETRES:
            raise InputError(f"Unknown unit {self.unit!r}. Use one of {', '.join(MILLIMETRES)}, or None.")

    @classmethod
    def regular(
        cls, shape: Sequence[int] | Array, spacing: ArrayLike = 1.0, origin: ArrayLike = 0.0, unit: str | None = None
    ) -> Self:
        """A grid whose axes are those of physical space."""
        for name, value in ("spacing", spacing), ("origin", origin):
            if np.shape(value) not in ((), (len(shape),)):
                raise InputError(f"The {name} has {np.size(value)} values. Give one for each of {len(shape)} axes.")
        return cls(tuple(shape), homogeneous(np.broadcast_to(spacing, len(shape)), origin), unit)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def shape_3d(self) -> tuple[int, ...]:
        return (1, *self.shape)[-3:]

    @cached_property
    def spacing(self) -> Array:
        return np.sqrt(np.square(self.affine[:-1, :-1]).sum(0))

    @property
    def origin(self) -> Array:
        return self.affine[:-1, -1]

    @property
    def direction(self) -> Array:
        """Each column is the unit vector of one array axis."""
        return self.affine[:-1, :-1] / self.spacing

    @cached_property
    def centre(self) -> Array:
        return self.to_physical((np.array(self.shape) - 1) / 2)

    @cached_property
    def corners(self) -> Array:
        """The outer corners of the outermost voxels."""
        return self.to_physical(list(product(*((-0.5, size - 0.5) for size in self.shape))))

    @cached_property
    def spanned(self) -> Array:
        """Which axes have more than one voxel."""
        return np.array(self.shape) > 1

    @cached_property
    def finest(self) -> float:
        """The smallest spacing among the axes that have more than one voxel."""
        return float(self.spacing[self.spanned].min() if self.spanned.any() else self.spacing.min())

    @cached_property
    def voxel(self) -> Array:
        """The spacing in units of the finest, so that microns and millimetres behave alike.

        It is rounded, so that a ratio such as 2 falls on the same side of a threshold however the image was stored.
        """
        return np.where(self.spanned, np.round(self.spacing / self.finest, 5), 1.0)

    @cached_property
    def voxel_content(self) -> float:
        """The physical volume of one voxel or, in a plane, its area."""
        steps = self.affine[:-1, :-1][:, self.spanned | (self.ndim == 2)]
        return float(f"{np.sqrt(np.linalg.det(steps.T @ steps)):.12g}")  # without the determinant's rounding noise

    @cached_property
    def inverse(self) -> Array:
        """The matrix from physical coordinates to an index."""
        return np.linalg.inv(self.affine)

    def to_physical(self, index: ArrayLike) -> Array:
        return map_points(self.affine, index)

    def to_index(self, points: ArrayLike) -> Array:
        return map_points(self.inverse, points)

    def index_map(self, other: "Grid") -> Array:
        """The matrix from this grid's indices to those of `other`."""
        return other.inverse @ self.in_unit(other.unit).affine

    def matches(self, other: "Grid") -> bool:
        """Whether both have the same voxels, to a hundredth of one."""
        if self.shape != other.shape:
            return False
        ends = self.to_index(self.corners)
        return bool(np.abs(map_points(self.index_map(other), ends) - ends).max() < 0.01)

    def in_unit(self, unit: str | None) -> Self:
        """The same voxels in another unit. An unknown unit is taken to be the other."""
        if unit is None or self.unit is None or unit == self.unit:
            return self
        factor = MILLIMETRES[self.unit] / MILLIMETRES[unit]
        return replace(self, affine=homogeneous([factor] * self.ndim) @ self.affine, unit=unit)

    @property
    def millimetres(self) -> float:
        """In one physical unit. An unknown unit is taken to be the millimetre."""
        return MILLIMETRES[self.unit or "mm"]

    def convert(self, matrix: Array, unit: str | None) -> Array:
        """A matrix that gives physical points in `unit`, as one that gives them in this grid's."""
        return Grid((1,) * self.ndim, matrix, unit).in_unit(self.unit).affine

    def _derived(self, shape: Iterable[int], step: Array) -> Self:
        """With its axes scaled and shifted by `step`. That leaves the matrix sound, so its checks are skipped."""
        if min(sizes := tuple(map(int, shape))) < 1:
            return replace(self, shape=sizes)  # which raises
        grid = object.__new__(type(self))
        vars(grid).update(shape=sizes, affine=self.affine @ step, unit=self.unit)
        return grid

    def cropped(self, region: Region) -> Self:
        ranges = [range(size)[side] for size, side in zip(self.shape, region, strict=True)]
        step = homogeneous([r.step for r in ranges], [r.start for r in ranges])
        return self._derived(map(len, ranges), step)

    def resized(self, shape: Sequence[int] | Array) -> Self:
        """The same extent with another number of voxels."""
        step = np.divide(self.shape, shape)
        return self._derived(shape, homogeneous(step, (step - 1) / 2))

    def coarsened(self, spacing: float, least: int = 4) -> Self:
        """The same extent with voxels no finer than `spacing`, keeping `least` on each axis that has as many."""
        shape = tuple(
            max(math.ceil(size / (spacing / own) - 0.01), min(size, least)) if spacing > 1.20001 * own else size
            for size, own in zip(self.shape, self.spacing.tolist(), strict=True)
        )
        return self if shape == self.shape else self.resized(shape)

    def within(self, most_voxels: int) -> Self:
        """The grid, coarsened if need be to no more than `most_voxels`."""
        spacing, coarse = self.finest, self
        while coarse.size > most_voxels:
            spacing *= 1.1
            coarse = self.coarsened(spacing)
        return coarse

    def between(self, first: Array, last: Array) -> Self:
        """The voxels from one whole index to another, which may lie past the edges."""
        return self._derived(last - first + 1, homogeneous(np.ones(self.ndim), first))

    def padded(self, widths: Array) -> Self:
        """With `widths` more voxels at both ends of each axis."""
        return self.between(-widths, self.shape + widths - 1)

    def region_around(self, points: ArrayLike, margin: ArrayLike = 0) -> Region:
        """The voxels within `margin` voxels of the bounding box of physical `points`; it may be empty."""
        index = self.to_index(points)
        low, high = np.floor(index.min(0) - margin + 0.51), np.ceil(index.max(0) + margin + 0.49)
        return tuple(map(slice, *np.clip([low, high], 0, self.shape).astype(int).tolist()))

    def meets(self, other: "Grid") -> bool:
        """Whether any of these voxels lies in the bounding box of `other`."""
        return not is_empty(self.region_around(other.corners))


def is_empty(region: Region) -> bool:
    return any(side.stop <= side.start for side in region)


def widened(region: Region, margin: ArrayLike, shape: Sequence[int]) -> Region:
    """With `margin` more voxels on every side, as far as `shape` allows."""
    sides = zip(region, np.broadcast_to(margin, len(region)), shape, strict=True)
    return tuple(slice(max(int(s.start - extra), 0), min(int(s.stop + extra), size)) for s, extra, size in sides)


def bounding_region(mask: Array, margin: ArrayLike = 0) -> Region:
    """The bounding box of the true voxels, of which there must be one, widened by `margin` voxels."""
    sides: Region = ()
    for axis in range(mask.ndim):
        (where,) = np.nonzero(mask[sides].any(tuple(other for other in range(mask.ndim) if other != axis)))
        sides += (slice(where[0], where[-1] + 1),)
    return widened(sides, margin, mask.shape)
