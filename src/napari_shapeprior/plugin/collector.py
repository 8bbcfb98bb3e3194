"""Keeping Python's garbage collector from stalling the window.

A full collection walks all of napari's objects, which takes a fifth of a second. It happens by chance during a run,
and napari asks for one whenever a layer is removed. So the objects that exist when a run starts are set aside until
its live layers are gone, or the user removes one of their own.
"""

import gc

_ours = False


def set_aside() -> None:
    global _ours
    if not _ours:
        gc.freeze()
        _ours = True


def restore() -> None:
    global _ours
    if _ours:
        gc.unfreeze()
        _ours = False
