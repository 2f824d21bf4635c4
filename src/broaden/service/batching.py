"""Answers requests that arrive together as one batch, which costs each less. None waits on a timer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

_MOST = 32


class MicroBatcher:
    def __init__(self, answer_all: Callable[[list[Any]], Awaitable[list[Any]]]) -> None:
        """`answer_all` gives each question its answer, or the exception that it met."""
        self._answer_all = answer_all
        self._open: list[tuple[Any, asyncio.Future[Any]]] = []
        self._running: set[asyncio.Task[None]] = set()

    def answer(self, question: Any) -> Awaitable[Any]:
        if len(self._open) in (0, _MOST):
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
