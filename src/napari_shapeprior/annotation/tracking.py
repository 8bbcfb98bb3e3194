"""Following one structure from each slice or frame to the next."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.rims import holes_in
from ..kernels.sampling import sample, warp
from ..model.errors import BlankError
from ..model.grid import Grid, Region, bounding_region, homogeneous
from ..registration.features import Picture
from ..segmentation.fusion import align_neighbour
from .exposure import Exposure
from .frames import Frames, distance_to, jump
from .likeness import Look

# Lengths are in the grain of the structure's look.
_REACH, _ROUNDING = 2.8, 0.35
_VOTE, _CAUTION = 1.25, 0.13  # a length for each unit of the log odds; and inwards, whatever they are
_DEEPEST = 1.3  # deeper inside counts no more, so that a structure can end at once
_THIN = 4.0  # a structure drawn less deep is meant to be thin; of any other, thin parts are its last remains
_MOMENTUM = 0.24  # the share of its shrinking that a structure is expected to keep up
_GROWTH = 1.2  # outwards, for each grain that it has just grown by, up to one
_SAME, _HOLD = 0.022, 10.0  # the share of the variance by which a frame may differ from the drawn one; and its weight
_FLICKER, _FADING = 0.83, 0.6  # for a change of exposure since the last frame, and since the drawn one
_DENOISE = 0.4, 1.2  # voxels of smoothing before registering, for a thick structure and for a thin one
_CALM = 1.6  # and before comparing with the drawn frame
_CORE = 0.5  # voxels; a piece must reach this far into the last outline
_SPECK = 0.02  # a new hole, as a share of the structure
_LEAST_VOXELS = 4


def _radius(mask: Array) -> float:
    return float(np.count_nonzero(mask) ** (1 / sum(size > 1 for size in mask.shape))) / 1.8


def _around(mask: Array, grid: Grid) -> Region:
    return bounding_region(mask, np.ceil((10 + min(_radius(mask), 20)) / grid.voxel))


class Track:
    """One structure, from the frame `start` where its `mask` was drawn. A BlankError says that nothing shows there."""

    def __init__(self, frames: Frames, start: int, mask: Array) -> None:
        self._frames, self._index, region = frames, start, _around(mask, frames.grid)
        grid, self._exposure = frames.grid.cropped(region), Exposure(frames, start, region)
        values, phi = self._exposure.read(start, region), distance_to(mask[region], grid)
        self._look, self._drawn = Look(values, phi, grid), np.concatenate([phi[None], values])
        # For each voxel near the latest outline: where it was on the drawn frame.
        self._origins, self._origins_on = np.indices(grid.shape, np.float32), grid
        self._thin, self._least = float(np.clip((_THIN + phi.min()) / 2, 0, 1)), min(_LEAST_VOXELS, int(mask.sum()))
        self._same = self._shrinking = 0.0

    def advance(self, last: Array, index: int) -> tuple[Region, Array] | None:
        """From its mask on the latest frame to the frame at `index`: φ on a region, or None if it ends.

        A BlankError says that the frame is missing, and the next one may be tried.
        """
        region = _around(last, self._frames.grid)
        grid, last, radius = self._frames.grid.cropped(region), last[region], _radius(last)
        before, after = (self._exposure.read(each, region) for each in (self._index, index))
        if not (np.fmin.reduce(after, (1, 2, 3)) < np.fmax.reduce(after, (1, 2, 3))).any():
            if (before == after).mean() > 0.25:  # only the plain background is left
                return None
            raise BlankError(f"Frame {index} is blank.")
        close = (slice(None), *bounding_region(last, np.ceil(8 * self._look.grain / grid.voxel)))
        if self._exposure.match(after[close], before[close], _FLICKER):
            after = self._exposure.read(index, region)

        move = self._motion(before, after, last, grid)
        self._origins, self._origins_on = move(self._origins, self._origins_on), grid
        (psi,), drawn = move(distance_to(last, grid)[None], grid), self._drawn_at(self._origins)
        phi = self._settled(self._look.features(after), move(self._look.features(before), grid), psi, radius, grid)
        # A frame that is still the drawn one, only moved, keeps the outline as it was meant.
        self._same = _sameness(after, drawn[1:], drawn[0] < 3, grid)
        phi += _HOLD * self._same * drawn[0].clip(-2, 2)
        self._exposure.match(after[close], drawn[1:][close], _FADING)

        inside = _tidied(phi < 0, psi)
        self._index, self._shrinking = index, radius - _radius(inside)
        return (region, np.where(inside, np.minimum(phi, -0.1), 1)) if inside.sum() >= self._least else None

    def _drawn_at(self, origins: Array) -> Array:
        return sample(self._drawn, origins.reshape(3, -1)).reshape(-1, *origins.shape[1:])

    def _motion(self, before: Array, after: Array, last: Array, grid: Grid) -> Callable[[Array, Grid], Array]:
        """A function that moves values, on a part of the earlier frame, to the later one on `grid`."""
        shift = grid.affine[:3, :3] @ jump(before, after, last)
        if self._same > 0.05:  # errors add up from frame to frame, but not against the drawn one
            drawn = self._drawn_at(warp(self._origins, grid.index_map(self._origins_on), grid.shape))
            before = before + self._same * np.nan_to_num(drawn[1:] - before)
        sigmas = np.interp(self._thin, (0, 1), _DENOISE) / grid.voxel
        target, source = (Picture(blur(each, sigmas, least=0.5), grid) for each in (after, before))
        mapping = align_neighbour(target, source, homogeneous(np.ones(3), -shift))
        field = mapping.field_on(grid)
        return lambda values, part: warp(values, mapping.index_map(grid, part), grid.shape, field)

    def _settled(self, features: Array, earlier: Array, psi: Array, radius: float, grid: Grid) -> Array:
        """φ from the frame's features, and from the last frame's features, φ and radius."""
        look, grain, gap = self._look, self._look.grain, self._frames.gap
        ayes, noes = look.votes(features, earlier, psi, _REACH, gap, self._thin)
        # The last frame votes for whatever the outline has leaked into, so the drawn one has a say too.
        force = _VOTE * np.log(noes / ayes) + look.strangeness(features) + _CAUTION
        force -= _GROWTH * min(max(-self._shrinking / grain, 0), 1)
        expected = psi + _MOMENTUM * max(self._shrinking - (radius - _radius(psi < 0)), 0)
        phi = force + np.maximum(expected / (grain * max(gap, grain)) ** 0.5, -_DEEPEST)
        return blur(phi, _ROUNDING * grain / grid.voxel)


def _sameness(values: Array, drawn: Array, near: Array, grid: Grid) -> float:
    """From 0 to 1: whether two frames are the same where `near`, but for noise."""
    if not (near := near & ~np.isnan(values[0] + drawn[0])).any():
        return 0
    change, sigmas = values - drawn, _CALM / grid.voxel
    whole, broad, own = (each[:, near].var(1).sum() for each in (change, blur(change, sigmas), drawn))
    noise = whole / np.maximum(2 * np.pi**0.5 * sigmas[grid.spanned], 1).prod()  # that survives smoothing
    return float(np.exp(-((max(broad - noise, 0) / (_SAME * own + 1e-9)) ** 2)))


def _tidied(inside: Array, psi: Array) -> Array:
    """Without pieces that the last outline `psi` did not have, or small holes."""
    parts, count = ndimage.label(inside)
    inside = (np.bincount(parts[inside & (psi < -min(_CORE, -psi.min() / 2))], minlength=count + 1) > 0).take(parts)
    parts, specks = holes_in(inside)
    specks &= np.bincount(parts.reshape(-1), minlength=len(specks)) < _SPECK * np.count_nonzero(inside)
    specks[parts[psi > 0]] = False
    return inside | specks.take(parts)
