"""Writing 3D Slicer's .seg.nrrd, whose header names and colours each segment."""

from pathlib import Path

import numpy as np

from ..model.errors import InputError
from ..model.recording import Recording
from ..model.regions import label_regions
from ..model.volume import Segment, Volume, as_labels, default_colour
from .itk import FLAT, to_itk, write_image


def write_segmentation(path: Path, recording: Recording) -> None:
    if len(recording.frames) > 1:
        raise InputError("A .seg.nrrd file holds one frame. Use .nrrd or .nii.gz, or write each frame alone.")
    layers = [as_labels(layer, "image for a .seg.nrrd file").in_3d() for layer in recording.first.split()]
    data = layers[0].data if len(layers) == 1 else np.stack([layer.data for layer in layers], -1)
    if data.min() < 0 or data.max() >= 2**31:
        raise InputError("3D Slicer's ids run from 1 to 2,147,483,647. Use .nrrd or .nii.gz.")
    image = to_itk(Volume(data.astype(np.int32) if data.dtype.itemsize > 4 else data, layers[0].grid))
    header = {FLAT: "1"} if recording.grid.ndim == 2 else {}
    header["Segmentation_MasterRepresentation"] = "Binary labelmap"
    header["Segmentation_ContainedRepresentationNames"] = "Binary labelmap|"
    extent = " ".join(f"0 {size - 1}" for size in recording.grid.shape_3d[::-1])
    entries = [
        (n, label) for n, one in enumerate(layers) for label in sorted({*label_regions(one.data), *one.segments})
    ]
    for number, (layer, label) in enumerate(entries):
        segment = layers[layer].segments.get(label) or Segment(f"Segment {label}", default_colour(label))
        fields = {"ID": f"Segment_{label}" + f"_{layer}" * bool(layer), "Name": segment.name}
        fields |= {"Color": " ".join(map(str, segment.colour)), "LabelValue": str(label), "Layer": str(layer)}
        header |= {f"Segment{number}_{key}": value for key, value in (fields | {"Extent": extent}).items()}
    for key, value in header.items():
        # NRRD escapes a line feed, but a carriage return would end the header's line.
        image.SetMetaData(key, value.replace("\r\n", "\n").replace("\r", "\n"))
    write_image(path, image, True)
    if len(layers) > 1:  # ITK calls any channels a vector
        path.write_bytes(path.read_bytes().replace(b"\nkinds: vector ", b"\nkinds: list ", 1))
