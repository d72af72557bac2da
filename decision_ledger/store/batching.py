"""Lets many waiting callers share one trip to the database."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from decision_ledger.store.lanes import Lane

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Hands all waiting items to `handle`, in a lane of its own, one batch at a time.

    There is no timer: a lone item leaves at once, and batches grow only while the last one is under way. An item's
    batch always starts after it was submitted. `handle` returns a result or an exception for each item; if it raises,
    the batch and all that waited behind it get that error, so that callers do not queue up behind a dead database.
    """

    def __init__(
        self,
        lane: Lane,
        handle: Callable[[list[Item]], Sequence[Result | Exception]],
        weigh: Callable[[Item], float] = lambda _: 0.001,
        then: Callable[[Sequence[Result | Exception]], None] = lambda _: None,
    ) -> None:
        """`weigh` gives the share of a batch that an item takes. `then` hears of results before their callers do."""
        self._handle = handle
        self._weigh, self._then = weigh, then
        self._lane = lane
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.Future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            items, futures = self._next_batch()
            try:
                results = await self._lane.run(partial(self._handle, items))
            except Exception as error:
                futures += (future for _, future in self._waiting)
                self._waiting.clear()
                results = [error] * len(futures)
            self._then(results)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _next_batch(self) -> tuple[list[Item], list[asyncio.Future[Result]]]:
        items, futures, weight = [], [], 0.0
        while self._waiting and weight < 1:
            item, future = self._waiting.popleft()
            items.append(item)
            futures.append(future)
            weight += self._weigh(item)
        return items, futures

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._lane.close()
