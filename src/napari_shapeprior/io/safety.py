"""Writes that never leave half a file, and read errors in plain words."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..model.errors import InputError

_ZARR_MARKS = "zarr.json", ".zgroup", ".zattrs"


def _reason(error: Exception) -> str:
    """ITK puts source locations first and the cause last."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error).strip() or type(error).__name__).splitlines()[-1].rsplit("ERROR: ", 1)[-1].strip(" .")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises into one `InputError`."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the name and the folder.")
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({_reason(error)}). Check that it is whole and has the right ending."
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The same for what a writer raises."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be written ({_reason(error)}). Choose a folder that exists, is writable and has room."
        ) from error


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, with the same name, which `publish` can put in its place."""
    with writing(path), tempfile.TemporaryDirectory(prefix=".shapeprior-", dir=path.parent) as folder:
        yield Path(folder, path.name)


def _secure(file: Path) -> None:
    with file.open("r+b", buffering=0) as opened:
        # Some of ITK's writers stop without a word when the disk is full. One more byte would not fit then either.
        size = opened.seek(0, os.SEEK_END)
        opened.write(b"\0")
        opened.truncate(size)
        os.fsync(opened.fileno())  # or a power cut could keep the new name and lose the content


def publish(draft: Path, path: Path) -> None:
    """Move a draft to `path`, after any files that its format keeps beside it."""
    if path.is_dir() and not (draft.is_dir() and any((path / mark).exists() for mark in _ZARR_MARKS)):
        raise InputError(f"{path} is a folder, and only OME-Zarr stores are replaced. Choose another name.")
    files = sorted(draft.parent.iterdir(), key=lambda file: file == draft)
    for file in files:
        if file != draft and not path.exists() and (other := path.with_name(file.name)).exists():
            raise InputError(f"{path.name} keeps its data in {other}, which is another file's. Choose another name.")
        if file.is_file():
            _secure(file)
    if not path.is_dir():
        for file in files:
            file.replace(path.with_name(file.name))
        return
    # No system swaps two folders portably, so the old one stays in sight until the new one is in place.
    old = path.replace(path.with_name(f"{path.name}.replaced-{os.getpid()}"))
    try:
        draft.replace(path)
    finally:
        old.replace(draft if path.exists() else path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to. On success it replaces `path`."""
    with drafting(path) as draft:
        yield draft
        publish(draft, path)


def check_output(path: Path, inputs: list[Path], overwrite: bool, remedy: str = "pass --overwrite") -> None:
    """Refuse, before any work is done, to replace an input, or any other file unless asked."""
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written, because its folder does not exist. Create it first.")
    if path.exists() and any(path.samefile(source) for source in inputs if source.exists()):
        raise InputError(f"{path} is an input, and inputs are never replaced. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or {remedy}.")
