"""Where the examples' shape lies around a click."""

from contextlib import suppress

import numpy as np
from scipy.spatial.transform import Rotation

from ..kernels.jit import Array, as_float32
from ..kernels.rims import cleared
from ..kernels.sampling import sample
from ..model.errors import BlankError, InputError
from ..model.grid import bounding_region, poses_of
from ..model.layout import carried
from ..segmentation.canvas import Canvas
from ..segmentation.dictionary import Dictionary, variety
from ..segmentation.laying import even_turns
from ..segmentation.placement import TYPICAL_VARIETY, Placement
from ..segmentation.pose_search import Judge, denoised
from ..segmentation.result import Outline
from .guesses import around_scribble, view_around
from .merit import judged
from .patches import Scene
from .turning import on_mask

_SPOTS = 14  # places within the shape where a click may have landed
_FINALISTS = 4
_SMALLER, _LARGER = 0.1, 0.6  # against each squared deviation from the examples' size; a large outline may be a clump
_CENTRED = 15.0  # for having the click in the middle


def at_click(canvas: Canvas, dictionary: Dictionary, clicks: Array, number: int) -> Placement:
    """Try every rotation, several sizes and several places, keeping this click inside and the others outside."""
    frame, rng, click = dictionary.frame, np.random.default_rng(0), clicks[number]
    sizes = 1 / dictionary.scales
    sizes = np.geomspace(min(min(sizes), 0.85), max(max(sizes), 1.18), 4).tolist()
    reach = sizes[-1] * (dictionary.size + dictionary.thickness)
    around = canvas.clipped(canvas.grid.cropped(canvas.grid.region_around([click])), reach / canvas.grid.spacing)
    picture = canvas.picture(around, around.coarsened(dictionary.thickness / 8))
    judge = Judge.by_depth(denoised(picture), dictionary, rng, rough=True)
    distances = np.linalg.norm(clicks - click, axis=1)
    others = clicks[(distances > 0) & (distances < reach)]

    def scores(to_image: Array) -> Array:
        depths = dictionary.depths(np.linalg.inv(to_image), np.array([click, *others]))
        marks = 0.1 * (depths[:, 0] + 0.6).clip(0) + (0.2 - depths[:, 1:]).clip(0).sum(1)
        return judge.scores(picture.grid.inverse @ to_image) - marks

    core = np.argwhere(dictionary.core(1 / 3))
    spots = frame.to_physical(core[np.linspace(0, len(core) - 1, _SPOTS + 2)[1:-1].astype(int)])
    turns = even_turns(frame.spanned, "I")
    linears = np.concatenate([turns * np.where(frame.spanned, size, 1) for size in sizes[1:3]])
    tried = poses_of(linears[:, None], click - spots @ linears.swapaxes(1, 2)).reshape(-1, 4, 4)
    # Each of the best few then wanders, in ever smaller steps.
    finalists = tried[np.argsort(-scores(tried), kind="stable")[:_FINALISTS]]
    for step in 1, 0.7, 0.45, 0.3:
        count = 32 * _FINALISTS
        spin = rng.normal(0, 0.12 * step, (count, 3)) * (frame.spanned if frame.spanned.all() else ~frame.spanned)
        growth = np.exp(rng.normal(0, 0.07 * step, (count, 1, 1)) * frame.spanned)
        shifts = rng.normal(0, 0.25 * step * dictionary.thickness, (count, 3)) * frame.spanned
        nudges = poses_of(Rotation.from_rotvec(spin).as_matrix() * growth, shifts)
        nudges[::32] = np.eye(4)
        tried = finalists.repeat(32, 0) @ nudges
        merit = scores(tried).reshape(_FINALISTS, -1)
        finalists = tried[merit.argmax(1) + 32 * np.arange(_FINALISTS)]
    return Placement(np.linalg.inv(finalists[merit.max(1).argmax()]), searched=True)


def from_image_alone(canvas: Canvas, dictionary: Dictionary, clicks: Array, number: int) -> Placement | None:
    """On the object that stands out at this click, whatever its size, unless that holds another click too."""
    spot = canvas.grid.cropped(canvas.grid.region_around([clicks[number]]))
    with suppress(InputError):
        guess = around_scribble(canvas, np.ones(spot.shape, bool), spot)
        others = np.delete(clicks, number, 0)
        if not (sample(guess.mask[None], as_float32(guess.grid.to_index(others).T), 0) > 0.5).any():
            return on_mask(dictionary, guess.mask, guess.grid)
    return None


def merit_of(outline: Outline, dictionary: Dictionary, click: Array) -> float:
    """How well the image, the examples' sizes and the click speak for an outline."""
    inside, own = outline.contour.phi < 0, outline.contour.grid
    if not inside.any():
        return -np.inf
    canvas = outline.canvas
    view, grid = view_around(canvas, canvas.clipped(own.cropped(bounding_region(inside)), 0))
    try:
        scene = Scene(canvas.picture(view, grid))
    except BlankError:
        return -np.inf
    if (patch := next(judged(scene, [cleared(carried(inside, own, grid, 0) > 0.5)], []), None)) is None:
        return -np.inf
    logs = dictionary.contents[0]
    excess = np.log(inside.sum() * own.voxel_content) - logs.mean()
    depth = sample(patch.depth[None], as_float32(grid.to_index([click]).T)).item() / patch.depth.max()
    size = (_LARGER if excess > 0 else _SMALLER) * excess**2 / variety(logs, TYPICAL_VARIETY[0])
    return float(patch.merit - size - _CENTRED * max(0.7 - depth, 0))
