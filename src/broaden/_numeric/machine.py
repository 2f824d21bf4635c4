"""The cores and memory that this process may use, also in a container, and the refusal of too large a job."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from broaden.errors import InputError

_USABLE_SHARE = 0.75  # the rest is for the data and for other programs
_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def thread_count() -> int:
    """Return `BROADEN_THREADS`, or else the cores that this process may use."""
    asked = os.environ.get("BROADEN_THREADS")
    if not asked:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return math.ceil(min(cores, _cpu_quota()))
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"BROADEN_THREADS must be a whole number from 1, not {asked!r}")
    return int(asked)


def total_memory() -> int:
    """Return the machine's bytes of memory, or its container's where that has fewer."""
    import psutil

    limits = _cgroup_numbers("memory", "memory.max") + _cgroup_numbers("memory", "memory.limit_in_bytes")
    return int(min(psutil.virtual_memory().total, _address_space(), *(limit for (limit,) in limits)))


def _address_space() -> float:
    """Return what `ulimit -v` leaves. It counts what libraries have mapped and not used, a GB or more."""
    with suppress(ImportError, OSError):  # Linux alone enforces it
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return limit - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return math.inf


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Refuse a job that cannot fit in memory, before it starts.

    The message is "<what> needs about 9 GB of memory, and 6 GB can be used here; <alternative>".
    """
    usable = _USABLE_SHARE * total_memory()
    if n_bytes > usable:
        raise InputError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {usable / 1e9:,.1f} GB can be used here; {alternative}"
        )


@cache
def _cpu_quota() -> float:
    """Return the cores' worth of time that Linux control groups allow; infinity if they set no quota."""
    limits = _cgroup_numbers("cpu", "cpu.max") + _cgroup_numbers(
        "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    )
    return min((quota / period for quota, period in limits if quota > 0), default=math.inf)


def _cgroup_numbers(controller: str, *files: str) -> list[list[int]]:
    """Return the numbers in these files, for each group that has them."""
    found = []
    for folder in _cgroups(controller):
        with suppress(OSError, ValueError):  # no such file, or "max"
            found.append([int(word) for file in files for word in (folder / file).read_text().split()])
    return found


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those above it, in cgroups version 1 or 2."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                for level in (group, *group.parents):
                    yield _MOUNT / (controller if controllers else "") / level
