"""A first mask when there are no examples: the patch of like intensity whose boundary lies best on edges."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..kernels.contrast import blur, edge_strength
from ..kernels.jit import Array
from ..model.grid import bounding_region
from ..registration.features import Picture

LARGE = 0.2  # a piece, as a share of the largest
_RAGGED = 0.3  # the power of a boundary's length, relative to the size, that counts against it
_OVAL = 1.06  # how much better than an oval a patch must be
_TIGHT = 0.8  # a structure fills at least this share of its box's extent


class Guesser:
    """Masks are (z, y, x) on the picture's grid."""

    def __init__(self, picture: Picture) -> None:
        self._values = blur(picture.values, 1 / picture.grid.voxel, least=0.5)
        self._edges = np.sqrt(np.nan_to_num(edge_strength(self._values, picture.grid.voxel)))
        self._known = ~np.isnan(self._values[0])
        self.chance = float(np.median(self._edges[self._known])) if self._known.any() else 0  # the merit of mere noise
        self._ndim = int(picture.grid.spanned.sum())
        self._cross = ndimage.generate_binary_structure(self._ndim, 1).reshape(-1, 3, 3)

    def pieces(self, mask: Array, anchor: Array, share: float = 1) -> Array | None:
        """The part of `mask` that has most of `anchor`, and any with a `share` of that much, with holes filled."""
        parts, count = ndimage.label(mask)
        votes = np.bincount(parts[anchor & mask], minlength=count + 1)
        return ndimage.binary_fill_holes((votes >= share * votes.max())[parts], self._cross) if votes.any() else None

    def _unlikeness(self, among: Array, rank: float) -> Array:
        """Each voxel's distance in colour from the voxel at that `rank` in brightness, from 0 to 1."""
        own = self._values[:, among]
        tone = own[:, np.argsort(own.sum(0), kind="stable")[int(rank * own.shape[1])]]
        return np.sqrt(((self._values - tone.reshape(-1, 1, 1, 1)) ** 2).sum(0))

    def _patches(self, mask: Array, anchor: Array) -> Iterator[Array]:
        """As it is; without thin bridges to its neighbours; and with all its large pieces."""
        opened = ndimage.binary_opening(mask, self._cross, 2)
        for version, share in (mask, 1), (opened, 1), (opened, LARGE):
            if (patch := self.pieces(version, anchor, share)) is not None:
                yield patch

    def _merit(self, mask: Array) -> float:
        rim = mask & ~ndimage.binary_erosion(mask, self._cross)
        return float((self._edges[rim].mean() + 1e-9) * (rim.sum() / mask.sum() ** (1 - 1 / self._ndim)) ** -_RAGGED)

    def in_box(self, box: Array, oval: Array) -> Array:
        """The `oval` that fills the box stays unless a patch that reaches the box's sides is better."""
        patches, usable, outside = [(_OVAL, oval)], box & self._known, ~box & self._known
        for rank in (0.05, 0.25, 0.5, 0.75, 0.95) if usable.any() else ():
            unlike = self._unlikeness(usable, rank)
            for limit in np.quantile(unlike[usable], (0.2, 0.35, 0.5, 0.65, 0.8)):
                # What also fills most of the surroundings is background, however sharp its edges.
                rare = min(1.0, 2.5 * (1 - (unlike[outside] <= limit).mean())) if outside.any() else 1.0
                patches += [(rare, patch) for patch in self._patches((unlike <= limit) & usable, usable)]

        def merit(rare: float, patch: Array) -> float:
            return rare * self._merit(patch) * min(patch[bounding_region(patch)].size / box.sum() / _TIGHT, 1) ** 2

        return max(patches, key=lambda pair: merit(*pair))[1]

    def around(self, seeds: Array, frame: Array) -> tuple[float, Array] | None:
        """The best patch that holds the `seeds`, and its merit. It may hardly touch `frame`, where the view is cut."""
        if not (usable := seeds & self._known).any():
            return None
        unlike, found = self._unlikeness(usable, 0.5), []
        length = max(*seeds[bounding_region(seeds)].shape, 10)  # a patch far longer than the scribble is less likely
        for limit in np.nanmax(unlike) * np.geomspace(0.04, 0.5, 12):
            for patch in self._patches(unlike <= limit, seeds):
                if (cut := (patch & frame).sum() / max(frame.sum(), 1)) < 0.1:
                    fit = patch[seeds].mean() ** 2 * (1 - 5 * cut) * (unlike[patch] <= limit).mean() ** 0.5
                    found.append(
                        (
                            self._merit(patch)
                            * fit
                            * min(1, 3 * length / max(patch[bounding_region(patch)].shape)) ** 0.3,
                            patch,
                        )
                    )
        return max(found, key=lambda pair: pair[0], default=None)
