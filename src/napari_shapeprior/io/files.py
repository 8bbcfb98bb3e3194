"""Reading and writing by file ending. Each format's library is imported when it is needed, which saves a second."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..annotation.measures import Surface
from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.recording import Recording
from ..model.transform import Transform
from ..model.volume import Volume, as_volume
from ..segmentation.prior import Prior
from .safety import reading, replacing

PathLike = str | os.PathLike[str]

PRIOR_ENDING = ".shapeprior"
_NIFTI, _ITK, _TIFF = (
    (".nii", ".nii.gz"),
    (".nrrd", ".nhdr", ".mha", ".mhd"),
    (".ome.tif", ".ome.tiff", ".tif", ".tiff"),
)
_ZARR, _MATRICES = (".ome.zarr", ".zarr"), (".tfm", ".txt", ".mat", ".h5", ".hdf5")
_IMAGE_READERS = (
    dict.fromkeys(_NIFTI, "nifti.read_nifti")
    | dict.fromkeys((".seg.nrrd", *_ITK), "itk.read_scan")
    | dict.fromkeys(_TIFF, "tiff.read_tiff")
    | dict.fromkeys(_ZARR, "zarr.read_levels")
    | dict.fromkeys((".png", ".jpg", ".jpeg"), "itk.read_picture")
    | {".dcm": "dicom.read_dicom"}
)
IMAGE_WRITERS = (
    dict.fromkeys(_NIFTI, "nifti.write_nifti")
    | {".seg.nrrd": "segments.write_segmentation"}
    | dict.fromkeys(_ITK, "itk.write_scan")
    | dict.fromkeys(_TIFF, "tiff.write_tiff")
    | dict.fromkeys(_ZARR, "zarr.write_zarr")
    | {".png": "itk.write_png"}
)
_TRANSFORM_READERS = dict.fromkeys(_NIFTI + _ITK, "fields.read_field") | dict.fromkeys(_MATRICES, "transforms.read_itk")
TRANSFORM_WRITERS = dict.fromkeys(_NIFTI + _ITK, "fields.write_field") | dict.fromkeys(
    _MATRICES, "transforms.write_itk"
)
POINT_READERS = {".mrk.json": "points.read_markups", ".csv": "points.read_csv", ".tsv": "points.read_csv"}
_POINT_WRITERS = {".mrk.json": "points.write_markups", ".csv": "points.write_csv"}
SURFACE_WRITERS = dict.fromkeys((".stl", ".ply"), "meshes.write_mesh")


def ending_of(path: Path, endings: Iterable[str] = _IMAGE_READERS) -> str | None:
    return next((ending for ending in endings if path.name.lower().endswith(ending)), None)


def check_ending(path: Path, endings: Iterable[str], job: str) -> str:
    if (ending := ending_of(path, endings)) is None:
        raise InputError(f"{path.name} has no ending that is known for {job}. Use one of {', '.join(endings)}.")
    return ending


def _load(handler: str) -> Callable[..., Any]:
    module, function = handler.split(".")
    return getattr(import_module(f".{module}", __package__), function)


def _handler(path: Path, handlers: Mapping[str, str], job: str) -> Callable[..., Any]:
    return _load(handlers[check_ending(path, handlers, job)])


def is_zarr(path: Path) -> bool:
    """Whether it is an OME-Zarr store, or an image within one."""
    return path.is_dir() and any(part.lower().endswith(".zarr") for part in path.parts)


def is_dicom(path: Path) -> bool:
    """Whether it is a DICOM file, or a folder with some. Their names often have no ending."""
    if path.is_dir():
        return any(is_dicom(file) for file in path.iterdir() if file.is_file())
    if ending_of(path) not in (None, ".dcm") or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or ending_of(path) == ".dcm"


def case_name(path: Path) -> str | None:
    """The name of an image file or folder without its ending, or None for anything else."""
    if ending := ending_of(path):
        return path.name[: -len(ending)]
    return path.name if path.is_dir() and (is_zarr(path) or is_dicom(path)) else None


def read_levels(path: Path) -> list[Recording]:
    """From the finest to the coarsest. Only OME-Zarr has more than one."""
    with reading(path, "an image"):
        if is_zarr(path):
            return _load("zarr.read_levels")(path)
        if path.is_dir() or is_dicom(path):
            return [_load("dicom.read_dicom")(path)]
        return [_handler(path, _IMAGE_READERS, "reading an image")(path)]


def read_recording(path: PathLike, *, level: int = 0) -> Recording:
    """Read every frame of an image file. `level` picks a coarser level of an OME-Zarr store."""
    levels = read_levels(Path(path).expanduser())
    if level not in range(len(levels)):
        raise InputError(f"{path} has no level {level}. Use one from 0 to {len(levels) - 1}.")
    return levels[level]


def read(path: PathLike, *, frame: int | None = None, level: int = 0) -> Volume:
    """Read an image or a label image with its geometry. OME-Zarr is read lazily, and a DICOM series from its folder.

    `frame` picks one frame of a file that has several, and `level` a coarser level of an OME-Zarr store.
    """
    frames = read_recording(path, level=level).frames
    if (frame is None and len(frames) > 1) or (frame or 0) not in range(len(frames)):
        raise InputError(
            f"{path} has {len(frames)} frames. Pick one from 0 to {len(frames) - 1} with frame= (--frame in the shell)."
        )
    return frames[frame or 0]


def _grid(place: Grid | Volume) -> Grid:
    return place.grid if isinstance(place, Volume) else place


def read_transform(
    path: PathLike, *, fixed: Grid | Volume | None = None, moving: Grid | Volume | None = None
) -> Transform:
    """Read a transform in ITK's convention: a displacement field, or a .tfm, .mat or .h5 file.

    Results land on `fixed`, and those of the inverse on `moving`. Give them where the file does not record them.
    """
    path = Path(path).expanduser()
    with reading(path, "a transform"):
        transform: Transform = _handler(path, _TRANSFORM_READERS, "reading a transform")(path)
    if fixed is not None:
        transform = transform.then(Transform.placement(_grid(fixed), transform.fixed))
    if moving is not None:
        transform = Transform.placement(transform.moving, _grid(moving)).then(transform)
    return transform


def read_points(path: PathLike, *, like: Grid | Volume | None = None) -> Array:
    """Read landmarks from CSV or 3D Slicer's .mrk.json, as physical points (n, ndim) in array order.

    With `like`, they get that image's unit, if the file names its own, and its number of axes.
    """
    path = Path(path).expanduser()
    with reading(path, "landmarks"):
        points, unit = _handler(path, POINT_READERS, "reading landmarks")(path)
    if like is None:
        return points
    grid = _grid(like)
    if points.shape[1] < grid.ndim or np.ptp(points[:, : -grid.ndim], axis=0).any():
        raise InputError(
            f"{path} has {points.shape[1]}D points but the image is {grid.ndim}D. Choose its own landmarks."
        )
    return points[:, -grid.ndim :] * replace(grid, unit=unit).in_unit(grid.unit).spacing / grid.spacing


def read_prior(path: PathLike) -> Prior:
    """Read a prior that `write` saved."""
    path = Path(path).expanduser()
    with reading(path, "a prior"):
        return _load("priors.read_prior")(path)


def writer_for(path: Path, item: Any) -> Callable[[Path], None]:
    """A function that writes `item`, in the format that `path` names, to the path that it is given."""
    if isinstance(item, Transform):
        writer = _handler(path, TRANSFORM_WRITERS, "writing a transform")
    elif isinstance(item, Prior):
        writer = _handler(path, {PRIOR_ENDING: "priors.write_prior"}, "writing a prior")
    elif isinstance(item, Surface):
        writer = _handler(path, SURFACE_WRITERS, "writing a surface")
    elif isinstance(item, list) and all(isinstance(row, dict) for row in item):
        writer = _handler(path, {".csv": "tables.write_table"}, "writing a table")
    elif ending_of(path, _POINT_WRITERS) and not isinstance(item, Volume | Recording):
        writer = _handler(path, _POINT_WRITERS, "writing points")
    else:
        writer = _handler(path, IMAGE_WRITERS, "writing an image")
        item = item if isinstance(item, Recording) else Recording([as_volume(item, "item to write")])
    return lambda draft: writer(draft, item)


def write(path: PathLike, item: Any) -> None:
    """Write an image, labels, a recording, a transform, a prior, a surface, points, or the rows that `measure` gives.

    `path` is replaced whole, or not at all.
    """
    path = Path(path).expanduser()
    writer = writer_for(path, item)
    with replacing(path) as draft:
        writer(draft)
