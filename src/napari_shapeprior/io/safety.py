"""Writes that never leave half a file, and read errors in plain words."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..model.errors import InputError


def _reason(error: Exception) -> str:
    """ITK puts source locations first and the cause last."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error).strip() or type(error).__name__).splitlines()[-1].rsplit("ERROR: ", 1)[-1].strip(" .")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises into one `InputError`."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({_reason(error)}). Check that it is whole and has the right ending."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to. On success it replaces `path`, after any files that the format keeps beside it."""
    try:
        with tempfile.TemporaryDirectory(prefix=".shapeprior-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
                file.replace(path.with_name(file.name))
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be written ({_reason(error)}). Choose a folder that exists, is writable and has room."
        ) from error
