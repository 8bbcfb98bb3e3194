"""Many objects of one shape, each from a click or a rough mask, at any rotation."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..kernels.contrast import blur
from ..kernels.jit import Array, as_float32
from ..kernels.sampling import sample
from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.layout import scale_of
from ..model.regions import label_regions
from ..model.volume import Volume, as_volume
from ..registration.search import turns_about
from ..segmentation.api import canvas_for, finish
from ..segmentation.canvas import Canvas
from ..segmentation.dictionary import Dictionary
from ..segmentation.examples import Example
from ..segmentation.marks import marked_voxels
from ..segmentation.outline import Factors
from ..segmentation.placement import Placement
from ..segmentation.pose_search import Judge
from ..segmentation.prior import Prior
from ..segmentation.result import Outline, Segmentation, SegmentationStep
from ..segmentation.runs import Run
from ..segmentation.shapes import Shapes
from .editing import labels_for

MOST_INSTANCES = 10_000
_POINTS = 2000  # that stand for a mask
_SPOTS = 14  # places within the shape where a click may have landed
_FINALISTS = 4


def segment_instances(
    image: Any, prior: Prior, seeds: Any, *, earlier: Segmentation | None = None, channel_axis: int | None = None
) -> Segmentation:
    """Outline one object at each seed. The parameters are those of `iter_segment_instances`."""
    steps = iter_segment_instances(image, prior, seeds, earlier=earlier, channel_axis=channel_axis)
    return cast(Segmentation, deque(steps, 1)[0])


def iter_segment_instances(
    image: Any, prior: Prior, seeds: Any, *, earlier: Segmentation | None = None, channel_axis: int | None = None
) -> Iterator[SegmentationStep]:
    """Outline one object at each seed, at any rotation, yielding after each. The last item is the `Segmentation`.

    Parameters
    ----------
    prior
        Usually learned with ``instances=True``. Only its masks are used, each as one shape.
    seeds
        Physical points, which give the ids 1, 2, … in order; or rough labels, whose ids are kept. A rough mask with
        only one id gives one object for each of its pieces.
    earlier
        A result on the same image to add to. The new ids go on from its largest.
    """
    image = as_volume(image, "image", channel_axis)
    canvas = canvas_for(image, prior)
    prior, clicks = _upright(prior), None
    outlines, marks = ({}, None) if earlier is None else (dict(earlier.outlines), earlier.marks)
    last = max(outlines, default=0)
    if isinstance(seeds, Volume) or np.shape(seeds) == image.grid.shape:
        rough = canvas.arranged(labels_for(image, seeds).data)
        if len(regions := label_regions(rough)) == 1:
            rough = ndimage.label(rough)[0]
            regions = label_regions(rough)
        ids = [last + label for label in regions]
        placements = (_on_mask(prior.shapes.whole, rough[r] == n, canvas.grid.cropped(r)) for n, r in regions.items())
    else:
        index = marked_voxels(seeds, "seed", image.grid).get(None, np.zeros((0, image.grid.ndim)))
        ids = list(range(last + 1, last + len(index) + 1))
        points = canvas.points(index if marks is None else np.r_[index, marks[0]])
        placements = (_at_click(canvas, prior.shapes.whole, points, number) for number in range(len(index)))
        clicks = dict(zip(ids, image.grid.to_physical(index), strict=True))
    if not 0 < len(ids) <= MOST_INSTANCES:
        raise InputError(f"There are {len(ids):,} seeds. Give from 1 to {MOST_INSTANCES:,}.")

    def settled(placement: Placement) -> Outline:
        return deque(Run(canvas, prior, Factors()).from_masks(placement), 1)[0].outlines[1]

    dtype = np.result_type(*map(np.min_scalar_type, (min(ids), max(ids))))
    for count, (label, placement) in enumerate(zip(ids, placements, strict=True), 1):
        first = settled(placement)
        # An outline tells the rotation and the size far better than a seed does.
        inside = first.contour.phi < 0
        outlines[label] = (
            settled(replace(_on_mask(prior.shapes.whole, inside, first.contour.grid), searched=True))
            if inside.any()
            else first
        )
        step = SegmentationStep(count / len(ids), 0, dict(outlines), None, dtype, {}, None)
        yield step
    yield finish(step, image.grid, clicks, marks=marks)


def _turns(spanned: Array, group: str) -> Array:
    """Rotations: every 15° in a plane, and in a volume those of a symmetry `group`."""
    if spanned.all():
        return Rotation.create_group(group).as_matrix()
    return turns_about(np.eye(3)[0], 15)


def _moments(mask: Array, grid: Grid, spanned: Array) -> tuple[Array, Array, float]:
    """Some of a mask's physical points, the rigid matrix that centres them along their principal axes, and its size."""
    index = np.argwhere(mask)
    points = grid.to_physical(index)
    axes = np.eye(3)
    axes[np.ix_(spanned, spanned)] = np.linalg.eigh(np.cov(points[:, spanned].T, ddof=0))[1].T
    axes[-1] *= np.linalg.det(axes)
    size = (len(index) * grid.spacing[spanned].prod()) ** (1 / spanned.sum())
    return points[:: 1 + len(points) // _POINTS], homogeneous(axes, -axes @ points.mean(0)), size


def _turned_to(dictionary: Dictionary, mask: Array, grid: Grid) -> tuple[Array, float]:
    """The similarity that lays a mask best on the mean shape, and its scale."""
    frame = dictionary.frame
    points, centred, size = _moments(mask, grid, frame.spanned)
    own, own_size = _lie_of(dictionary)
    turns = np.tile(np.eye(4), (24, 1, 1))
    turns[:, :3, :3] = _turns(frame.spanned, "O") * np.where(frame.spanned, own_size / size, 1)
    poses = np.linalg.inv(own) @ turns @ centred
    landed = points @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3]
    # Only the rim tells one end from the other.
    return poses[_depths(dictionary, landed).clip(-0.2).mean(1).argmin()], own_size / size


