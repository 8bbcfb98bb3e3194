"""How well the image alone speaks for a mask. Merits are in about the units of a log-likelihood."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.jit import Array
from ..kernels.rims import depth_in, rim_of
from .patches import Scene

_ALIGNMENT = 53.0  # for edges that run along the rim, however faint
_STRENGTH, _CLUTTER = 18.7, 7.1  # for the log of the edges across the rim, and against that of those inside
_THIN, _RAGGED = 21.0, 10.0
_LOOP = 5.0  # a smooth curve has had less chance to fit the noise
_FAINT = 1e-4


@dataclass(frozen=True, eq=False)
class Patch:
    """A mask with each voxel's `depth`. `rim` has flat indices, and `cut` is their share on the image's border."""

    mask: Array
    depth: Array
    rim: Array
    cut: float
    merit: float


def judged(scene: Scene, regions: Iterable[Array], loops: Iterable[Array]) -> Iterator[Patch]:
    """Each of the masks once, unless it is empty."""
    # The root keeps a few strong edges from deciding.
    voxel, roots = scene.grid.voxel, np.sqrt(scene.edges)
    masks = {mask.tobytes(): (mask, lead) for some, lead in ((regions, 0), (loops, _LOOP)) for mask in some}
    for mask, lead in masks.values():
        depth = depth_in(mask, voxel)
        deepest, rim = depth.max(), rim_of(depth)
        # Where the image ends, the rim has nothing to lie on.
        if not (seen := rim[~scene.border.take(rim)]).size:
            continue
        across, alignment = scene.crossing(depth, seen)
        merit = (
            _ALIGNMENT * alignment
            + _STRENGTH * np.log(np.sqrt(across).mean() + _FAINT)
            - _CLUTTER * np.log(roots[depth > min(2, 0.6 * deepest)].mean() + _FAINT)
            - _THIN / deepest
            - _RAGGED * np.log(len(rim) * depth.sum() / np.count_nonzero(depth) ** 2)  # the same for any smooth shape
        )
        yield Patch(mask, depth, rim, 1 - len(seen) / len(rim), float(merit + lead))
