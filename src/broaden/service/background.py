"""Background tasks: warming up, writing impressions, following the file, items and events, and pruning."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from broaden._numeric.progress import notes
from broaden.errors import BroadenError
from broaden.service.impressions import INTERVAL
from broaden.service.service import Service

_WATCH_INTERVAL = 1.0


class BackgroundTasks:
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
