"""What a batch does to each case. A task is sent whole to every worker."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..annotation.measures import measure
from ..io.files import IMAGE_WRITERS, ending_of, read
from ..io.priors import fingerprint
from ..model.errors import InputError
from ..model.volume import Volume
from ..registration.api import RegisterOptions, register
from ..registration.result import Registration
from ..segmentation.api import SegmentOptions, segment
from ..segmentation.outline import Factors
from ..segmentation.prior import Prior
from .overlays import labels_overlay, pair_overlay
from .records import digest_of, stamp
from .store import Outcome, Study


class Task(Protocol):
    def recipe(self, name: str) -> str:
        """A digest of everything but the case's image that its result depends on."""

    def run(self, study: Study, name: str) -> Outcome: ...


@dataclass(frozen=True, eq=False)
class SegmentTask:
    """`options` hold for every case. `masks` give, for the option "box" or "start", each case's file."""

    prior: Prior = field(repr=False)
    options: SegmentOptions = field(default_factory=SegmentOptions)
    masks: dict[str, dict[str, Path]] = field(default_factory=dict, repr=False)
    ending: str | None = None

    @cached_property
    def _shared(self) -> str:
        factors: dict[str, Any] = {**asdict(Factors()), **self.options}
        return digest_of(fingerprint(self.prior), {key: float(value) for key, value in factors.items()}, self.ending)

    def recipe(self, name: str) -> str:
        return digest_of(self._shared, {key: stamp(files[name]) for key, files in self.masks.items() if name in files})

    def run(self, study: Study, name: str) -> Outcome:
        options: dict[str, Any] = dict(self.options)
        for key, files in self.masks.items():
            if name not in files:
                raise InputError(f"There is no {key} for this case. Give its mask the same name as its image.")
            options[key] = read(files[name])
        found = segment(image := study.image(name), self.prior, **options)
        file = study.labels_name(name, self.ending)
        if file.endswith(".png") and self.ending is None and max(self.prior.ids) > 65535:
            file = study.labels_name(name, ".tif")
        labels = found.labels
        return Outcome({file: labels}, labels_overlay(image, labels), measure(labels), found.confidence, found.problem)


def summary(aligned: Registration) -> dict[str, Any]:
    row = {key: getattr(aligned, key) for key in ("cc_before", "cc_after", "agreement", "folded")}
    return row | dict(zip(("least_jacobian", "most_jacobian"), aligned.jacobian_range, strict=True))


@dataclass(frozen=True, eq=False)
class RegisterTask:
    """`inputs` are the files that `fixed` and `options` came from. Transforms go to the folder `transforms`, if any."""

    fixed: Volume
    options: RegisterOptions = field(repr=False)
    inputs: list[Path]
    ending: str | None = None
    transforms: str | None = None
    transform_ending: str = ".nrrd"

    def recipe(self, name: str) -> str:
        plain = {key: value for key, value in self.options.items() if np.isscalar(value)}
        return digest_of(
            [*map(stamp, self.inputs)], list(self.options), plain, self.ending, self.transforms, self.transform_ending
        )

    def run(self, study: Study, name: str) -> Outcome:
        aligned = register(self.fixed, study.image(name), **self.options)
        # The fixed image's format is known to hold its grid.
        ending = ending_of(self.inputs[0], IMAGE_WRITERS) or ".nrrd"
        if ending == ".seg.nrrd" or (ending == ".png" and aligned.warped.data.dtype not in (np.uint8, np.uint16)):
            ending = ".nrrd"
        items: dict[str, Any] = {f"{name}_registered{self.ending or ending}": aligned.warped}
        if self.transforms is not None:
            items[Path(self.transforms, f"{name}_transform{self.transform_ending}").as_posix()] = aligned.transform
        confidence = 0 if aligned.failed else aligned.agreement
        return Outcome(items, pair_overlay(self.fixed, aligned.warped), [summary(aligned)], confidence, aligned.problem)
