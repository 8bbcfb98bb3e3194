"""Transforms as ITK's displacement fields: on the fixed grid, fixed to moving, in LPS millimetres."""

import json
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..model.errors import InputError
from ..model.grid import Grid
from ..model.transform import Transform
from ..model.volume import Volume
from .files import read
from .itk import header_of, to_itk, write_image

_GRIDS = "shapeprior_grids"  # a header field of NRRD and MetaImage files; NIfTI has no room for it


def field_image(transform: Transform) -> sitk.Image:
    if (grid := transform.fixed).size == 1:
        raise InputError("The transform has no grid for a field to lie on. Read it with fixed=, the fixed image.")
    return to_itk(Volume(transform.displacement().data[..., ::-1] * np.float32(grid.millimetres), grid))


def write_field(path: Path, transform: Transform) -> None:
    grid, image = transform.fixed, field_image(transform)
    moving = transform.moving
    grids = {
        "unit": grid.unit,
        "moving": {"shape": moving.shape, "affine": moving.affine.tolist(), "unit": moving.unit},
    }
    image.SetMetaData(_GRIDS, json.dumps(grids))
    write_image(path, image, False)


def read_field(path: Path) -> Transform:
    vectors = read(path)
    grid = vectors.grid
    if vectors.data.shape != (*grid.shape, grid.ndim) or not np.isfinite(vectors.data).all():
        raise InputError(f"{path} is not a displacement field, which has {grid.ndim} finite components. Choose one.")
    header = header_of(path)
    transform = Transform.from_displacement(Volume(vectors.data[..., ::-1], grid), grid)
    if not header.HasMetaDataKey(_GRIDS):
        return transform
    grids = json.loads(header.GetMetaData(_GRIDS))
    fixed = Grid(grid.shape, grid.in_unit(grids["unit"]).affine, grids["unit"])
    return Transform.placement(grid, Grid(**grids["moving"])).then(transform).then(Transform.placement(fixed, grid))
