"""Registering examples to an image, and mixing their shapes with weights that vary over it."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement

import numpy as np

from ..kernels.contrast import normalise_locally
from ..kernels.filters import resize, smooth
from ..kernels.jit import Array, as_float32
from ..kernels.pool import run_each
from ..kernels.sampling import warp
from ..model.grid import Grid, Region, homogeneous, is_empty, map_points
from ..model.layout import carried, scale_of
from ..registration.features import Feature, Picture
from ..registration.mapping import Mapping
from ..registration.schedule import SOFT
from ..registration.settings import Settings
from ..registration.solver import Solver
from .dictionary import Dictionary
from .distance import margins
from .weights import sparse_weights

_PATCH = 2.0  # the deviation of a patch, in voxels
_NODE = 3.0  # voxels between the nodes at which the weights are solved
_WINDOW = 4.0  # of the local normalisation, in voxels
_UNSEEN = 2.0  # the residual where an example's image does not reach
_RIDGE = 0.25  # spreads the weight among examples that match about equally well
# An organ may be darker in one scan than in the next, and brightness would then drag it onto its neighbours.
_FEATURES = {Feature.DETAIL: 0.55, Feature.EDGES: 0.25, Feature.BRIGHTNESS: 0.2}
_THOROUGH = Settings(smoothness=SOFT, search=False, features=_FEATURES)
_BRIEF = replace(_THOROUGH, linear_steps=2, max_steps=4)
# In a plane, fine detail differs too much from case to case.
_PLANE_FEATURES = {Feature.BRIGHTNESS: 0.85, Feature.EDGES: 0.15}
_STACKED = Settings(smoothness=2 * SOFT, search=False, linear_steps=0, max_steps=10, features=_PLANE_FEATURES)
_PLANE = 70**2  # voxels; finer fields fit texture, not shape
_MAJORITY = 0.6  # of the weight; a structure that is missed costs more than a stray one
_APART = 1e4  # voxels
_SMALL = 80_000  # voxels; on fewer, a posed example has only a few voxels left to go


@dataclass(frozen=True, eq=False)
class Aligned:
    """One example on the target's grid: `mapping` goes to the example's space, and `shift` is its field there."""

    number: int
    mapping: Mapping
    shift: Array | None = field(repr=False)
    residual: Array = field(repr=False)

    def carry(self, values: Array, to_index: Array, grid: Grid, region: Region) -> Array:
        """Sample `values` (1, z, y, x), whose indices are ``to_index @ point``, on a region of the target's grid."""
        part, shift = grid.cropped(region), None if self.shift is None else self.shift[:, *region]
        return warp(values, to_index @ self.mapping.matrix @ part.affine, part.shape, shift)[0]


def normalised(grey: Array, grid: Grid) -> Array:
    return normalise_locally(grey, _WINDOW / grid.voxel, 0.1)


def align(target: Picture, examples: dict[int, tuple[Picture, Array]], deform: bool) -> list[Aligned]:
    """Bring each example, by number, to the target, starting from its matrix."""
    grid, features = target.grid, normalised(target.grey, target.grid)
    coarse = {n: (p.resized(p.grid.coarsened(grid.finest * scale_of(m, grid))), m) for n, (p, m) in examples.items()}
    if not deform:
        mappings = [Mapping(matrix) for _, matrix in examples.values()]
    elif grid.spanned.all():
        mappings = run_each(lambda example: _register(target, *example), examples.values())
    else:
        mappings = _register_planes(target, list(coarse.values()), _STACKED)

    def compare(item: tuple[int, Mapping]) -> Aligned:
        number, mapping = item
        picture, shift = coarse[number][0], mapping.field_on(grid) if deform else None
        warped = warp(picture.grey[None], mapping.index_map(grid, picture.grid), grid.shape, shift, np.nan)[0]
        return Aligned(number, mapping, shift, np.nan_to_num(np.abs(features - normalised(warped, grid)), nan=_UNSEEN))

    return run_each(compare, zip(examples, mappings, strict=True), grid.size)


def align_neighbour(target: Picture, neighbour: Picture, matrix: Array) -> Mapping:
    """The map to a slice or frame on the same grid, which needs fewer steps than another case does."""
    if target.grid.spanned.all():
        return _register(target, neighbour, matrix)
    return _register_planes(target, [(neighbour, matrix)], replace(_STACKED, max_steps=4))[0]


def _register(target: Picture, example: Picture, matrix: Array) -> Mapping:
    # The example is first placed on the target, so that their sizes do not differ.
    placed = Picture(example.values, Grid(example.grid.shape, np.linalg.solve(matrix, example.grid.affine)))
    found = deque(Solver(target, placed, _BRIEF if target.grid.size < _SMALL else _THOROUGH).run(np.eye(4)), 1)[
        0
    ].mapping
    return Mapping(matrix @ found.matrix, found.nodes, found.u)


