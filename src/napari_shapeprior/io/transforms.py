"""Transforms as ITK's displacement fields: on the fixed grid, fixed to moving, in LPS millimetres."""

import json
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..model.errors import InputError
from ..model.grid import Grid
from ..model.transform import Transform
from ..model.volume import Volume
from .itk import to_itk

_GRIDS = "shapeprior_grids"  # a header field of NRRD and MetaImage files; NIfTI has no room for it


def write_field(path: Path, transform: Transform) -> None:
    grid = transform.fixed
    to_millimetres = grid.in_unit("mm").spacing[0] / grid.spacing[0]
    image = to_itk(Volume(transform.displacement().data[..., ::-1] * np.float32(to_millimetres), grid))
    moving = transform.moving
    grids = {
        "unit": grid.unit,
        "moving": {"shape": moving.shape, "affine": moving.affine.tolist(), "unit": moving.unit},
    }
    image.SetMetaData(_GRIDS, json.dumps(grids))
    sitk.WriteImage(image, str(path))


def read_field(path: Path, vectors: Volume) -> Transform:
    grid = vectors.grid
    if vectors.data.shape != (*grid.shape, grid.ndim) or not np.isfinite(vectors.data).all():
        raise InputError(f"{path} is not a displacement field, which has {grid.ndim} finite components. Choose one.")
    header = sitk.ImageFileReader()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    transform = Transform.from_displacement(Volume(vectors.data[..., ::-1], grid), grid)
    if not header.HasMetaDataKey(_GRIDS):
        return transform
    grids = json.loads(header.GetMetaData(_GRIDS))
    fixed = Grid(grid.shape, grid.in_unit(grids["unit"]).affine, grids["unit"])
    return Transform.placement(grid, Grid(**grids["moving"])).then(transform).then(Transform.placement(fixed, grid))
