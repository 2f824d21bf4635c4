"""Numba's disk cache, keyed on the source of a kernel's callees too, and unable to fail a run."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted


class _TolerantCache(NullCache):
    """Treats a damaged entry as missing, and a full disk as a reason not to save."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _files(self) -> Any:
        """Numba's own cache, made at a kernel's first call since that writes a file to test the folder."""
        with suppress(RuntimeError, ValueError, OSError):
            return FunctionCache(self._function)
        return None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own first imports all that it could compile with, SciPy too: 0.2 s and 50 MB. Compiled code
        # needs only the runtime.
        rtsys.initialize(target_context)
        try:
            return self._files and self._files._load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            if self._files:
                self._files.save_overload(sig, data)
        except Exception:
            self.flush()  # the index is written first, and may now point to older code

    def flush(self) -> None:
        with suppress(OSError):
            if self._files:
                self._files.flush()


def enable_cache(compiled: Any) -> None:
    """Cache a kernel on disk. Where no folder is writable it compiles on each run."""
    # `enable_caching` sets the same attribute; Numba has no public way to choose the class.
    compiled._cache = _TolerantCache(compiled.py_func)


def code_digest(function: Callable[..., Any]) -> str:
    """A checksum of the function's module as imported, of its callees', and of theirs in turn."""
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    marks = {
        (_source_digest(f.__module__), f.__qualname__) for f in callees if f.__module__ != function.__module__
    }
    return f"{zlib.crc32(repr([_source_digest(function.__module__), *sorted(marks)]).encode()):x}"


@cache
def _source_digest(module: str) -> int:
    spec: Any = find_spec(module)
    return zlib.crc32(spec.loader.get_data(spec.origin))  # the loader can also read from a zip
