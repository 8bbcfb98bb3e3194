"""A prior as one file: a zip of NumPy arrays and one JSON document. Nothing in it is ever executed."""

import hashlib
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels.jit import Array, as_float32
from ..model.errors import InputError
from ..model.grid import Grid
from ..model.memory import check_memory
from ..model.volume import Segment
from ..registration.features import Picture
from ..segmentation.atlas import Atlas, Tuning
from ..segmentation.classifier import Classifier
from ..segmentation.examples import MOST_EXAMPLES, Example
from ..segmentation.prior import Prior
from ..segmentation.shapes import Shapes
from ..segmentation.template import Template

FORMAT, VERSION = "napari-shapeprior prior", 1
MOST_BYTES = 2**33


def write_prior(path: Path, prior: Prior) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, **_contents(prior))


def fingerprint(prior: Prior) -> str:
    """The same for two priors with the same contents, whether or not they have been through a file."""
    digest = hashlib.sha256()
    for name, array in sorted(_contents(prior).items()):
        digest.update(f"{name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _contents(prior: Prior) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for number, example in enumerate(prior.shapes.examples):
        arrays |= {f"labels_{number}": example.labels, f"labels_affine_{number}": example.grid.affine}
        if example.picture is not None:
            arrays |= {f"image_{number}": example.picture.values, f"image_affine_{number}": example.picture.grid.affine}
        if example.view is not None:
            arrays[f"view_{number}"] = example.view
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "examples": [
            {"unit": example.grid.unit, "scores": dict(scores)} | ({"askew": True} if example.askew else {})
            for example, scores in zip(prior.shapes.examples, prior.scores, strict=True)
        ],
        "segments": {label: asdict(segment) for label, segment in prior.segments.items()},
    }
    if (atlas := prior.atlas) is not None:
        tunings = {label: {"band": t.band, "pull": t.pull, "beta": t.beta} for label, t in atlas.tunings.items()}
        document["atlas"] = {"deform": atlas.deform, "likeness": atlas.likeness, "tunings": tunings}
        for label, tuning in atlas.tunings.items():
            usual = {"confidence": tuning.agreement, "residual": tuning.residual}
            tunings[label] |= {key: value for key, value in usual.items() if value is not None}
            if (net := tuning.classifier) is not None:
                arrays |= {f"hidden_{label}": net.hidden, f"output_{label}": net.output}
    return arrays | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)}


def read_prior(path: Path) -> Prior:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        if (size := sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())) > MOST_BYTES:
            raise InputError(f"{path} unpacks to more than {MOST_BYTES:,} bytes. Learn it from fewer examples.")
        check_memory(size, f"Opening {path.name}")
        document = json.loads(arrays["document"].tobytes())
        _require(document["format"] == FORMAT, "it is another kind of file")
        if document["version"] > VERSION:
            raise InputError(f"{path} was written by a newer napari-shapeprior. Upgrade to open it.")
        entries, has_images = document["examples"], "atlas" in document
        _require(0 < len(entries) <= MOST_EXAMPLES, "it has too few or too many examples")
        shapes = Shapes.learn([_example(arrays, n, entry, has_images) for n, entry in enumerate(entries)])
        atlas = _atlas(arrays, document["atlas"], shapes) if has_images else None
    scores = tuple({int(label): float(dice) for label, dice in entry["scores"].items()} for entry in entries)
    segments = {int(label): Segment(s["name"], tuple(s["colour"])) for label, s in document["segments"].items()}
    return Prior(shapes, atlas, tuple(str(number + 1) for number in range(len(entries))), scores, segments)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _example(arrays: Any, number: int, entry: dict[str, Any], has_image: bool) -> Example:
    labels: Array = arrays[f"labels_{number}"]
    _require(labels.ndim == 3 and labels.dtype.kind in "iu" and labels.any(), "an example's labels are damaged")
    picture, unit = None, entry["unit"]
    if has_image:
        values = as_float32(arrays[f"image_{number}"])
        _require(values.ndim == 4 and values.size > 0, "an example's image is damaged")
        picture = Picture(values, Grid(values.shape[1:], arrays[f"image_affine_{number}"], unit))
    grid = Grid(labels.shape, arrays[f"labels_affine_{number}"], unit)
    if (view := arrays.get(f"view_{number}")) is not None:
        _require(view.shape == (2, 3) and np.isfinite(view).all() and (view[0] < view[1]).all(), "a view is damaged")
    return Example(labels, grid, picture, bool(entry.get("askew")), view)


def _atlas(arrays: Any, saved: dict[str, Any], shapes: Shapes) -> Atlas:
    tunings = {label: _tuning(arrays, label, saved["tunings"][str(label)]) for label in shapes.structures}
    usual, least = map(float, saved["likeness"])
    return Atlas(Template.of(shapes), bool(saved["deform"]), (usual, least), tunings)


def _tuning(arrays: Any, label: int, saved: dict[str, float]) -> Tuning:
    band, pull, beta = (float(saved[key]) for key in ("band", "pull", "beta"))
    _require(0 < band < np.inf and 0 <= pull < 1e3 and 0 <= beta < 1e3, "its tuning is damaged")
    agreement, residual = saved.get("confidence"), saved.get("residual")
    _require(agreement is None or 0 <= agreement <= 1, "its tuning is damaged")
    _require(residual is None or 0 <= residual < np.inf, "its tuning is damaged")
    if f"hidden_{label}" not in arrays:
        return Tuning(band, pull, beta, None, agreement, residual)
    hidden, output = (as_float32(arrays[f"{part}_{label}"]) for part in ("hidden", "output"))
    _require(hidden.ndim == 2 and output.shape == (len(hidden) + 1,), "a classifier is damaged")
    _require(bool(np.isfinite(hidden).all() and np.isfinite(output).all()), "a classifier is damaged")
    return Tuning(band, pull, beta, Classifier(hidden, output), agreement, residual)
