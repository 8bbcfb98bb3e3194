"""Compiling or loading the kernels while the user is still choosing layers."""

import threading
from contextlib import suppress
from functools import cache
from importlib import import_module

from vispy.visuals.line.dash_atlas import DashAtlas

from ..annotation.carrying import carry
from ..annotation.freehand import outline
from ..registration.api import register
from ..samples import occluded_structure
from ..segmentation.api import segment
from ..segmentation.prior import learn


def _run_each_job() -> None:
    # Or napari would do these in the window's thread, for the first Vectors or Labels layer.
    import_module("pandas")
    DashAtlas()
    sample = occluded_structure(examples=2)
    # The thread pool refuses work once the user has quit.
    with suppress(RuntimeError):
        found = segment(sample.image, learn(sample.examples), box=sample.box)
        register(sample.image[::2, ::2], found.labels.data[::2, ::2])
        outline(sample.image, box=sample.box, include=[0, 0])
        carry([sample.image[::2, ::2]] * 2, [found.labels.data[::2, ::2] * drawn for drawn in (1, 0)])


@cache
def warm_up() -> None:
    threading.Thread(target=_run_each_job, name="shapeprior warm-up", daemon=True).start()
