"""Holds BLAS to one thread. Its own threads wait for each other, for 20 ms a call on a busy machine."""

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit(ContextDecorator):
    """Limits BLAS while any thread is inside, and then restores the user's own setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = [(library, library.get_num_threads()) for library in _libraries()]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holders -= 1
            for library, threads in () if self._holders else self._before:
                library.set_num_threads(threads)


serial_blas = _BlasLimit()
