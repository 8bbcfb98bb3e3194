"""Reading a DICOM file, or a folder that holds one series, through SimpleITK."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..model.errors import InputError
from ..model.recording import Recording
from ..model.volume import Volume
from .itk import check_header, grid_of, header_of

_POSITION = "0020|0032"


def _series(folder: Path) -> tuple[str, ...]:
    ids = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(ids) != 1:
        raise InputError(f"{folder} holds {len(ids)} DICOM series. Choose an image file, or a folder with one series.")
    return sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), ids[0])


def read_dicom(path: Path) -> Recording:
    files = _series(path) if path.is_dir() else (str(path),)
    headers = [header_of(Path(file)) for file in files]
    check_header(headers[0], len(files))
    grid = grid_of(headers[0])
    if len(files) == 1:
        return Recording([Volume(sitk.GetArrayFromImage(headers[0].Execute()), grid)])

    # ITK would spread the slices evenly along their normal, which misplaces a gap or a tilted gantry's slices.
    positions = np.array([header.GetOrigin()[::-1] for header in headers])
    step = (positions[-1] - positions[0]) / (len(files) - 1)
    uneven = np.linalg.norm(positions - np.linspace(positions[0], positions[-1], len(files)), axis=1).max()
    alike = all(h.GetSize() == (*grid.shape[:0:-1], 1) and h.HasMetaDataKey(_POSITION) for h in headers)
    if not alike or uneven >= 0.1 * np.linalg.norm(step):
        raise InputError(
            f"The slices in {path} are not one evenly spaced stack: some may be missing, repeated or of another size. "
            "Export the series again, one phase to a folder."
        )
    affine = grid.affine.copy()
    affine[:3, 0] = step
    # Each slice may be rescaled to a dtype of its own.
    data = np.concatenate([sitk.GetArrayFromImage(header.Execute()) for header in headers])
    return Recording([Volume(data, replace(grid, shape=(len(files), *grid.shape[1:]), affine=affine))])
