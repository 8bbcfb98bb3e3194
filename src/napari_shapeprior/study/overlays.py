"""Small pictures of results, for the report."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..annotation.editing import labels_for
from ..kernels.jit import Array
from ..model.grid import bounding_region, widened
from ..model.volume import Volume, default_colour

_SIDE = 240  # pixels


class _View(NamedTuple):
    """Through the voxel at `centre`, the voxels to show along each of two `axes`."""

    centre: list[Any]
    axes: tuple[int, ...]
    picks: list[Array]


def _views(image: Volume, marked: Array | None) -> list[_View]:
    """A plane, or the fullest slice across each axis."""
    grid, region = image.grid, tuple(slice(0, size) for size in image.grid.shape)
    if marked is not None and marked.any():
        region = bounding_region(marked)
        longest = (grid.spacing * marked[region].shape)[grid.spanned].max()
        region = widened(region, np.ceil(0.3 * longest / grid.spacing), grid.shape)
    views = []
    for across in [None] if grid.ndim == 2 else [a for a in range(3) if np.delete(grid.spanned, a).all()]:
        shown = tuple(axis for axis in range(grid.ndim) if axis != across)
        index = [size // 2 for size in grid.shape]
        if across is not None and marked is not None:
            index[across] = region[across].start + int(marked[region].sum(shown).argmax())
        lengths = [(region[axis].stop - region[axis].start) * grid.spacing[axis] for axis in shown]
        picks = []
        for axis, length in zip(shown, lengths, strict=True):
            count = max(round(_SIDE * length / max(lengths)), 1)
            steps = np.linspace(region[axis].start, region[axis].stop, count, endpoint=False).astype(int)
            # In a scan, the head is up and the front is up or left, however it is stored.
            pointing = int(np.abs(grid.direction[:, axis]).argmax())
            upright = (grid.direction[pointing, axis] > 0) != (pointing == 0 and grid.ndim == 3)
            picks.append(steps if upright else steps[::-1])
        views.append(_View(index, shown, picks))
    return views


def _plane(volume: Volume, view: _View) -> Array:
    index, shown, (rows, columns) = view
    key = list(index)
    for axis, picks in zip(shown, (rows, columns), strict=True):
        key[axis] = slice(picks.min(), picks.max() + 1)
    return np.asarray(volume.data[tuple(key)]).take(rows - rows.min(), 0).take(columns - columns.min(), 1)


def _grey_or_colour(plane: Array) -> Array:
    """As (rows, columns, 3) bytes."""
    plane = plane.reshape(*plane.shape[:2], -1)
    plane = np.nan_to_num(plane[..., : 3 if plane.shape[2] in (3, 4) else 1].astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(plane[::5, ::5], (0.5, 99.5)).tolist()
    plane = ((plane - low) * (255 / max(high - low, 1e-30))).clip(0, 255).astype(np.uint8)
    return plane.repeat(3 // plane.shape[2], 2)


def _jpeg(panels: list[Array]) -> bytes:
    sheet, file = Image.new("RGB", (_SIDE * max(len(panels), 1), _SIDE)), io.BytesIO()
    for number, panel in enumerate(panels):
        sheet.paste(Image.fromarray(panel), (_SIDE * number + (_SIDE - panel.shape[1]) // 2, (_SIDE - len(panel)) // 2))
    sheet.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()


def labels_overlay(image: Volume, labels: Volume) -> bytes:
    """Each structure's outline, in its colour."""
    labels, panels = labels_for(image, labels), []
    for view in _views(image, labels.data != 0):
        panel, ids = _grey_or_colour(_plane(image, view)), _plane(labels, view)
        around = np.pad(ids, 1)
        rim = (ids != 0) & (
            (ids != around[2:, 1:-1])
            | (ids != around[:-2, 1:-1])
            | (ids != around[1:-1, 2:])
            | (ids != around[1:-1, :-2])
        )
        present, which = np.unique(ids[rim], return_inverse=True)
        colours = [labels.segments[n].colour if n in labels.segments else default_colour(n) for n in present.tolist()]
        panel[rim] = 255 * np.reshape(colours, (-1, 3))[which]
        panels.append(panel)
    return _jpeg(panels)


def pair_overlay(fixed: Volume, warped: Volume) -> bytes:
    """The fixed image in magenta and the warped one in green, so that a match is grey."""
    panels = []
    for view in _views(fixed, None):
        magenta, green = (_grey_or_colour(_plane(image, view)).mean(2).astype(np.uint8) for image in (fixed, warped))
        panels.append(np.dstack([magenta, green, magenta]))
    return _jpeg(panels)
