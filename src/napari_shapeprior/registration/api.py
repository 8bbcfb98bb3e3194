"""`register` and `iter_register`: checking the input, and turning the solver's states into the user's terms."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, matrix_in_3d
from ..model.intensity import TRACE, intensities, mask_on, mended
from ..model.layout import solver_grid, to_solver, user_grid
from ..model.memory import check_memory
from ..model.options import check_choice, check_range
from ..model.scores import dice
from ..model.transform import Deformation, Transform
from ..model.volume import Volume, as_labels, as_volume, check_size
from .features import Picture
from .glare import without_glare
from .landmarks import paired
from .padding import unpadded
from .pyramid import MOST_FITTED
from .result import Registration, RegistrationStep
from .settings import Settings
from .solver import Solver, State
from .verdict import find_problem, intensity_correlation, sampled_jacobian

MODELS = "rigid", "affine", "deformable"
DATA_TERMS = "mixture", "ssd"
FEATURES = "local", "raw"
SMOOTHNESS_RANGE = 0.05, 1000.0
_PART = 0.5  # of an image; a mask that hides less marks what to leave out, not what to match
_BYTES_TO_FIT = 22  # for each voxel of each image, at the peak


class RegisterOptions(TypedDict, total=False):
    model: str
    smoothness: float | None
    fixed_mask: Any
    moving_mask: Any
    landmarks: tuple[ArrayLike, ArrayLike] | None
    initial: Transform | ArrayLike | None
    fixed_labels: Any
    moving_labels: Any
    data_term: str
    features: str
    max_steps: int | None
    channel_axis: int | None


def register(fixed: Any, moving: Any, **options: Unpack[RegisterOptions]) -> Registration:
    """Align `moving` to `fixed`. The options are those of `iter_register`."""
    return cast(Registration, deque(iter_register(fixed, moving, **options), 1)[0])


def iter_register(
    fixed: Any,
    moving: Any,
    *,
    model: str = "deformable",
    smoothness: float | None = None,
    fixed_mask: Any = None,
    moving_mask: Any = None,
    landmarks: tuple[ArrayLike, ArrayLike] | None = None,
    initial: Transform | ArrayLike | None = None,
    fixed_labels: Any = None,
    moving_labels: Any = None,
    data_term: str = "mixture",
    features: str = "local",
    max_steps: int | None = None,
    channel_axis: int | None = None,
) -> Iterator[RegistrationStep]:
    """Align `moving` to `fixed`, yielding after each step. The last item is the `Registration`.

    Parameters
    ----------
    fixed, moving
        Volumes or arrays, both 2D or both 3D, on any grids. NaN is missing data.
    model
        "rigid", "affine" or "deformable".
    smoothness
        μ, from 0.05 to 1000: 1 follows fine differences in anatomy and 30 only broad ones. By default both are tried.
    fixed_mask, moving_mask
        Voxels where a mask is zero are ignored.
    landmarks
        The fixed and the moving points, each (n, ndim), physical and in array order. They guide every stage.
    initial
        Where to start, instead of searching: a Transform, or a homogeneous matrix from fixed to moving points.
    fixed_labels, moving_labels
        Only scored, never used for the fit.
    data_term
        "mixture", or "ssd" for the plain sum of squared differences.
    features
        "local" compares locally normalised intensities and edges; "raw" compares the intensities as they are.
    max_steps
        The limit of steps at each level. By default it is smaller at finer levels.
    channel_axis
        The axis of bare arrays that holds channels.
    """
    check_choice("model", model, MODELS)
    check_choice("data_term", data_term, DATA_TERMS)
    check_choice("features", features, FEATURES)
    if smoothness is not None:
        check_range("smoothness", smoothness, *SMOOTHNESS_RANGE)
    if max_steps is not None:
        check_range("max_steps", max_steps, 1)
    fixed, moving = as_volume(fixed, "fixed image", channel_axis), as_volume(moving, "moving image", channel_axis)
    _check_room(fixed, moving)
    start = _start(fixed.grid, moving.grid, initial)
    pairs = None if landmarks is None else paired(landmarks, fixed.grid.ndim)
    if (fixed_labels is None) != (moving_labels is None):
        raise InputError("Only one image has labels. Give labels for both to get Dice scores, or for neither.")
    if fixed_labels is not None:
        fixed_labels = as_labels(fixed_labels, "fixed label image", fixed.grid)
        moving_labels = as_labels(moving_labels, "moving label image", moving.grid)

    still, low, high = _scaled(fixed, fixed_mask, "fixed")
    other, other_low, other_high = _scaled(moving, moving_mask, "moving")
    if features == "raw":
        other = Volume(
            other.data * ((other_high - other_low) / (high - low)) + (other_low - low) / (high - low), other.grid
        )
    masked = fixed_mask is not None and moving_mask is not None
    parts = masked and all(np.isnan(side.data).mean() > _PART for side in (still, other))
    greys = [Volume(side.data.mean(-1), side.grid) if side.has_channels else side for side in (still, other)]
    cc_before = intensity_correlation(greys[0], greys[1], start)

    # A start that deforms is applied once, and the solver adds to it. A linear start is the solver's own.
    if start.matrix is None:
        before, other = start, start.apply(other, fill=np.nan)
        matrix = np.eye(fixed.grid.ndim + 1)
    else:
        other = other.in_unit(fixed.grid.unit)
        before = Transform.placement(other.grid, moving.grid)
        matrix = np.linalg.solve(before.linear_part, start.matrix)
    points = None
    if pairs is not None:
        points = np.pad([pairs[0], before.apply_points(pairs[1])], ((0, 0), (0, 0), (3 - fixed.grid.ndim, 0)))
    settings = Settings(
        model=model,
        smoothness=smoothness,
        adaptive=data_term == "mixture",
        raw=features == "raw",
        search=initial is None,
        landmarks=points,
        max_steps=max_steps,
        parts=parts,
    )
    pictures = _picture(still, "fixed image"), _picture(other, "moving image")
    solver = Solver(*(pictures if settings.raw else without_glare(*pictures)), settings)
    del still, other, pictures

    for state in solver.run(matrix_in_3d(matrix)):
        step = _step(state, fixed.grid, before)
        yield step

    transform, jacobian = step.transform, sampled_jacobian(step.transform)
    cc_after = intensity_correlation(greys[0], greys[1], transform)
    del greys
    folded = float((jacobian <= 0).mean())
    misses = None if pairs is None else transform.apply_points(pairs[1]) - pairs[0]
    dice_before, dice_after = (
        None if fixed_labels is None else dice(way.apply_labels(moving_labels, onto=fixed_labels), fixed_labels)
        for way in (start, transform)
    )
    yield Registration(
        **vars(replace(step, progress=1.0)),
        warped=transform.apply(moving),
        cc_before=cc_before,
        cc_after=cc_after,
        agreement=solver.agreement,
        overlap=solver.overlap,
        folded=folded,
        jacobian_range=(float(jacobian.min()), float(jacobian.max())),
        dice_before=dice_before,
        dice_after=dice_after,
        landmark_misses=None if misses is None else np.linalg.norm(misses, axis=1),
        steps=solver.steps,
        settled=solver.settled,
        problem=find_problem(solver, fixed.grid, folded, misses if model == "deformable" else None),
    )


def _check_room(fixed: Volume, moving: Volume) -> None:
    needed = 0
    for image in fixed, moving:
        channels = math.prod(image.data.shape[image.grid.ndim :])
        check_size(image.grid.shape, channels)
        needed += 10 * channels * image.grid.size + _BYTES_TO_FIT * min(image.grid.size, MOST_FITTED)
    check_memory(needed, "The registration")


def _start(fixed: Grid, moving: Grid, initial: Transform | ArrayLike | None) -> Transform:
    placement = Transform.placement(fixed, moving)
    if initial is None:
        return placement
    if isinstance(initial, Transform):
        if initial.fixed.ndim != fixed.ndim:
            raise InputError(
                f"The initial transform is {initial.fixed.ndim}D but the images are {fixed.ndim}D. Use another."
            )
        return Transform.placement(initial.moving, moving).then(initial).then(Transform.placement(fixed, initial.fixed))
    matrix, side = np.array(initial, float), fixed.ndim + 1
    if (
        matrix.shape != (side, side)
        or not np.isfinite(matrix).all()
        or np.linalg.matrix_rank(matrix[:-1, :-1]) < side - 1
    ):
        raise InputError(f"The initial transform must be a Transform, or an invertible {side} × {side} matrix.")
    return Transform(fixed, moving, (matrix,))


def _scaled(image: Volume, mask: Any, role: str) -> tuple[Volume, float, float]:
    image = replace(image, data=image.loaded())
    known = unpadded(image) if mask is None else mask_on(mask, f"{role} mask", image.grid)
    values, low, high = intensities(image, f"{role} image", known)
    return Volume.from_channels(values, image.grid), low, high


def _picture(image: Volume, name: str) -> Picture:
    picture = Picture(to_solver(image.channels(), image.grid), solver_grid(image.grid, name)).trimmed()
    return Picture(mended(picture.values), picture.grid, TRACE)  # a thin mask must last to the coarsest level


def _step(state: State, fixed: Grid, before: Transform) -> RegistrationStep:
    mapping, residual, ndim = state.mapping, state.residual, fixed.ndim
    steps: tuple[Array | Deformation, ...] = (mapping.matrix[-ndim - 1 :, -ndim - 1 :],)
    if mapping.nodes is not None and mapping.u is not None:
        steps = (Deformation(user_grid(mapping.nodes, ndim), mapping.u), *steps)
    transform = Transform(fixed, before.moving, steps + before.steps)
    blocks = user_grid(residual.blocks, ndim)
    sizes = Volume(residual.sizes.reshape(blocks.shape), blocks)
    return RegistrationStep(
        state.stage, state.progress, residual.energy, transform, residual.mixture, sizes, state.smoothness
    )