@lru_cache(1)
def _lie_of(dictionary: Dictionary) -> tuple[Array, float]:
    return _moments(dictionary.core(0), dictionary.frame, dictionary.frame.spanned)[1:]


def _depths(dictionary: Dictionary, points: Array) -> Array:
    """The mean shape's φ at points of the frame's space, in thicknesses."""
    index = dictionary.frame.to_index(points.reshape(-1, 3))
    return sample(dictionary.mean_shape, as_float32(index.T))[0].reshape(points.shape[:-1]) / dictionary.thickness


@lru_cache(1)
def _upright(prior: Prior) -> Prior:
    """The prior's masks, all turned the same way."""
    examples = [Example((one.labels != 0).view(np.uint8), one.grid, None) for one in prior.shapes.examples]
    first = examples[0]
    lying = _moments(first.labels, first.grid, first.grid.spanned)[1]
    reference = Dictionary.learn([(first.labels != 0, replace(first.grid, affine=lying @ first.grid.affine))])
    for number, one in enumerate(examples):
        pose, scale = _turned_to(reference, one.labels, one.grid)
        rigid = homogeneous(np.where(first.grid.spanned, 1 / scale, 1)) @ pose
        examples[number] = replace(one, grid=replace(one.grid, affine=rigid @ one.grid.affine))
    return replace(prior, shapes=Shapes.learn(examples), atlas=None)


def _on_mask(dictionary: Dictionary, mask: Array, grid: Grid) -> Placement:
    return Placement(_turned_to(dictionary, mask, grid)[0])


def _at_click(canvas: Canvas, dictionary: Dictionary, clicks: Array, number: int) -> Placement:
    """Try every rotation, several sizes and several places, keeping this click inside and the others outside."""
    frame, rng, click = dictionary.frame, np.random.default_rng(0), clicks[number]
    sizes = [1 / scale_of(pose, frame) for pose in dictionary.poses]
    sizes = np.geomspace(min(min(sizes), 0.85), max(max(sizes), 1.18), 4).tolist()
    reach = sizes[-1] * (dictionary.size + dictionary.thickness)
    around = canvas.clipped(canvas.grid.cropped(canvas.grid.region_around([click])), reach / canvas.grid.spacing)
    picture = canvas.picture(around, around.coarsened(dictionary.thickness / 8))
    judge = Judge(blur(picture.grey, 0.5 / picture.grid.voxel, least=0.5), dictionary, rng, rough=True)
    distances = np.linalg.norm(clicks - click, axis=1)
    others = clicks[(distances > 0) & (distances < reach)]

    def scores(to_image: Array) -> Array:
        landed = (np.linalg.inv(to_image)[:, :3] @ np.c_[[click, *others], np.ones(1 + len(others))].T).swapaxes(1, 2)
        depths = _depths(dictionary, landed)
        marks = 0.1 * (depths[:, 0] + 0.6).clip(0) + (0.2 - depths[:, 1:]).clip(0).sum(1)
        return judge.scores(picture.grid.inverse @ to_image) - marks

    core = np.argwhere(dictionary.core(1 / 3))
    spots = frame.to_physical(core[np.linspace(0, len(core) - 1, _SPOTS + 2)[1:-1].astype(int)])
    turns = _turns(frame.spanned, "I")
    linears = np.concatenate([turns * np.where(frame.spanned, size, 1) for size in sizes[1:3]])
    tried = np.tile(np.eye(4), (len(linears), _SPOTS, 1, 1))
    tried[..., :3, :3], tried[..., :3, 3] = linears[:, None], click - spots @ linears.swapaxes(1, 2)
    tried = tried.reshape(-1, 4, 4)
    # Each of the best few then wanders, in ever smaller steps.
    finalists = tried[np.argsort(-scores(tried), kind="stable")[:_FINALISTS]]
    for step in 1, 0.7, 0.45, 0.3:
        count = 32 * _FINALISTS
        spin = rng.normal(0, 0.12 * step, (count, 3)) * (frame.spanned if frame.spanned.all() else ~frame.spanned)
        nudges = np.tile(np.eye(4), (count, 1, 1))
        nudges[:, :3, :3] = Rotation.from_rotvec(spin).as_matrix() * np.exp(
            rng.normal(0, 0.07 * step, (count, 1, 1)) * frame.spanned
        )
        nudges[:, :3, 3] = rng.normal(0, 0.25 * step * dictionary.thickness, (count, 3)) * frame.spanned
        nudges[::32] = np.eye(4)
        tried = finalists.repeat(32, 0) @ nudges
        merit = scores(tried).reshape(_FINALISTS, -1)
        finalists = tried[merit.argmax(1) + 32 * np.arange(_FINALISTS)]
    return Placement(np.linalg.inv(finalists[merit.max(1).argmax()]), searched=True)
