"""Finding the image that belongs to each label file."""

import re
from pathlib import Path

from ..io.files import case_name
from ..model.errors import InputError


def _cases(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Choose the one that holds the files.")
    cases: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if (name := case_name(path)) and not name.startswith(".") and cases.setdefault(name, path) != path:
            raise InputError(f"{cases[name].name} and {path.name} in {folder} are the same case. Move one away.")
    if not cases:
        raise InputError(f"{folder} holds no images. Choose another folder.")
    return cases


def pair_by_name(labels: Path, images: Path | None) -> dict[str, tuple[Path, Path | None]]:
    """Each case's label file and image. An image's name may end in nnU-Net's _0000; images without labels are left."""
    drawn = _cases(labels)
    if images is None:
        return {name: (path, None) for name, path in drawn.items()}
    scans = _cases(images)
    scans = {re.sub("_0000$", "", name): path for name, path in scans.items()} | scans
    if lonely := [path.name for name, path in drawn.items() if name not in scans]:
        raise InputError(f"{images} has no image for {', '.join(lonely[:10])}. Give each the same name as its labels.")
    return {name: (path, scans[name]) for name, path in drawn.items()}
