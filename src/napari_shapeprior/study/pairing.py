"""Finding the cases in files and folders, and the labels that belong to each."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..io.files import case_name, is_dicom, is_zarr, read, read_recording
from ..io.safety import reading
from ..model.errors import InputError
from ..model.volume import Volume

Cases = dict[str, tuple[Path, ...]]  # by name; several files are the channels of one image

_DATA_SET_FOLDERS = "imagesTr", "imagesTs"
_CHANNEL = re.compile(r"(.+)_\d{4}")  # as nnU-Net numbers them
_LABELS = re.compile(r"[-_.](labels?|seg|segmentation|masks?|gt)$", re.IGNORECASE)


def _is_case(folder: Path) -> bool:
    """A folder of DICOM files is one image, unless other images lie in it too."""
    if is_zarr(folder):
        return True
    return is_dicom(folder) and all(case_name(path) is None or is_dicom(path) for path in folder.iterdir())


def _dataset(folder: Path) -> dict[str, object]:
    """The description of a Decathlon data set, if `folder` holds its images."""
    if not (folder.name in _DATA_SET_FOLDERS and (file := folder.resolve().with_name("dataset.json")).is_file()):
        return {}
    with reading(file, "a data set's description"):
        return dict(json.loads(file.read_bytes()))


def find_cases(paths: Iterable[Path], ignored: Iterable[Path] = ()) -> Cases:
    """The images that `paths` name, and those in the folders among them but for the `ignored`."""
    cases: Cases = {}
    skipped = {path.resolve() for path in ignored}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the name and the folder.")
        found: Cases = {case_name(path.absolute()) or path.name: (path,)}
        if path.is_dir() and not _is_case(path):
            found = _cases_in(path, skipped)
        for name, files in found.items():
            if not cases.setdefault(name, files)[0].samefile(files[0]):
                raise InputError(f"{cases[name][0]} and {files[0]} have the same name. Rename one, or run them apart.")
    return cases


def _cases_in(folder: Path, skipped: set[Path]) -> Cases:
    cases: Cases = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or not (name := case_name(path)) or path.resolve() in skipped:
            continue
        if cases.setdefault(name, (path,)) != (path,):
            raise InputError(f"{cases[name][0].name} and {path.name} in {folder} are the same case. Move one away.")
    if not cases:
        raise InputError(f"{folder} holds no images. Choose another folder.")
    if folder.resolve().name not in _DATA_SET_FOLDERS:
        return cases
    return {name if files[1:] else case_name(files[0]) or name: files for name, files in _with_channels(cases).items()}


def _with_channels(cases: Cases, names: set[str] | None = None) -> Cases:
    """Join name_0000, name_0001, … into one case, for every name or for these."""
    joined: Cases = {}
    for name, files in cases.items():
        stem = match[1] if (match := _CHANNEL.fullmatch(name)) else name
        if f"{stem}_0000" not in cases or stem in cases or (names is not None and (stem not in names or name in names)):
            stem = name
        joined[stem] = joined.get(stem, ()) + files
    return joined


def read_case(files: tuple[Path, ...], frame: int | None = None) -> Volume:
    """One image from its files. In the Decathlon's layout, a fourth axis holds channels, not time."""
    if frame is None and _dataset(files[0].absolute().parent).get("tensorImageSize") == "4D":
        parts = read_recording(files[0]).frames
    else:
        parts = [read(file, frame=frame) for file in files]
    if len(parts) == 1:
        return parts[0]
    if not all(part.grid.matches(parts[0].grid) for part in parts):
        raise InputError(f"The channels of {files[0]} lie on different grids. Resample them onto one.")
    return Volume(np.concatenate([part.loaded().reshape(*part.grid.shape, -1) for part in parts], -1), parts[0].grid)


@dataclass(frozen=True)
class Pairs:
    """By the name of their labels, those and their partner; and the files of either kind that are left over."""

    paired: dict[str, tuple[Path, tuple[Path, ...]]]
    lonely_labels: list[Path]
    lonely_partners: list[Path]


def pair_by_name(labels: Cases, partners: Cases) -> Pairs:
    """Names pair if they are the same, or the same but for an ending such as _labels or _0000."""
    stems = {name: _LABELS.sub("", name) for name in labels}
    own = {files[0].resolve() for files in labels.values()}
    # In one folder with both, a file is not its own partner.
    if own == {files[0].resolve() for files in partners.values()} and any(s != n for n, s in stems.items()):
        partners = {name: files for name, files in partners.items() if stems[name] == name}
        labels = {name: files for name, files in labels.items() if stems[name] != name}
    partners = _with_channels(partners, {*stems, *stems.values()})
    by_stem = {_LABELS.sub("", name): name for name in partners}
    by_stem = {re.sub("_0000$", "", stem): name for stem, name in by_stem.items()} | by_stem | {n: n for n in partners}
    paired, lonely, unused = {}, [], dict(partners)
    for name, (file, *_) in labels.items():
        keys = name, stems[name], re.sub("_0000$", "", stems[name])
        if (partner := next((by_stem[key] for key in keys if key in by_stem), None)) is None:
            lonely.append(file)
        else:
            paired[name] = file, partners[partner]
            unused.pop(partner, None)
    return Pairs(paired, lonely, [files[0] for files in unused.values()])


def listed(paths: Iterable[Path]) -> str:
    return ", ".join(path.name for path in paths)


def read_examples(
    labels: Path, images: Path | None, frame: int | None = None
) -> tuple[list[str], list[Volume], list[Volume] | None, list[Path]]:
    """The names, labels and images of the examples in two folders, and the images that have no labels.

    `labels` may also be the root of a Decathlon or nnU-Net data set.
    """
    if (labels / "labelsTr").is_dir():
        labels, images = labels / "labelsTr", images or labels / "imagesTr"
    drawn = find_cases([labels])
    if images is None:
        return list(drawn), [read(files[0]) for files in drawn.values()], None, []
    scans = find_cases([images])
    pairs = pair_by_name(
        drawn, dict.fromkeys(drawn, *scans.values()) if len(drawn) == 1 and not images.is_dir() else scans
    )
    if pairs.lonely_labels:
        raise InputError(
            f"{images} has no image for {listed(pairs.lonely_labels)}. Give each the same name as its labels."
        )
    files = pairs.paired.values()
    return (
        list(pairs.paired),
        [read(f) for f, _ in files],
        [read_case(f, frame) for _, f in files],
        pairs.lonely_partners,
    )
