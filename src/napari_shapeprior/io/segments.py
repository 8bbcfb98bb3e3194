"""The names and colours of segments, as 3D Slicer keeps them in the header of a .seg.nrrd file."""

import colorsys
from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np
import SimpleITK as sitk

from ..model.volume import Segment, Volume


def segments_in(image: sitk.Image) -> dict[int, Segment]:
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    segments = {}
    for key in takewhile(lambda key: f"{key}_ID" in header, (f"Segment{number}" for number in count())):
        if header.get(f"{key}_Layer", "0") == "0":
            red, green, blue = map(float, header.get(f"{key}_Color", "0.5 0.5 0.5").split())
            segments[int(header.get(f"{key}_LabelValue", 1))] = Segment(
                header.get(f"{key}_Name", ""), (red, green, blue)
            )
    return segments


def segment_header(volume: Volume) -> Mapping[str, str]:
    header = {"Segmentation_MasterRepresentation": "Binary labelmap"}
    header["Segmentation_ContainedRepresentationNames"] = "Binary labelmap|"
    extent = " ".join(f"0 {size - 1}" for size in volume.grid.shape_3d[::-1])
    for number, label in enumerate(sorted({*np.unique(volume.data).tolist(), *volume.segments} - {0})):
        segment = volume.segments.get(label) or Segment(
            f"Segment {label}", colorsys.hsv_to_rgb(0.618 * number % 1, 0.6, 0.9)
        )
        fields = {"ID": f"Segment_{int(label)}", "Name": segment.name, "Color": " ".join(map(str, segment.colour))}
        fields |= {"LabelValue": str(int(label)), "Layer": "0", "Extent": extent}
        header |= {f"Segment{number}_{key}": value for key, value in fields.items()}
    return header
