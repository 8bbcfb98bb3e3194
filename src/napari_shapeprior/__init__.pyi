from .annotation.carrying import carry, iter_carry
from .annotation.editing import edit_for, reopen
from .annotation.filling import fill_between, iter_fill_between
from .annotation.freehand import iter_outline, outline
from .annotation.instances import iter_segment_instances, segment_instances
from .annotation.measures import Surface, measure, surface
from .io.files import read, read_points, read_prior, read_recording, read_transform, write
from .model.errors import InputError
from .model.grid import Grid
from .model.recording import Recording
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
from .study.batch import iter_segment_study
from .study.store import Study

__all__ = [
    "Grid",
    "InputError",
    "Prior",
    "Recording",
    "Registration",
    "RegistrationStep",
    "Segment",
    "Segmentation",
    "SegmentationStep",
    "Series",
    "Study",
    "Surface",
    "Transform",
    "Volume",
    "carry",
    "correct",
    "dice",
    "edit_for",
    "fill_between",
    "iter_carry",
    "iter_fill_between",
    "iter_learn",
    "iter_outline",
    "iter_register",
    "iter_register_series",
    "iter_segment",
    "iter_segment_instances",
    "iter_segment_study",
    "learn",
    "measure",
    "outline",
    "read",
    "read_points",
    "read_prior",
    "read_recording",
    "read_transform",
    "register",
    "register_series",
    "reopen",
    "segment",
    "segment_instances",
    "surface",
    "write",
]
