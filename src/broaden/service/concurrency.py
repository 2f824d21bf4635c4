"""How the service's work is scheduled: on thread pools, in small batches, and in the background."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from broaden._numeric.progress import notes
from broaden.errors import BroadenError
from broaden.service.impressions import INTERVAL
from broaden.service.service import Service
from broaden.store.database import StoreError

_BATCH_SIZE = 32


class FailFastPool(ThreadPoolExecutor):
    """When the store fails a task, those queued behind it fail too, rather than each wait in turn."""

    _failure = 0.0, ""  # when, and why

    async def run(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.wrap_future(self.submit(self._attempt, time.monotonic(), work, arguments))

    def _attempt(self, queued: float, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        failed, cause = self._failure
        if failed > queued:
            raise StoreError(cause)
        try:
            return work(*arguments)
        except StoreError as error:
            self._failure = time.monotonic(), str(error)
            raise


class MicroBatcher:
    """Answers requests that arrive together as one batch, which costs each less. None waits on a timer."""

    def __init__(self, answer_all: Callable[[list[Any]], Awaitable[list[Any]]]) -> None:
        """`answer_all` gives each question its answer, or the exception that it met."""
        self._answer_all = answer_all
        self._open: list[Any] = []

    async def answer(self, question: Any) -> Any:
        if len(self._open) in (0, _BATCH_SIZE):
            self._open = []
            self._answers = asyncio.create_task(self._run(self._open))
        place = len(self._open)
        self._open.append(question)
        if isinstance(answer := (await self._answers)[place], Exception):
            raise answer
        return answer

    async def _run(self, questions: list[Any]) -> list[Any]:
        size = 0
        while size < len(questions):  # each turn of the loop lets in the requests that have arrived by then
            size = len(questions)
            await asyncio.sleep(0)
        if questions is self._open:
            self._open = []
        return await self._answer_all(questions)


async def run_background_jobs(service: Service, ready: asyncio.Event) -> None:
    """Warm the service up, set `ready`, and then repeat the periodic jobs until cancelled."""
    await _attempt(service.warm)
    gc.freeze()  # a full collection would otherwise stall requests while it walks the imported modules
    ready.set()
    notes.info("Ready.")
    await asyncio.gather(
        _repeat(service.impressions.flush, INTERVAL),
        _repeat(service.swap),
        _repeat(service.follow_items),
        _repeat(service.rebuild),
        _repeat(service.follow_trend),
        _repeat(service.refresh_exposure),
        _repeat(service.prune),
        _repeat(service.store.erase_deleted),
    )


async def _repeat(job: Callable[[], object], seconds: float = 1.0) -> None:
    fault = None
    while True:
        await asyncio.sleep(seconds)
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
