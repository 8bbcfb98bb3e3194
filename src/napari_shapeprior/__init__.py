"""Segment from a few examples, and register images non-rigidly, in 2D and 3D."""

import lazy_loader

# Names load on first use, so that the command starts quickly. They are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
