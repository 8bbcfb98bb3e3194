from .io.files import read, read_prior, read_transform, write
from .model.errors import InputError
from .model.grid import Grid
from .model.scores import dice
from .model.transform import Transform
from .model.volume import Segment, Volume
from .registration.api import iter_register, register
from .registration.result import Registration, RegistrationStep
from .registration.series import Series, iter_register_series, register_series
from .segmentation.api import iter_segment, segment
from .segmentation.correction import correct
from .segmentation.prior import Prior, iter_learn, learn
from .segmentation.result import Segmentation, SegmentationStep

__all__ = [
    "Grid",
    "InputError",
    "Prior",
    "Registration",
    "RegistrationStep",
    "Segment",
    "Segmentation",
    "SegmentationStep",
    "Series",
    "Transform",
    "Volume",
    "correct",
    "dice",
    "iter_learn",
    "iter_register",
    "iter_register_series",
    "iter_segment",
    "learn",
    "read",
    "read_prior",
    "read_transform",
    "register",
    "register_series",
    "segment",
    "write",
]
