"""Taking finished labels up again, and putting a result back among them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..kernels.levelset import CLEARANCE
from ..kernels.pool import run_each
from ..model.errors import InputError
from ..model.grid import Grid, Region, bounding_region, is_empty
from ..model.regions import label_regions
from ..model.transform import Transform, labels_on
from ..model.volume import Volume, as_labels, as_volume
from ..segmentation.api import finish
from ..segmentation.appearance import Appearance
from ..segmentation.canvas import Canvas
from ..segmentation.contour import Contour
from ..segmentation.distance import margins, quick_distance
from ..segmentation.result import Outline, Segmentation, SegmentationStep, region_of


def labels_for(image: Volume, labels: Any) -> Volume:
    """Labels on any grid, on the image's."""
    return labels_on(as_labels(labels, "label image", image.grid), image.grid)


def reopen(
    image: Any, labels: Any, *, ids: Collection[int] | None = None, channel_axis: int | None = None
) -> Segmentation:
    """Existing labels, or only those with these `ids`, as a result that `correct` can resume from. No voxel changes."""
    image = as_volume(image, "image", channel_axis)
    canvas, labels = Canvas(image), labels_for(image, labels)
    data = canvas.arranged(labels.data.view(np.uint8) if labels.data.dtype == bool else labels.data)
    regions = label_regions(data)
    if absent := sorted(set(ids or ()) - set(regions)):
        raise InputError(f"The labels have no id {absent[0]} on this image. Use one that they have.")
    if not (ids := list(regions if ids is None else ids)):
        raise InputError("There is no label to reopen. Outline an object first.")
    outlines = run_each(lambda label: _outline_of(canvas, data[regions[label]] == label, regions[label]), ids)
    step = SegmentationStep(1, 0, dict(zip(ids, outlines, strict=True)), None, data.dtype, labels.segments, None)
    return finish(step, image.grid)


def pasted(mask: Array, part: Grid, grid: Grid) -> Array:
    """A mask on `part`, which is a block of the voxels of `grid`, as float32 on all of that."""
    out = np.zeros(grid.shape, np.float32)
    out[grid.region_around(part.corners)] = mask
    return out


def _outline_of(canvas: Canvas, mask: Array, region: Region) -> Outline:
    box, spanned = canvas.grid.cropped(region), canvas.grid.spanned
    grid = canvas.clipped(box, margins(box, 0.1, spanned) + 4).padded(CLEARANCE * spanned)
    phi = quick_distance(pasted(mask, box, grid), grid)
    appearance = Appearance(canvas.read(grid), grid, phi, max(-float(phi.min()), 1))
    contour = Contour(phi, phi, grid, appearance.speed(phi), appearance.edges, 1.0, np.zeros(0), 0.0)
    return Outline.of(contour, canvas, contour.weights, appearance)


@dataclass(frozen=True, eq=False)
class Edit:
    """The voxels to change, as ``labels[indices] = values``."""

    indices: tuple[Array, ...] = field(repr=False)
    values: Array = field(repr=False)


def edit_for(labels: Any, found: Segmentation, *, reopened: Segmentation | None = None) -> Edit:
    """How to put a result into `labels`, which may be on any grid. Only the part around the result is read.

    It takes only empty voxels. If it began as `reopened`, only what has changed since is written, and only where
    `labels` is still as it was. So other objects, and whatever was painted meanwhile, stay as they are.
    """
    target = labels if isinstance(labels, Volume) else Volume(labels, found.labels.grid)
    results, grid = [found] if reopened is None else [found, reopened], target.grid.in_unit(found.labels.grid.unit)
    region = region_of((outline for result in results for outline in result.outlines.values()), grid)
    if is_empty(region):
        raise InputError("The result lies outside the labels. Use labels that cover the image.")
    now, part = np.asarray(target.data[region]), grid.cropped(region)

    def seen(result: Segmentation) -> Array:
        if grid.matches(result.labels.grid):
            return result.labels.data[region]
        return Transform.placement(part, result.labels.grid).apply_labels(result.labels).data

    wanted, before = seen(found), 0 if reopened is None else seen(reopened)
    changed = (wanted != before) & (now == before)
    inner = bounding_region(changed) if changed.any() else (slice(0, 0),) * grid.ndim
    where = zip(np.nonzero(changed[inner]), region, inner, strict=True)
    return Edit(tuple(index + a.start + b.start for index, a, b in where), wanted[inner][changed[inner]])
