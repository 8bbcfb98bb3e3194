"""The examples' mean image, and finding it in a new one."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..kernels.contrast import normalise_locally
from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid, homogeneous
from ..model.scores import correlation
from ..registration.features import Picture
from ..registration.search import rotations
from ..registration.settings import Settings
from ..registration.solver import Solver
from .dictionary import Dictionary
from .pose import scale_of

_VOXELS = {2: 80**2, 3: 36**3}
_SCALE_STEP = 1.12


@dataclass(frozen=True, eq=False)
class Template:
    """Each example's standardised image, as (m, z, y, x) on `grid` in the frame, and its size relative to the frame."""

    images: Array = field(repr=False)
    grid: Grid
    sizes: Array

    @classmethod
    def learn(cls, pictures: Sequence[Picture], whole: Dictionary) -> Self:
        frame = whole.frame
        widths = np.rint(0.08 * np.array(frame.shape)).astype(int) * frame.spanned
        grid = frame.padded(widths).within(_VOXELS[int(frame.spanned.sum())])
        images = [_in_frame(picture, pose, grid) for picture, pose in zip(pictures, whole.poses, strict=True)]
        return cls(np.array(images), grid, np.array([1 / scale_of(pose, frame) for pose in whole.poses]))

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
        sizes, reach = self.sizes[among], 1.8 if widely else 1.15
        low, high = np.log([sizes.min() / reach, sizes.max() * reach])
        scales = np.exp(np.linspace(low, high, min(int((high - low) / np.log(_SCALE_STEP)) + 1, 12)))
        turns = rotations(self.grid)
        turns = turns if widely else turns[:1]
        stretches = [np.diag(np.where(self.grid.spanned, scale, 1)) for scale in scales]
        parts = np.array([turn @ stretch for turn in turns for stretch in stretches])
        typical = np.where(self.grid.spanned, np.median(sizes), 1)
        matrix = homogeneous(typical, image.grid.centre) if start is None else np.linalg.inv(start)
        # The image is brought to the frame's scale, so that both are compared at like resolutions.
        to_frame = np.linalg.inv(homogeneous(matrix[:3, :3]))
        scaled = Picture(image.values, Grid(image.grid.shape, to_frame @ image.grid.affine))
        settings = Settings("affine", search=start is None, linear_parts=to_frame[:3, :3] @ parts, max_steps=8)
        solver = Solver(mean := self._mean(among), scaled, settings)
        found = deque(solver.run(to_frame @ matrix), 1)[0].mapping.matrix
        pose = np.linalg.solve(found, to_frame)
        return pose, _likeness(mean, _in_frame(image, pose, self.grid))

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