def _register_planes(target: Picture, examples: Sequence[tuple[Picture, Array]], settings: Settings) -> list[Mapping]:
    """All at once, as slices of one volume that lie too far apart to interact. One small plane is mostly overhead."""
    target = target.resized(target.grid.within(_PLANE))
    grid = target.grid
    stack = Grid((len(examples), *grid.shape[1:]), grid.affine @ homogeneous([_APART, 1, 1]))
    planes = [warp(p.values, Mapping(matrix).index_map(grid, p.grid), grid.shape) for p, matrix in examples]
    fixed, moving = (Picture(np.concatenate(side, 1), stack) for side in ([target.values] * len(planes), planes))
    found = deque(Solver(fixed, moving, settings).run(np.eye(4)), 1)[0].mapping
    u = found.field_on(found.nodes or stack) * as_float32([0, 1, 1]).reshape(3, 1, 1, 1)
    nodes = grid.resized((1, *u.shape[2:]))
    return [Mapping(matrix, nodes, u[:, [row]]) for row, (_, matrix) in enumerate(examples)]


def local_weights(aligned: Sequence[Aligned], grid: Grid, sparsity: float) -> Array:
    """The sparse weights (m, z, y, x) of overlapping patches, on a coarse lattice over `grid`.

    It is the same problem as for whole shapes, with the examples' residuals in the image standing for their errors.
    """
    nodes, count = grid.coarsened(_NODE * grid.finest, least=2), len(aligned)
    gram = np.empty((count, count, *nodes.shape), np.float32)
    for a, b in combinations_with_replacement(range(count), 2):
        gram[a, b] = gram[b, a] = resize(aligned[a].residual * aligned[b].residual, nodes.shape)
    gram = np.moveaxis(smooth(gram, _PATCH * grid.finest / nodes.spacing), (0, 1), (-2, -1)) ** 2
    gram += (_RIDGE * gram.trace(axis1=-2, axis2=-1) / count + 1e-9)[..., None, None] * np.eye(count, dtype=np.float32)
    return np.moveaxis(sparse_weights(gram, 1, sparsity, 3e-3), -1, 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Draft:
    """One structure's fused shape on `grid`: ψ in physical lengths, the weighted `vote`, and the examples' shares.

    Those count only the examples that have the structure. `claim` is the vote as a share of all examples' weight, and
    in the `poll` each has the same weight. `residual` is that of the best matching one, near the boundary.
    """

    psi: Array = field(repr=False)
    vote: Array = field(repr=False)
    claim: Array = field(repr=False)
    poll: Array = field(repr=False)
    residual: float
    grid: Grid
    shares: dict[int, float]


def fuse(
    aligned: Sequence[Aligned], weights: Array, grid: Grid, dictionary: Dictionary, members: Array
) -> Draft | None:
    """Mix the shapes in `dictionary`, whose examples are numbered `members`. None if none of them is in view."""
    having = [
        (row, one, int(np.searchsorted(members, one.number)))
        for row, one in enumerate(aligned)
        if one.number in members
    ]
    if not having:
        return None
    corners = [
        map_points(np.linalg.inv(dictionary.poses[entry] @ one.mapping.matrix), dictionary.outlines[entry, ::16])
        for _, one, entry in having
    ]
    region = grid.region_around(np.concatenate(corners))
    if is_empty(region):
        return None
    region = grid.region_around(np.concatenate(corners), margins(grid.cropped(region), 0.15, grid.spanned))
    part = grid.cropped(region)
    mix = carried(weights[[row for row, _, _ in having]], grid.resized(weights.shape[1:]), part)
    turnout = mix.sum(0)
    mix += np.float32(1e-4)
    mix /= mix.sum(0)
    distances = np.empty_like(mix)
    for distance, (_, one, entry) in zip(distances, having, strict=True):
        pose = dictionary.poses[entry]
        distance[:] = one.carry(dictionary.shapes[entry][None], dictionary.frame.inverse @ pose, grid, region)
        distance /= scale_of(pose @ one.mapping.matrix, grid)
    reach = np.float32(2 * grid.spacing[grid.spanned].max())
    vote = (mix * (0.5 - (distances / reach).clip(-0.5, 0.5))).sum(0)
    psi = (mix * distances).sum(0)
    near = np.abs(psi) < reach
    near |= ~near.any()
    numbers = [one.number for _, one, _ in having]
    shares = dict(zip(numbers, mix[:, near].mean(1).tolist(), strict=True))
    residual = min(float(one.residual[region][near].mean()) for _, one, _ in having)
    return Draft(psi, vote, vote * turnout, (distances < 0).mean(0, np.float32), residual, part, shares)


def is_outvoted(draft: Draft, others: Iterable[Draft]) -> bool:
    """Whether most of the examples' weight gives its place to `others`.

    Background is no vote against it, because an example may just not have had it drawn.
    """
    inside = draft.psi < 0
    rivals = (carried(one.claim, one.grid, draft.grid, 0) for one in others if draft.grid.meets(one.grid))
    return bool(sum(votes[inside].sum() for votes in rivals) > _MAJORITY * inside.sum())
