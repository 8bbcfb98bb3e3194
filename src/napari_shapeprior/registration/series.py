"""Registering every frame of a movie, or every slice of a stack."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack, cast

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.options import check_choice, check_range
from ..model.transform import Transform
from ..model.volume import Volume, as_volume
from .api import RegisterOptions, iter_register
from .result import Registration, RegistrationStep

TARGETS = "reference", "neighbour"
_LONGEST_CHAIN = 12  # steps; longer transforms are merged into one field, so that time stays linear in the frames
_FOR_PAIRS = "moving_mask", "landmarks", "initial", "fixed_labels", "moving_labels"


@dataclass(frozen=True, eq=False)
class SeriesStep:
    """One step on frame number `frame`; the step's transform goes to the reference. `progress` is the series'."""

    frame: int
    progress: float
    step: RegistrationStep


@dataclass(frozen=True, eq=False)
class Series:
    """For each frame, the transform that carries it to frame number `reference`.

    `warped` stacks the carried frames, and `problems` says, by frame, which alignments should not be trusted.
    """

    reference: int
    transforms: list[Transform] = field(repr=False)
    warped: Array = field(repr=False)
    problems: dict[int, str]

    def carry_labels(self, labels: Any, frame: int | None = None) -> list[Volume]:
        """Carry labels drawn on one frame, by default the reference, to every frame."""
        drawn = self.transforms[self.reference if frame is None else frame]
        return [drawn.then(transform.inverse()).apply_labels(labels) for transform in self.transforms]

    @property
    def verdict(self) -> str:
        if not self.problems:
            return f"Aligned {len(self.transforms)} frames to frame {self.reference}."
        first = min(self.problems)
        return f"The alignment failed on frames {', '.join(map(str, sorted(self.problems)))}: {self.problems[first]}"


def register_series(
    frames: Sequence[Any], *, reference: int = 0, to: str = "reference", **options: Unpack[RegisterOptions]
) -> Series:
    """Align all `frames`. The options are those of `iter_register_series`."""
    return cast(Series, deque(iter_register_series(frames, reference=reference, to=to, **options), 1)[0])


def iter_register_series(
    frames: Sequence[Any], *, reference: int = 0, to: str = "reference", **options: Unpack[RegisterOptions]
) -> Iterator[SeriesStep | Series]:
    """Align all `frames`, yielding after each step. The last item is the `Series`.

    Parameters
    ----------
    frames
        Volumes or arrays, or one array whose first axis runs through them. A blank frame is reported and left in place.
    reference
        The number of the frame that stays still.
    to
        "reference" registers each frame to that one. "neighbour" registers it to the next frame towards the
        reference and chains the transforms, which suits content that changes along the series.
    options
        As for `iter_register`, but `fixed_mask` is the only mask, and there are no landmarks, start or labels.
    """
    check_choice("to", to, TARGETS)
    if given := [name for name in _FOR_PAIRS if options.get(name) is not None]:
        raise InputError(f"{given[0]} applies to one pair of images. Leave it out for a series.")
    volumes = [as_volume(frame, "frame", options.get("channel_axis")) for frame in frames]
    if len(volumes) < 2:
        raise InputError(f"The series has {len(volumes)} frames. Give at least two.")
    check_range("reference", reference, 0, len(volumes) - 1)
    anchor = volumes[reference]
    if len({volume.data.shape[volume.grid.ndim :] for volume in volumes}) > 1:
        raise InputError("The frames differ in their number of channels. Give each the same channels.")
    transforms = {reference: Transform(anchor.grid, anchor.grid)}
    warped = np.empty((len(volumes), *anchor.data.shape), np.result_type(*{volume.data.dtype for volume in volumes}))
    warped[reference], problems = anchor.loaded(), {}

    for order in range(reference + 1, len(volumes)), range(reference - 1, -1, -1):
        partner = reference
        for frame in order:
            volume, onward = volumes[frame], transforms[partner]
            transform = Transform.placement(onward.moving, volume.grid).then(onward)
            if _is_blank(volume):
                problems[frame] = "it is blank, so it was left in place."
            else:
                for step in iter_register(volumes[partner], volume, **options):
                    transform = step.transform.then(onward)
                    progress = (len(transforms) - 1 + step.progress) / (len(volumes) - 1)
                    yield SeriesStep(frame, progress, replace(step, transform=transform))
                if problem := cast(Registration, step).problem:
                    problems[frame] = problem
            if len(transform.steps) > _LONGEST_CHAIN:
                transform = _merged(transform)
            transforms[frame], warped[frame] = transform, transform.apply(volume).data
            # A frame that failed is skipped as a partner, so that one torn slice does not spoil the rest.
            if to == "neighbour" and frame not in problems:
                partner = frame
    yield Series(reference, [transforms[frame] for frame in range(len(volumes))], warped, problems)


def _is_blank(volume: Volume) -> bool:
    data = volume.loaded()
    values = data[np.isfinite(data)]
    return not values.size or values.min() == values.max()


def _merged(transform: Transform) -> Transform:
    if transform.matrix is not None:
        return replace(transform, steps=(transform.matrix,))
    return Transform.from_displacement(transform.displacement(), transform.moving)
