"""Refuses a job that cannot fit in memory, before it starts."""

import math
from contextlib import suppress
from pathlib import Path

from broaden._numeric.cgroups import memory_limit
from broaden.errors import InputError

_USABLE_SHARE = 0.75  # the rest is for the data and for other programs


def total_memory() -> int:
    """Return the machine's bytes of memory, or its container's where that has fewer."""
    import psutil

    return int(min(psutil.virtual_memory().total, memory_limit(), _address_space()))


def _address_space() -> float:
    """Return what `ulimit -v` leaves. It counts what libraries have mapped and not used, a GB or more."""
    with suppress(ImportError, OSError):  # Linux alone enforces it
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return limit - int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return math.inf


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Raise "<what> needs about 9 GB of memory, and 6 GB can be used here; <alternative>"."""
    usable = _USABLE_SHARE * total_memory()
    if n_bytes > usable:
        raise InputError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {usable / 1e9:,.1f} GB can be used here; {alternative}"
        )
