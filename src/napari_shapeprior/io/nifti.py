"""Reading NIfTI through nibabel. ITK's reader accepts a truncated file, and turns NaN into zero."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.volume import Volume, check_size

_RAS_TO_LPS = np.array([-1, -1, 1])
_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_DISPLACEMENT_INTENT = 1006  # its vectors are in RAS; those of other intents are taken as they are, as ITK does


def read_nifti(path: Path) -> Volume:
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError(f"{path} holds no volume. Choose a NIfTI image.")
    header, (*space, frames, channels) = image.header, (*image.shape, 1, 1, 1, 1)[:5]
    if frames > 1 or len(image.shape) > 5:
        raise InputError(f"{path} has {len(image.shape)} axes. Save the frame that you want as a 2D or 3D image.")
    check_size(space, channels)
    ndim = 2 if len(image.shape) == 2 or (channels > 1 and space[2] == 1) else 3

    if header["sform_code"] or header["qform_code"]:
        affine = homogeneous(_RAS_TO_LPS) @ image.affine
    else:
        affine = homogeneous(header["pixdim"][1:4])
    affine[:3] *= _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
    axes = [*reversed(range(ndim)), 3]
    grid = Grid(tuple(space[:ndim][::-1]), affine[np.ix_(axes, axes)], "mm")

    data = np.asarray(image.dataobj)
    data = structured_to_unstructured(data) if data.dtype.names else data
    data = data.reshape(*space, -1, order="F").transpose(2, 1, 0, 3)
    dtype = data.dtype.newbyteorder("=") if data.dtype.itemsize <= image.get_data_dtype().itemsize else np.float32
    if header["intent_code"] == _DISPLACEMENT_INTENT and channels <= 3:
        data = data * _RAS_TO_LPS[:channels]
    return Volume(np.ascontiguousarray(data, dtype).reshape(grid.shape + data.shape[3:] * (data.shape[3] > 1)), grid)
