"""The user's examples, checked and cut down to what is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, bounding_region, widened
from ..model.regions import label_regions
from ..model.volume import Segment, Volume, as_labels, as_volume
from ..registration.features import Picture
from .canvas import Canvas
from .distance import margins
from .slips import check_filled, told_apart, with_one_id, without_strays
from .whereabouts import view_from

MOST_EXAMPLES = 1000
CONTEXT = 0.4  # of the structures' size: how much of the image is kept on each side
_MOST_VOXELS = {2: 512**2, 3: 2_000_000}


@dataclass(frozen=True, eq=False)
class Example:
    """`labels` (z, y, x) on `grid`, and the `picture` around them, if any. Both are on flattened solver grids.

    One that lay `askew` has had its grids turned far round, to lie like the others. `view` is how far the whole
    image reached around it.
    """

    labels: Array = field(repr=False)
    grid: Grid
    picture: Picture | None
    askew: bool = False
    view: Array | None = field(default=None, repr=False)

    @cached_property
    def ids(self) -> set[int]:
        return set(np.unique(self.labels).tolist()) - {0}

    @property
    def content(self) -> float:
        return int(np.count_nonzero(self.labels)) * self.grid.voxel_content


def _listed(items: Any, channel_axis: int | None = None) -> list[Any]:
    """One Volume or one plane is a list of one; any other array is a stack."""
    single = isinstance(items, Volume) or getattr(items, "ndim", 9) < 3 + (channel_axis is not None)
    return [items] if single else list(items)


def _cut(labels: Volume, image: Canvas | None) -> Example:
    own = Canvas(labels)
    data = own.arranged(labels.data)
    region = bounding_region(data != 0, 4)
    data, grid = data[region].astype(np.uint8 if data.dtype == bool else data.dtype), own.grid.cropped(region)
    if image is None:
        return Example(data, grid, None)
    box = grid.cropped(bounding_region(data != 0))
    around = image.clipped(box.padded(margins(box, CONTEXT, grid.spanned)))
    picture = image.picture(around, around.within(_MOST_VOXELS[int(grid.spanned.sum())]))
    return Example(data, grid, picture, view=view_from(box.centre, image.grid))


def _instances(labels: Volume) -> list[Volume]:
    """Each id as a mask of its own. Those that the image's edge cuts are not whole shapes, if there are others."""
    regions = label_regions(labels.data)
    if len(regions) > MOST_EXAMPLES:
        raise InputError(f"There are {len(regions)} instances and the limit is {MOST_EXAMPLES}. Leave some out.")
    whole, cut = list[Volume](), list[Volume]()
    for label, region in regions.items():
        sides = list(zip(region, labels.grid.shape, strict=True))
        part = labels.cropped(widened(region, 4, labels.grid.shape))
        at_edge = any(size > 1 and (side.start == 0 or side.stop == size) for side, size in sides)
        (cut if at_edge else whole).append(Volume(part.data == label, part.grid))
    return whole or cut


def gather(
    labels: Any,
    *,
    images: Any = None,
    names: Sequence[str] | None = None,
    instances: bool = False,
    channel_axis: int | None = None,
    like: Sequence[Example] = (),
) -> tuple[list[Example], list[str], dict[int, Segment]]:
    """The examples, their names, and those of their ids. They must be of one kind, `like` any earlier ones."""
    labels = _listed(labels)
    images = [None] * len(labels) if images is None else _listed(images, channel_axis)
    names = [str(len(like) + 1 + number) for number in range(len(labels))] if names is None else list(names)
    if not 0 < len(labels) <= MOST_EXAMPLES:
        raise InputError(f"There are {len(labels)} examples. Give from 1 to {MOST_EXAMPLES} label images.")
    for kind, given in ("images", images), ("names", names):
        if len(given) != len(labels):
            raise InputError(f"There are {len(labels)} label images but {len(given)} {kind}. Give one for each.")

    unit, scans, volumes = like[0].grid.unit if like else None, [], list[Volume]()
    for name, drawn, image in zip(names, labels, images, strict=True):
        scans.append(scan := None if image is None else as_volume(image, f"image of example {name}", channel_axis))
        volume = as_labels(drawn, f"example {name}", scan.grid if scan else None).in_unit(unit)
        if not volume.data.any():
            raise InputError(f"Example {name} is empty. Paint the structure in it, or leave it out.")
        if not instances:
            check_filled(volume, name)
        unit = unit if like or volumes else volume.grid.unit
        volumes.append(volume)
    if instances:
        volumes = list(map(told_apart, volumes))
    else:
        volumes = with_one_id(without_strays(volumes), names, set().union(*(one.ids for one in like)))

    examples: list[Example] = []
    kept_names, segments = [], dict[int, Segment]()
    for name, volume, scan in zip(names, volumes, scans, strict=True):
        segments = {} if instances else {**volume.segments, **segments}
        parts = _instances(volume) if instances else [volume]
        try:
            canvas = None if scan is None else Canvas(scan.in_unit(volume.grid.unit))
            examples += [_cut(part, canvas) for part in parts]
        except InputError as error:
            raise InputError(f"In example {name}: {error}") from error
        kept_names += [f"{name}.{number}" for number in range(1, len(parts) + 1)] if instances else [name]
        _check_alike(examples[-1], (like or examples)[0], name)
    if len(examples) > MOST_EXAMPLES:
        raise InputError(f"There are {len(examples)} instances and the limit is {MOST_EXAMPLES}. Leave some out.")
    return examples, kept_names, segments


def _check_alike(example: Example, first: Example, name: str) -> None:
    if (example.grid.spanned != first.grid.spanned).any():
        raise InputError(
            f"Example {name} is {example.grid.spanned.sum()}D but the first is not. Use examples of one kind."
        )
    if (example.picture is None) != (first.picture is None):
        raise InputError(f"Example {name} and the first do not both have an image. Give images for all, or for none.")
    if example.picture and first.picture and len(example.picture.values) != len(first.picture.values):
        raise InputError(f"The image of example {name} has other channels than the first. Use examples of one kind.")
