"""Refusing a job that will not fit, before the system has to kill it."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError

_ALWAYS_FITS = 2**27  # bytes


def available_memory() -> int:
    """The bytes that this process can still take, within any container's or job's limit."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
        with suppress(OSError, IndexError):
            group = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
            for folder in group, *group.parents:
                with suppress(OSError, ValueError):  # no limit reads "max"
                    room.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()) - used.rss)
    return max(min(room), 0)


def check_memory(needed: float, job: str) -> None:
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{job} needs about {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free. "
            "Crop the image, use a coarser level, or close other programs."
        )
