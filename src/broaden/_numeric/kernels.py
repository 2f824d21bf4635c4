"""Compiles kernels with Numba, and keeps them on disk in a way that cannot fail a run."""

import atexit
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, update_wrapper
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryFile, mkdtemp
from threading import Lock
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted, overload
from platformdirs import user_cache_path

R = TypeVar("R")

# Sums may be reordered and fused so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_CONFIG: Any = numba.config
_CONFIGURING = Lock()


def kernel(function: Callable[..., R]) -> Callable[..., R]:
    """Compile on first call, cache on disk and release the GIL. Kernels are serial and check no bounds."""
    return _Kernel(function)


def inlined(function: Callable[..., R]) -> Callable[..., R]:
    """Compile a function into each of its callers, so that it may take other kernels as arguments."""
    _digest(function.__module__)  # while the file is still the one that was imported
    return numba.njit(inline="always", **_OPTIONS)(function)


class _Kernel:
    """A compiled function. If the disk cache is damaged or full, the process goes on without it."""

    uses_disk = True

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        # Numba watches only the kernel's own file, so the name carries a checksum of its callees' too.
        function.__qualname__ += f"_{_digest(function.__module__):x}"
        self._function = function
        # For other kernels to call. An overload compiles once for any literals, with no wrapper for Python.
        overload(self, jit_options=_OPTIONS, strict=False)(lambda *arguments: function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.compiled(*arguments, **keywords)
        except (OSError, EOFError, UnpicklingError):  # only the cache raises these, before the kernel starts
            _Kernel.uses_disk = False
            with suppress(OSError):
                shutil.rmtree(_folder())  # the next run fills it again
            self.compiled = self.uncached
            return self.compiled(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__name__

    @cached_property
    def compiled(self) -> Any:
        with _CONFIGURING, suppress(OSError, RuntimeError):  # no folder can be written
            usual = _CONFIG.CACHE_DIR
            try:
                _CONFIG.CACHE_DIR = str(_folder())
                return numba.njit(cache=self.uses_disk, **_OPTIONS)(self._function)
            finally:
                _CONFIG.CACHE_DIR = usual
        return self.uncached

    @cached_property
    def uncached(self) -> Any:
        return numba.njit(**_OPTIONS)(self._function)


@cache
def _digest(name: str) -> int:
    """Return a checksum of a module's source, and of the modules whose kernels it imports."""
    module: Any = import_module(name)
    imported = {one.__module__ for one in vars(module).values() if isinstance(one, _Kernel) or is_jitted(one)}
    source = module.__loader__.get_data(module.__file__)  # the loader can also read from a zip
    return zlib.crc32(source + repr([_digest(other) for other in sorted(imported - {name})]).encode())


@cache
def _folder() -> Path:
    """Return the cache's folder. Numba reads none that it cannot write, so such a one is copied."""
    usual = Path(_CONFIG.CACHE_DIR or Path(__file__).with_name("__pycache__"), "broaden-kernels")
    for folder in _candidates(usual):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            if folder != usual and usual.is_dir():
                _copy_missing(usual, folder)
            return folder
    raise OSError("no folder can be written")


def _candidates(usual: Path) -> Iterator[Path]:
    yield usual
    yield user_cache_path("broaden") / "kernels"
    temporary = mkdtemp(prefix="broaden-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    yield Path(temporary)


def _copy_missing(source: Path, target: Path) -> None:
    for file in source.glob("*/*.nb[ci]"):
        if not (copy := target / file.relative_to(source)).exists():
            copy.parent.mkdir(exist_ok=True)
            partial = shutil.copyfile(file, f"{copy}.{os.getpid()}")  # other processes may be reading
            Path(partial).replace(copy)
