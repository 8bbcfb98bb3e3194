"""Following one structure from each slice or frame to the next."""

import numpy as np
from scipy import ndimage

from ..kernels.contrast import blur
from ..kernels.jit import Array
from ..kernels.rims import holes_in
from ..kernels.sampling import sample, sampling_step, warp
from ..model.grid import Grid, Region, bounding_region, homogeneous
from ..registration.features import Picture
from ..segmentation.fusion import align_neighbour
from .frames import Frames, distance_to, jump
from .likeness import Look

# Lengths are in the grain of the structure's look.
_REACH, _ROUNDING = 2.8, 0.35
_VOTE, _CAUTION = 1.25, 0.13  # a length for each unit of the log odds; and inwards, whatever they are
_DEEPEST = 1.3  # deeper inside counts no more, so that a structure can end at once
_MOMENTUM = 0.24  # the share of its shrinking that a structure is expected to keep up
_SAME, _HOLD = 0.031, 10.0  # the share of the variance by which a frame may differ from the drawn one; and its weight
# The exposure has changed if allowing for it leaves this share of the difference to the last frame, or the drawn one.
_EXPOSED, _FADED = 0.83, 0.6
_MOST_GAIN = 4.0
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
        grid = frames.grid.cropped(region)
        values, self._range = frames.scaled(start, region)
        phi = distance_to(mask[region], grid)
        self._look, self._drawn = Look(values, phi, grid), np.concatenate([phi[None], values])
        # For each voxel near the latest outline: where it was on the drawn frame.
        self._origins, self._origins_on = np.indices(grid.shape, np.float32), grid
        self._least, self._shrinking = min(_LEAST_VOXELS, int(mask.sum())), 0.0

    def advance(self, last: Array, index: int) -> tuple[Region, Array] | None:
        """From its mask on the latest frame to the frame at `index`: φ on a region, or None if it ends."""
        frames, look, region = self._frames, self._look, _around(last, self._frames.grid)
        grid, last, radius = frames.grid.cropped(region), last[region], _radius(last)
        before, after = (frames.scaled(each, region, self._range)[0] for each in (self._index, index))
        if not np.fmin.reduce(after, None) < np.fmax.reduce(after, None):
            return None
        close = bounding_region(last, np.ceil(8 * look.grain / grid.voxel))
        after, self._index = self._exposed_like(after, before, close, _EXPOSED), index

        shift = grid.affine[:3, :3] @ jump(before, after, last)
        mapping = align_neighbour(Picture(after, grid), Picture(before, grid), homogeneous(np.ones(3), -shift))
        field = mapping.field_on(grid)

        def moved(values: Array, source: Grid) -> Array:
            return warp(values, mapping.index_map(grid, source), grid.shape, field)

        (psi,), self._origins = moved(distance_to(last, grid)[None], grid), moved(self._origins, self._origins_on)
        self._origins_on = grid
        drawn = sample(self._drawn, self._origins.reshape(3, -1)).reshape(-1, *grid.shape)
        features, grain = look.features(after), look.grain
        ayes, noes = look.votes(features, moved(look.features(before), grid), psi, _REACH, frames.gap)
        # The last frame votes for whatever the outline has leaked into, so the drawn one has a say too.
        phi = _VOTE * np.log(noes / ayes) + look.strangeness(features) + _CAUTION
        psi += _MOMENTUM * max(self._shrinking - (radius - _radius(psi < 0)), 0)
        phi = blur(
            phi + np.maximum(psi / (grain * max(frames.gap, grain)) ** 0.5, -_DEEPEST), _ROUNDING * grain / grid.voxel
        )
        # A frame that is still the drawn one, only moved, keeps the outline as it was meant.
        phi += _HOLD * _sameness(after, drawn[1:], drawn[0] < 3, grid) * drawn[0].clip(-2, 2)
        self._exposed_like(after, drawn[1:], close, _FADED)  # a slow fading shows only against the drawn frame

        inside = _tidied(phi < 0, psi)
        if np.count_nonzero(inside) < self._least:
            return None
        self._shrinking = radius - _radius(inside)
        return region, np.where(inside, np.minimum(phi, -0.1), 1)

    def _exposed_like(self, values: Array, model: Array, close: Region, share: float) -> Array:
        """`values` with the gain and offset of `model`, if those clearly differ. Later frames are then read so too."""
        both = np.array([values[:, *close], model[:, *close]]).reshape(2, len(values), -1)
        both = both[..., :: sampling_step(both.shape[2], 4000)]
        ours, theirs = both = both[..., ~np.isnan(both).any((0, 1))]
        if not ours.size:
            return values
        means, spreads = both.mean(2, keepdims=True), both.std(2, keepdims=True) + 1e-6
        gain = (spreads[1] / spreads[0]).clip(1 / _MOST_GAIN, _MOST_GAIN)
        offset = means[1] - gain * means[0]
        if np.abs(gain * ours + offset - theirs).mean() >= share * np.abs(ours - theirs).mean():
            return values
        (low, span), gain, offset = self._range, gain[..., None, None], offset[..., None, None]
        self._range = low - offset * span / gain, span / gain
        return gain * values + offset


def _sameness(values: Array, drawn: Array, near: Array, grid: Grid) -> float:
    """From 0 to 1: whether two frames are the same where `near`, but for noise."""
    change, drawn = blur(values - drawn, 1.6 / grid.voxel)[:, near], drawn[:, near]
    if not (known := ~np.isnan(change[0] + drawn[0])).any():
        return 0
    return float(np.exp(-((change[:, known].var(1).sum() / (_SAME * drawn[:, known].var(1).sum() + 1e-9)) ** 2)))


def _tidied(inside: Array, psi: Array) -> Array:
    """Without pieces that the last outline `psi` did not have, or small holes."""
    parts, count = ndimage.label(inside)
    inside = (np.bincount(parts[inside & (psi < -min(_CORE, -psi.min() / 2))], minlength=count + 1) > 0).take(parts)
    parts, specks = holes_in(inside)
    specks &= np.bincount(parts.reshape(-1), minlength=len(specks)) < _SPECK * np.count_nonzero(inside)
    specks[parts[psi > 0]] = False
    return inside | specks.take(parts)
