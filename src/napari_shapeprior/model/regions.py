"""Where each id of a label image is."""

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from .errors import InputError
from .grid import Region
from .volume import Volume

MOST_LABELS = 100_000


def looks_like_labels(volume: Volume) -> bool:
    """It has segments; or whole numbers, some of them zero, that mostly repeat from one voxel to the next."""
    if volume.segments or volume.more_segments:
        return True
    if volume.has_channels or not isinstance(data := volume.data, np.ndarray) or data.min() != 0:
        return False
    marked = data[..., 1:] != 0
    flat = np.count_nonzero(marked & (data[..., 1:] == data[..., :-1])) > 0.7 * np.count_nonzero(marked)
    return bool(flat and (data.dtype.kind != "f" or (data == np.rint(data)).all()))


def label_regions(labels: Array) -> dict[int, Region]:
    """The bounding box of each id but 0, in order of id."""
    if labels.min() >= 0 and labels.max() <= MOST_LABELS:
        found = ndimage.find_objects(labels.view(np.uint8) if labels.dtype == bool else labels)
        return {label: region for label, region in enumerate(found, 1) if region}
    ids = np.unique(labels[labels != 0])
    if len(ids) > MOST_LABELS:
        raise InputError(
            f"There are {len(ids):,} ids and the limit is {MOST_LABELS:,}. Check that it is a label image."
        )
    compact = np.zeros(labels.shape, np.int32)
    compact[labels != 0] = np.searchsorted(ids, labels[labels != 0]) + 1
    return dict(zip(ids.tolist(), ndimage.find_objects(compact), strict=True))
