"""Reading and writing by file ending."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..model.errors import InputError
from ..model.transform import Transform
from ..model.volume import Volume, as_volume
from ..segmentation.prior import Prior
from . import itk, nifti, priors, tiff, transforms
from .safety import reading, replacing

Handler = TypeVar("Handler", bound=Callable[..., Any])

PRIOR_ENDING = ".shapeprior"
_SCANS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_TIFFS = (".tif", ".tiff")
_IMAGE_READERS = (
    dict.fromkeys(_SCANS, itk.read_scan)
    | dict.fromkeys(_SCANS[:2], nifti.read_nifti)
    | dict.fromkeys((".png", ".jpg", ".jpeg"), itk.read_picture)
    | dict.fromkeys(_TIFFS, tiff.read_tiff)
)
_IMAGE_WRITERS = (
    {".seg.nrrd": itk.write_segmentation}
    | dict.fromkeys(_SCANS, itk.write_scan)
    | {".png": itk.write_png}
    | dict.fromkeys(_TIFFS, tiff.write_tiff)
)
_TRANSFORM_WRITERS = dict.fromkeys(_SCANS, transforms.write_field)


def _handler(path: Path, handlers: Mapping[str, Handler], job: str) -> Handler:
    for ending, handler in handlers.items():
        if path.name.lower().endswith(ending):
            return handler
    raise InputError(f"{path.name} has no ending that is known for {job}. Use one of {', '.join(handlers)}.")


def case_name(path: Path) -> str | None:
    """The name of an image file without its ending, or None for another kind of file."""
    endings = (".seg.nrrd", ".ome.tif", ".ome.tiff", *_IMAGE_READERS)
    return next((path.name[: -len(ending)] for ending in endings if path.name.lower().endswith(ending)), None)


def read(path: str | os.PathLike[str]) -> Volume:
    """Read an image or a label image, with its geometry, from NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG."""
    path = Path(path).expanduser()
    with reading(path, "an image"):
        return _handler(path, _IMAGE_READERS, "reading an image")(path)


def read_transform(path: str | os.PathLike[str]) -> Transform:
    """Read a displacement field in ITK's convention."""
    path = Path(path).expanduser()
    with reading(path, "a transform"):
        return transforms.read_field(path, read(path))


def read_prior(path: str | os.PathLike[str]) -> Prior:
    """Read a prior that `write` saved."""
    path = Path(path).expanduser()
    with reading(path, "a prior"):
        return priors.read_prior(path)


def write(path: str | os.PathLike[str], item: Any) -> None:
    """Write an image, a label image, a transform or a prior. `path` is replaced whole, or not at all."""
    path = Path(path).expanduser()
    writer: Callable[[Path, Any], None]
    if isinstance(item, Transform):
        writer = _handler(path, _TRANSFORM_WRITERS, "writing a transform")
    elif isinstance(item, Prior):
        writer = _handler(path, {PRIOR_ENDING: priors.write_prior}, "writing a prior")
    else:
        writer, item = _handler(path, _IMAGE_WRITERS, "writing an image"), as_volume(item, "item to write")
    with replacing(path) as draft:
        writer(draft, item)
