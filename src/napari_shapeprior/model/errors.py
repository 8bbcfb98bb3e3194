"""The errors that users see."""

import traceback


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


class BlankError(InputError):
    """There is nothing to see in an image, or in the part of it that was asked for."""


def plain_message(error: BaseException) -> str:
    """Any error in words for a user. One that is our fault also prints its traceback."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this run. Crop the image, or use a coarser level."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be used ({error.strerror}). Check the name, the permissions and the disk."
    traceback.print_exception(error)
    return f"The run failed ({type(error).__name__}: {error}). The console has the details for a bug report."
