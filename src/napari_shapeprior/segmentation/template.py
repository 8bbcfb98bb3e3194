"""The examples' mean image, and finding it in a new one."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.contrast import normalise_locally
from ..kernels.filters import resize, skipping_nan
from ..kernels.jit import Array
from ..kernels.sampling import warp
from ..model.grid import Grid, homogeneous
from ..model.layout import carried, scale_of
from ..model.scores import correlation
from ..registration.features import Picture
from ..registration.search import rotations, turns_about
from ..registration.settings import Settings
from ..registration.solver import Solver
from .detection import detect, features_of
from .dictionary import Dictionary, variety
from .pose import halfway
from .shapes import Shapes
from .whereabouts import Whereabouts

_VOXELS = {2: 80**2, 3: 36**3}
_FILTER_VOXELS = {2: 30**2, 3: 26**3}
_SEARCHED = {2: 500**2, 3: 90**3}  # voxels, at most
_SCALES = {False: (1.15, 1.55), True: (1.2, 1.8)}  # the step, and the reach past the examples' sizes, by `widely`
_MOST_SCALES = 14
_SIZE_DEVIATION, _SIZE_PENALTY = 0.2, 0.012  # of the size's logarithm, and for each squared deviation
_SMALLNESS = 0.12  # the cost of each e-fold shrinking: a smaller filter has more chances to match clutter
_THICK = 2.5  # times the finest voxel
_MOST_AVERAGED = 24
_RIM, _BEYOND_RIM = 0.12, 0.6  # the width of the emphasis, as a share of the size, and its floor
_REFINING = Settings("affine", search=False, max_steps=5)


@dataclass(frozen=True, eq=False)
class Template:
    """Each example's standardised image, as (m, z, y, x) on `grid` in the frame, and its size relative to the frame.

    The search gives `emphasis` to the boundary, because the surroundings need not move with the structures.
    Only the examples numbered `models` make the mean and the filter.
    """

    images: Array = field(repr=False)
    grid: Grid
    sizes: Array
    emphasis: Array = field(repr=False)
    models: Array
    _features: dict[tuple[int, tuple[int, ...]], Array] = field(default_factory=dict, repr=False)

    @classmethod
    def learn(cls, pictures: Sequence[Picture], whole: Dictionary, models: ArrayLike) -> Self:
        frame = whole.frame
        widths = np.rint(0.08 * np.array(frame.shape)).astype(int) * frame.spanned
        grid = frame.padded(widths).within(_VOXELS[int(frame.spanned.sum())])
        images = [_in_frame(picture, pose, grid) for picture, pose in zip(pictures, whole.poses, strict=True)]
        depth = carried(whole.mean_shape[0], frame, grid) / np.float32(_RIM * whole.size)
        return cls(np.array(images), grid, 1 / whole.scales, _BEYOND_RIM + np.exp(-0.5 * depth**2), np.array(models))

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        return cls.learn(shapes.pictures, shapes.whole, shapes.fullest)

    def _mean(self, among: Array) -> Picture:
        images = self.images[among]
        counts = (~np.isnan(images)).sum(0)
        mean = np.where(counts > len(images) / 3, np.nansum(images, 0) / np.maximum(counts, 1), np.nan)
        return Picture((0.5 + mean / 6).astype(np.float32)[None], self.grid)

    @property
    def most_typical(self) -> int:
        """The number of the example that is most like the mean."""
        mean = self._mean(self.models).grey
        return int(np.argmax([correlation(mean, image) for image in self.images]))

    def locate(
        self,
        image: Picture,
        among: Array | None = None,
        start: Array | None = None,
        widely: bool = False,
        whereabouts: Whereabouts | None = None,
    ) -> tuple[Array, float]:
        """The pose of the structures in `image`, and how like the examples, or those numbered `among`, it is there.

        It is refined from `start` if there is one. Otherwise every shift is tried, at about the examples' sizes and
        orientation, or `widely` at any.
        """
        among = self.models if among is None else np.intersect1d(among, self.models)
        first = self._search(image, among, widely, whereabouts) if start is None else start
        matrix = np.linalg.inv(first)
        # The image is brought to the frame's scale, so that both are compared at like resolutions.
        to_frame = np.linalg.inv(homogeneous(matrix[:3, :3]))
        scaled = Picture(image.values, Grid(image.grid.shape, to_frame @ image.grid.affine))
        solver = Solver(mean := self._mean(among), scaled, _REFINING)
        found = deque(solver.run(to_frame @ matrix), 1)[0].mapping.matrix
        pose = np.linalg.solve(found, to_frame)
        # The fit follows the surroundings as much as the structures, so the search's pose is as good a guess.
        return halfway(first, pose) if start is None else pose, _likeness(mean, _in_frame(image, pose, self.grid))

    def _search(self, image: Picture, among: Array, widely: bool, whereabouts: Whereabouts | None) -> Array:
        logs, spanned, ndim = np.log(self.sizes[among]), self.grid.spanned, int(self.grid.spanned.sum())
        step, reach = np.log(_SCALES[widely])
        low, high = logs.min() - reach, logs.max() + reach
        scales = np.linspace(low, high, min(int((high - low) / step) + 1, _MOST_SCALES))
        turns = turns_of(image.grid) if widely else np.eye(3)[None]
        # With many turns, each takes every other size: the best few are refined anyway.
        tried = [(turn, scale) for number, turn in enumerate(turns) for scale in scales[number % 2 :: 1 + widely]]
        parts = np.array([turn @ np.diag(np.exp(scale * spanned)) for turn, scale in tried])
        costs = _size_costs(np.array([scale for _, scale in tried]), logs)
        # Where the structures are a small part of the image, the filter is coarser so that the search stays quick.
        own, whole = (np.prod((g.spacing * g.shape)[spanned]) for g in (self.grid, image.grid))
        fitting = _SEARCHED[ndim] / (1 + widely) * own * np.exp(low * ndim) / whole
        grid = self.grid.coarsened((own / min(fitting, _FILTER_VOXELS[ndim])) ** (1 / ndim), least=2)
        return detect(image, self._filter(among, grid), grid, parts, costs, whereabouts)

    def _features_of(self, among: Array, grid: Grid) -> Array:
        some = among[:: -(-len(among) // _MOST_AVERAGED)].tolist()
        for number in some:
            if (key := (number, grid.shape)) not in self._features:
                self._features[key] = _features_on(grid, self.images[number])
        return np.array([self._features[number, grid.shape] for number in some])

    def _filter(self, among: Array, grid: Grid) -> Array:
        """The mean of the examples' features, in which what they do not share cancels."""
        return self._features_of(among, grid).mean(0) * resize(self.emphasis, grid.shape)

    @cached_property
    def _filter_grid(self) -> Grid:
        return self.grid.within(_FILTER_VOXELS[int(self.grid.spanned.sum())])

    @cached_property
    def _whole_filter(self) -> Array:
        return self._filter(self.models, self._filter_grid)

    @cached_property
    def _usual_response(self) -> float:
        """The examples' median response to the filter of the others."""
        features = self._features_of(self.models, self._filter_grid)
        filters = (features.sum(0) - features) / (len(features) - 1) * resize(self.emphasis, self._filter_grid.shape)
        return float(np.median((features * filters).reshape(len(features), -1).mean(1)))

    def responses(self, image: Picture, poses: Iterable[Array]) -> Array:
        """Of the filter at each pose. It tells poses in one image apart better than their likeness does."""
        grid, weights = self._filter_grid, self._whole_filter
        return np.array([(_features_on(grid, _in_frame(image, pose, self.grid)) * weights).mean() for pose in poses])

    def unlikeliness(self, pose: Array, whereabouts: Whereabouts | None) -> float:
        """What the search counts against a pose's size and place, on the scale of the responses."""
        size = np.log([1 / scale_of(pose, self.grid)])
        cost = _size_costs(size, np.log(self.sizes)).item() - (whereabouts.favour_at(pose) if whereabouts else 0)
        return cost * float(np.abs(self._whole_filter).mean())

    def relative_response(self, image: Picture, pose: Array) -> float | None:
        """As a share of the usual, if there are several examples and they have anything in common."""
        if len(self.models) < 2 or self._usual_response <= 0:
            return None
        return float(self.responses(image, [pose])[0] / self._usual_response)

    def nearest(self, image: Picture, pose: Array, among: Array, count: int) -> Array:
        """The `count` examples that look most like `image` at `pose`."""
        if len(among) <= count:
            return among
        seen = _in_frame(image, pose, self.grid).reshape(-1)[::3]
        scores = [correlation(seen, self.images[number].reshape(-1)[::3]) for number in among]
        return np.sort(among[np.argsort(scores, kind="stable")[-count:]])


def _size_costs(sizes: Array, usual: Array) -> Array:
    """Both are logarithms."""
    return _SIZE_PENALTY * (sizes - usual.mean()) ** 2 / variety(usual, _SIZE_DEVIATION) - _SMALLNESS * sizes


def is_thick(grid: Grid) -> bool:
    return bool(grid.spanned.all() and grid.voxel.max() > _THICK)


def turns_of(grid: Grid) -> Array:
    """Thick slices are planned along the anatomy, so they are seldom tilted, but may lie any way within their plane."""
    if is_thick(grid):
        return turns_about(grid.direction[:, grid.voxel.argmax()], 22.5)
    return rotations(grid)


def _features_on(grid: Grid, in_frame: Array) -> Array:
    return features_of(skipping_nan(partial(resize, shape=grid.shape), in_frame), grid)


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
