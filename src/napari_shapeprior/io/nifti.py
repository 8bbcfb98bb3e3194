"""NIfTI through nibabel. ITK's reader accepts a truncated file and turns NaN into zero, and its writer drops shear."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..model.errors import InputError
from ..model.grid import Grid, homogeneous
from ..model.recording import Recording
from ..model.volume import check_size

_RAS_TO_LPS = np.array([-1, -1, 1])
_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_DISPLACEMENT_INTENT = 1006  # its vectors are in RAS; those of other intents are taken as they are, as ITK does
_LONGEST_SIDE = 2**15 - 1  # in NIfTI-1


def read_nifti(path: Path) -> Recording:
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image) or len(image.shape) > 5:
        raise InputError(f"{path} holds no image with at most five axes. Choose a NIfTI image.")
    header, (*space, frames, channels) = image.header, (*image.shape, 1, 1, 1, 1)[:5]
    stored = image.get_data_dtype()
    scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)  # type: ignore[attr-defined]
    check_size((*space, frames), channels, 2 * stored.itemsize + 12 * scaled)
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
    data = data.reshape(*space, frames, -1, order="F").transpose(3, 2, 1, 0, 4)
    dtype = data.dtype.newbyteorder("=") if data.dtype.itemsize <= stored.itemsize else np.float32
    if header["intent_code"] == _DISPLACEMENT_INTENT and channels <= 3:
        data = data * _RAS_TO_LPS[:channels]
    data = np.ascontiguousarray(data, dtype).reshape(frames, *grid.shape, *data.shape[4:] * (data.shape[4] > 1))
    return Recording.of(data, grid, float(header["pixdim"][4]) or 1.0)


def write_nifti(path: Path, recording: Recording) -> None:
    first, data = recording.first, recording.stacked()
    axes = [2, 1, 0, 3]
    affine = homogeneous(_RAS_TO_LPS) @ first.in_unit("mm").in_3d().grid.affine[np.ix_(axes, axes)]
    data = data.reshape(len(data), *first.grid.shape_3d, -1).transpose(3, 2, 1, 0, 4)
    data = data[(..., *[0] * (0 if first.has_channels else 1 if len(recording.frames) > 1 else 5 - first.grid.ndim))]
    kind = nibabel.Nifti2Image if max(data.shape) > _LONGEST_SIDE else nibabel.Nifti1Image
    image = kind(data, None, dtype=data.dtype)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header["pixdim"][4] = recording.interval
    if first.has_channels:
        image.header.set_intent("vector")
    nibabel.save(image, path)
