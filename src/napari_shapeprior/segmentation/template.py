"""The examples' mean image, and finding it in a new one."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from ..kernels.contrast import normalise_locally
from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid, homogeneous
from ..model.scores import correlation
from ..registration.features import Picture
from ..registration.search import rotations
from ..registration.settings import Settings
from ..registration.solver import Solver
from .detection import detect, features_of
from .dictionary import Dictionary
from .pose import scale_of

_VOXELS = {2: 80**2, 3: 36**3}
_FILTER_VOXELS = {2: 30**2, 3: 26**3}
_SEARCHED = {2: 500**2, 3: 90**3}  # voxels, at most
_SCALES = {False: (1.15, 1.55), True: (1.2, 1.8)}  # the step, and the reach past the examples' sizes, by `widely`
_MOST_SCALES = 14
_SIZE_DEVIATION, _SIZE_PENALTY = 0.2, 0.005  # of the size's logarithm, and for each squared deviation
_MOST_AVERAGED = 24
_RIM, _BEYOND_RIM = 0.12, 0.6  # the width of the emphasis, as a share of the size, and its floor
_REFINING = Settings("affine", search=False, max_steps=8)


@dataclass(frozen=True, eq=False)
class Template:
    """Each example's standardised image, as (m, z, y, x) on `grid` in the frame, and its size relative to the frame.

    The search gives `emphasis` to the boundary, because the surroundings need not move with the structures.
    """

    images: Array = field(repr=False)
    grid: Grid
    sizes: Array
    emphasis: Array = field(repr=False)
    _features: dict[tuple[int, tuple[int, ...]], Array] = field(default_factory=dict, repr=False)

    @classmethod
    def learn(cls, pictures: Sequence[Picture], whole: Dictionary) -> Self:
        frame = whole.frame
        widths = np.rint(0.08 * np.array(frame.shape)).astype(int) * frame.spanned
        grid = frame.padded(widths).within(_VOXELS[int(frame.spanned.sum())])
        images = [_in_frame(picture, pose, grid) for picture, pose in zip(pictures, whole.poses, strict=True)]
        sizes = np.array([1 / scale_of(pose, frame) for pose in whole.poses])
        depth = warp(whole.mean_shape, grid.index_map(frame), grid.shape)[0] / np.float32(_RIM * whole.size)
        return cls(np.array(images), grid, sizes, _BEYOND_RIM + np.exp(-0.5 * depth**2))

    def _mean(self, among: Array) -> Picture:
        images = self.images[among]
        counts = (~np.isnan(images)).sum(0)
        mean = np.where(counts > len(images) / 3, np.nansum(images, 0) / np.maximum(counts, 1), np.nan)
        return Picture((0.5 + mean / 6).astype(np.float32)[None], self.grid)

    def locate(self, image: Picture, among: Array, start: Array | None, widely: bool) -> tuple[Array, float]:
        """The pose of the structures in `image`, and how like the examples numbered `among` it is there.

        It is refined from `start` if there is one. Otherwise every shift is tried, at about the examples' sizes and
        orientation, or `widely` at any.
        """
        matrix = np.linalg.inv(self._search(image, among, widely) if start is None else start)
        # The image is brought to the frame's scale, so that both are compared at like resolutions.
        to_frame = np.linalg.inv(homogeneous(matrix[:3, :3]))
        scaled = Picture(image.values, Grid(image.grid.shape, to_frame @ image.grid.affine))
        solver = Solver(mean := self._mean(among), scaled, _REFINING)
        found = deque(solver.run(to_frame @ matrix), 1)[0].mapping.matrix
        pose = np.linalg.solve(found, to_frame)
        return pose, _likeness(mean, _in_frame(image, pose, self.grid))

    def _search(self, image: Picture, among: Array, widely: bool) -> Array:
        logs, spanned, ndim = np.log(self.sizes[among]), self.grid.spanned, int(self.grid.spanned.sum())
        step, reach = np.log(_SCALES[widely])
        low, high = logs.min() - reach, logs.max() + reach
        scales = np.linspace(low, high, min(int((high - low) / step) + 1, _MOST_SCALES))
        turns = rotations(self.grid)[: None if widely else 1]
        parts = np.array([turn @ np.diag(np.exp(scale * spanned)) for turn in turns for scale in scales])
        # A few examples say little about the variety of sizes, so a typical one counts as two more.
        variance = (logs.var() * len(logs) + 2 * _SIZE_DEVIATION**2) / (len(logs) + 1)
        costs = np.tile(_SIZE_PENALTY * (scales - logs.mean()) ** 2 / variance, len(turns))
        # Where the structures are a small part of the image, the filter is coarser so that the search stays quick.
        own, whole = (np.prod((g.spacing * g.shape)[spanned]) for g in (self.grid, image.grid))
        fitting = _SEARCHED[ndim] / (1 + widely) * own * np.exp(low * ndim) / whole
        grid = self.grid.coarsened((own / min(fitting, _FILTER_VOXELS[ndim])) ** (1 / ndim), least=2)
        return detect(image, self._filter(among, grid), grid, parts, costs)

    def _filter(self, among: Array, grid: Grid) -> Array:
        """The mean of the examples' features, in which what they do not share cancels."""
        shrink, some = partial(resize, shape=grid.shape), among[:: -(-len(among) // _MOST_AVERAGED)].tolist()
        for number in some:
            if (key := (number, grid.shape)) not in self._features:
                self._features[key] = features_of(skipping_nan(shrink, self.images[number]), grid)
        return np.mean([self._features[number, grid.shape] for number in some], 0) * shrink(self.emphasis)

    def nearest(self, image: Picture, pose: Array, among: Array, count: int) -> Array:
        """The `count` examples that look most like `image` at `pose`."""
        if len(among) <= count:
            return among
        seen = _in_frame(image, pose, self.grid).reshape(-1)[::3]
        scores = [correlation(seen, self.images[number].reshape(-1)[::3]) for number in among]
        return np.sort(among[np.argsort(scores, kind="stable")[-count:]])


def _likeness(mean: Picture, seen: Array) -> float:
    """The correlation, as it is and locally normalised; less if under half of the template is in view."""
    pairs = (mean.grey, seen), [normalise_locally(side, 5 / mean.grid.voxel, 0.3) for side in (mean.grey, seen)]
    in_view = (~np.isnan(mean.grey + seen)).sum() / max((~np.isnan(mean.grey)).sum(), 1)
    return float(np.mean([correlation(*pair) for pair in pairs]) * min(1, 2 * in_view))


def _in_frame(picture: Picture, pose: Array, grid: Grid) -> Array:
    coarse = picture.resized(picture.grid.coarsened(grid.finest / scale_of(pose, picture.grid)))
    values = warp(coarse.grey[None], np.linalg.solve(pose @ coarse.grid.affine, grid.affine), grid.shape, fill=np.nan)[
        0
    ]
    known = values[~np.isnan(values)]
    return (values - known.mean()) / (known.std() + 1e-6) if known.size else values
