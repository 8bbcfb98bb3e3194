"""Sizes of structures, their scores against a reference, and their surfaces."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage, spatial
from skimage.measure import marching_cubes

from ..kernels.filters import smooth
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, Region
from ..model.regions import label_regions
from ..model.scores import dice
from ..model.volume import Volume, as_labels

Row = dict[str, Any]


def measure(labels: Any, reference: Any = None) -> list[Row]:
    """One row for each id: its `id`, `name`, `voxels`, physical `size` (an area or a volume) and the `unit` of that.

    With a `reference`, ids that only it has get a row too. Each row then also has the `reference_size`, the `dice`
    overlap, and the `mean_distance` and 95th percentile `hd95` between the two boundaries, in physical lengths.
    """
    home = reference.grid if isinstance(reference, Volume) and not isinstance(labels, Volume) else None
    found = as_labels(labels, "label image", home)
    grid, regions = found.grid, label_regions(found.data)
    truth = None if reference is None else as_labels(reference, "reference", grid).in_unit(grid.unit)
    true_regions, overlaps = ({}, {}) if truth is None else (label_regions(truth.data), dice(found, truth))
    segments = {**(truth.segments if truth else {}), **found.segments}
    rows = []
    for label in sorted(regions | true_regions):
        voxels = _count(found, regions, label)
        row: Row = {"id": label, "name": segments[label].name if label in segments else "", "voxels": voxels}
        row |= {
            "size": voxels * grid.voxel_content,
            "unit": f"{grid.unit or 'px'}{'³' if grid.spanned.sum() == 3 else '²'}",
        }
        if truth is not None:
            row["reference_size"] = _count(truth, true_regions, label) * truth.grid.voxel_content
            row |= {"dice": overlaps.get(label, 0.0), "mean_distance": np.nan, "hd95": np.nan}
            if label in regions and label in true_regions:
                ours, theirs = _boundary(found, regions[label], label), _boundary(truth, true_regions[label], label)
                ways = [spatial.KDTree(far).query(near)[0] for near, far in ((ours, theirs), (theirs, ours))]
                row["mean_distance"] = float(np.concatenate(ways).mean())
                row["hd95"] = max(float(np.percentile(way, 95)) for way in ways)
        rows.append(row)
    return rows


def _count(labels: Volume, regions: dict[int, Region], label: int) -> int:
    return int(np.count_nonzero(labels.data[regions[label]] == label)) if label in regions else 0


def _boundary(labels: Volume, region: Region, label: int) -> Array:
    """The physical centres of a structure's outermost voxels."""
    mask, axes = labels.data[region] == label, tuple(np.flatnonzero(labels.grid.spanned).tolist())
    return labels.grid.cropped(region).to_physical(np.argwhere(mask & ~ndimage.binary_erosion(mask, axes=axes)))


@dataclass(frozen=True, eq=False)
class Surface:
    """Closed triangle meshes: physical `vertices` (n, 3) in array order, `faces` (m, 3), and each vertex's id."""

    vertices: Array = field(repr=False)
    faces: Array = field(repr=False)
    ids: Array = field(repr=False)
    unit: str | None = None


def surface(labels: Any) -> Surface:
    """The surface of each id of a 3D label image, without the voxels' steps. Every voxel's centre stays on its side."""
    volume = as_labels(labels, "label image")
    if volume.grid.ndim != 3 or not (regions := label_regions(volume.data)):
        raise InputError("A surface needs a 3D label image that is not empty. Outline a structure in a volume first.")
    meshes = [_mesh(volume.data[region] == label, volume.grid.cropped(region)) for label, region in regions.items()]
    counts = [len(vertices) for vertices, _ in meshes]
    faces = [faces + first for (_, faces), first in zip(meshes, np.cumsum([0, *counts]), strict=False)]
    vertices = np.concatenate([vertices for vertices, _ in meshes])
    return Surface(vertices, np.concatenate(faces), np.repeat(list(regions), counts), volume.grid.unit)


def _mesh(mask: Array, grid: Grid) -> tuple[Array, Array]:
    mask = np.pad(mask, 3)
    soft = smooth(mask, (0.8,) * 3)
    soft = 2 * soft - smooth(soft, (0.8,) * 3)  # smoothing alone would shrink small structures
    index, faces, _, _ = marching_cubes(np.where(mask, soft.clip(0.55), soft.clip(None, 0.45)), 0.5)
    # Faces point outwards in the space of the vertices, whichever way the grid turns.
    return grid.to_physical(index - 3), faces[:, ::-1] if np.linalg.det(grid.affine) > 0 else faces
