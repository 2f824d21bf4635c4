"""How the service's work is scheduled: on thread pools, in small batches, and in the background."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from broaden._numeric.progress import notes
from broaden.errors import BroadenError
from broaden.service.impressions import INTERVAL
from broaden.service.service import Service
from broaden.store.database import StoreError

_BATCH_SIZE = 32
_WATCH_INTERVAL = 1.0


class FailFastPool:
    """When the store fails a task, those queued behind it fail too, rather than each wait in turn."""

    def __init__(self, threads: int, name: str) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._failure = 0.0, ""  # when, and why

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._executor, self._attempt, time.monotonic(), work, arguments)

    def _attempt(self, queued: float, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        failed, cause = self._failure
        if failed > queued:
            raise StoreError(cause)
        try:
            return work(*arguments)
        except StoreError as error:
            self._failure = time.monotonic(), str(error)
            raise

    def shutdown(self) -> None:
        self._executor.shutdown()


class MicroBatcher:
    """Answers requests that arrive together as one batch, which costs each less. None waits on a timer."""

    def __init__(self, answer_all: Callable[[list[Any]], Awaitable[list[Any]]]) -> None:
        """`answer_all` gives each question its answer, or the exception that it met."""
        self._answer_all = answer_all
        self._open: list[tuple[Any, asyncio.Future[Any]]] = []
        self._running: set[asyncio.Task[None]] = set()

    def answer(self, question: Any) -> Awaitable[Any]:
        if len(self._open) in (0, _BATCH_SIZE):
            self._open = []
            task = asyncio.create_task(self._run(self._open))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        future = asyncio.get_running_loop().create_future()
        self._open.append((question, future))
        return future

    async def _run(self, group: list[tuple[Any, asyncio.Future[Any]]]) -> None:
        size = 0
        while size < len(group):  # each turn of the loop lets in the requests that have arrived by then
            size = len(group)
            await asyncio.sleep(0)
        if group is self._open:
            self._open = []
        try:
            answers = await self._answer_all([question for question, _ in group])
        except Exception as error:
            answers = [error] * len(group)
        for (_, future), answer in zip(group, answers, strict=True):
            if not future.cancelled():
                (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)


class BackgroundTasks:
    """Warms the service up, and then repeats its periodic jobs."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.ready = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        service = self._service
        jobs = [
            (service.impressions.flush, INTERVAL),
            (service.swap, _WATCH_INTERVAL),
            (service.follow_items, _WATCH_INTERVAL),
            (service.rebuild, _WATCH_INTERVAL),
            (service.follow_trend, _WATCH_INTERVAL),
            (service.refresh_exposure, _WATCH_INTERVAL),
            (service.prune, _WATCH_INTERVAL),
            (service.store.erase_deleted, _WATCH_INTERVAL),
        ]
        tasks = [asyncio.create_task(one) for one in (self._warm(), *(self._repeat(*job) for job in jobs))]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _warm(self) -> None:
        await _attempt(self._service.warm)
        gc.freeze()  # a full collection would otherwise stall requests while it walks the imported modules
        self.ready.set()
        notes.info("Ready.")

    async def _repeat(self, job: Callable[[], object], interval: float) -> None:
        await self.ready.wait()
        fault = None
        while True:
            await asyncio.sleep(interval)
            fault = await _attempt(job, fault)


async def _attempt(job: Callable[[], object], last_fault: str | None = None) -> str | None:
    """Run a job, and return its fault, which is logged unless it is the same as the last."""
    try:
        await asyncio.to_thread(job)
    except Exception as error:
        fault = str(error) if isinstance(error, BroadenError) else repr(error)
        if fault != last_fault:
            notes.warning("%s", fault)
        return fault
    return None
