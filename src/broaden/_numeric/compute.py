"""Runs kernels on one thread pool, and is where other modules find `kernel` and `inlined`."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from math import prod
from typing import Any, TypeVar

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.kernels import inlined as inlined
from broaden._numeric.kernels import kernel as kernel
from broaden._numeric.machine import thread_count

T = TypeVar("T")
R = TypeVar("R")

_CACHE_LINE = 64  # bytes
_worker = threading.local()


def aligned_zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Return zeros that start on a cache line, which makes wide vector loads half again as fast."""
    room = np.zeros(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Return this process's thread pool; threads do not survive a fork."""
    return ThreadPoolExecutor(threads, "broaden", initializer=lambda: setattr(_worker, "inside", True))


def stream(work: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """Yield `work(task)` in order, with only a few tasks in flight. A lone task runs on this thread."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if len(first) < 2 or getattr(_worker, "inside", False):
        yield from map(work, chain(first, tasks))
        return
    threads = thread_count()
    pool = _pool(os.getpid(), threads)
    running: deque[Future[R]] = deque()
    with serial_blas:
        try:
            for task in chain(first, tasks):
                running.append(pool.submit(work, task))
                if len(running) > 4 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


def stream_to_user(work: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """Yield as `stream` does, but work only between yields, so that the user's code has its BLAS threads."""
    if len(tasks) < 2:
        yield from stream(work, tasks)
        return
    for start, stop in spans(len(tasks), 8 * thread_count()):
        with serial_blas:
            results = parallel(work, tasks[start:stop])
        yield from results


def parallel(work: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
    """Return `work(task)` for each task, run on the pool."""
    return list(stream(work, tasks))


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(total)` into (start, stop) pieces. Cuts never depend on the threads, so results repeat."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]


def run_spans(work: Callable[..., Any], total: int, size: int, *arguments: Any) -> None:
    """Run `work(start, stop, *arguments)` over `range(total)` on the pool."""
    parallel(lambda span: work(*span, *arguments), spans(total, size))
