"""ITK's and ANTs' transform files, through SimpleITK: from fixed to moving points, in LPS millimetres."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..kernels.jit import Array
from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.transform import Deformation, Transform
from ..model.volume import Volume
from .fields import field_image
from .itk import grid_of

_SPLINE_VOXELS = 4_000_000
_SPLINE_STEPS = 16  # samples between two control points, at most


def _parts(transform: sitk.Transform) -> Iterator[sitk.Transform]:
    """In the order in which they act on a point: ITK lists them the other way round."""
    transform = transform.Downcast()
    if isinstance(transform, sitk.CompositeTransform):
        for number in reversed(range(transform.GetNumberOfTransforms())):
            yield from _parts(transform.GetNthTransform(number))
    else:
        yield transform


def _matrix(part: sitk.Transform) -> Array:
    origin, *ends = (
        np.array(part.TransformPoint(point[::-1])[::-1]) for point in np.eye(part.GetDimension() + 1)[:, 1:]
    )
    return homogeneous(np.transpose(ends - origin), origin)


def _sampled(part: sitk.Transform) -> Volume:
    """A deformation's vectors, in ITK's order."""
    if isinstance(part, sitk.DisplacementFieldTransform):
        field = part.GetDisplacementField()
    elif isinstance(part, sitk.BSplineTransform):
        nodes = grid_of(part.GetCoefficientImages()[0])
        steps = max(min(int((_SPLINE_VOXELS / nodes.size) ** (1 / nodes.ndim)), _SPLINE_STEPS), 2)
        size, spacing = [(side - 1) * steps + 1 for side in nodes.shape[::-1]], nodes.spacing[::-1] / steps
        geometry = size, nodes.origin[::-1].tolist(), spacing.tolist(), part.GetTransformDomainDirection()
        field = sitk.TransformToDisplacementField(part, sitk.sitkVectorFloat32, *geometry)
    else:
        raise InputError(f"A {part.GetName()} cannot be read. Save it as a displacement field.")
    return Volume(sitk.GetArrayFromImage(field), grid_of(field))


def read_itk(path: Path) -> Transform:
    whole = sitk.ReadTransform(str(path))
    fixed = nowhere = Grid.regular((1,) * whole.GetDimension(), unit="mm")
    steps: list[Array | Deformation] = []
    for part in _parts(whole):
        if not np.isfinite(part.GetParameters() if part.IsLinear() else (vectors := _sampled(part)).data).all():
            raise InputError(f"{path} holds values that are not finite. Register the images again.")
        if part.IsLinear():
            steps.append(_matrix(part))
        else:
            if not steps and isinstance(part, sitk.DisplacementFieldTransform):
                fixed = vectors.grid
            steps += Transform.from_displacement(Volume(vectors.data[..., ::-1], vectors.grid), vectors.grid).steps
    transform = Transform(fixed, nowhere, tuple(steps))
    if np.linalg.matrix_rank(transform.linear_part) <= fixed.ndim:
        raise InputError(f"{path} flattens space, so it cannot be inverted. Register the images again.")
    return transform


def write_itk(path: Path, transform: Transform) -> None:
    if (matrix := transform.matrix) is not None:
        fixed, moving = (homogeneous([g.millimetres] * g.ndim) for g in (transform.fixed, transform.moving))
        matrix = moving @ matrix @ np.linalg.inv(fixed)
        written: sitk.Transform = sitk.AffineTransform(
            matrix[-2::-1, -2::-1].ravel().tolist(), matrix[-2::-1, -1].tolist()
        )
    elif path.suffix.lower() in (".h5", ".hdf5"):
        field = sitk.Cast(field_image(transform), sitk.sitkVectorFloat64)
        written = sitk.CompositeTransform([sitk.DisplacementFieldTransform(field)])
    else:
        raise InputError(
            f"A {path.suffix} file is for a linear transform, but this one deforms. Use .h5, .nrrd or .nii.gz."
        )
    sitk.WriteTransform(written, str(path))
