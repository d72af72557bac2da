"""Lets many waiting callers share one trip to the database."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Hands all waiting items to `handle`, on a thread of its own, one batch at a time.

    There is no timer: a lone item leaves at once, and batches grow only while the last one is under way. An item's
    batch always starts after it was submitted. `handle` returns a result or an exception for each item; if it raises,
    the batch and all that waited behind it get that error, so that callers do not queue up behind a dead database.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[list[Item]], Sequence[Result | Exception]],
        weigh: Callable[[Item], float] = lambda _: 0.001,
    ) -> None:
        """`weigh` gives the share of a batch that an item takes."""
        self._handle = handle
        self._weigh = weigh
        self._thread = ThreadPoolExecutor(1, name)
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch, weight = [], 0.0
            while self._waiting and weight < 1:
                batch.append(self._waiting.popleft())
                weight += self._weigh(batch[-1][0])
            try:
                results = await loop.run_in_executor(self._thread, self._handle, [item for item, _ in batch])
            except Exception as error:
                batch += self._waiting
                self._waiting.clear()
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._thread.shutdown()
