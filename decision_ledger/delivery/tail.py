"""The end of one tenant's log, shared by all who read it in this process."""

import asyncio
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext

from decision_ledger.delivery.selection import Item
from decision_ledger.store.store import Store
from decision_ledger.store.tables import Row, Session
from decision_ledger.store.tree import entries_between

STRETCH = 1000
_STRETCH_BYTES = 2**20
_STRETCHES_KEPT = 8
_WOKEN_AT_ONCE = 25
_USUAL_ENTRY_BYTES = 4096
_WITHIN = "FROM events WHERE tenant = ? AND sequence > ? AND sequence <= ?"
_IF_USUAL = f"""
    SELECT sequence, topic, CASE WHEN length(state) <= {_USUAL_ENTRY_BYTES} THEN state END AS state
    {_WITHIN} ORDER BY sequence
"""


class Tail:
    """Nothing is queued for a reader. Each pulls a stretch when it is ready, so a slow one costs only that stretch."""

    def __init__(self, store: Store, tenant: str, catching_up: asyncio.Lock) -> None:
        self.tenant = tenant
        self.head = 0
        self.configured = 0
        """The last entry up to `head` that changed the tenant's configuration."""
        self.readers = 0
        self.ended = False
        self._store, self._catching_up = store, catching_up
        self.waking: asyncio.Task[None] | None = None
        self._waiting: dict[asyncio.Future[None], None] = {}
        self._due: deque[asyncio.Future[None]] = deque()
        self._stretches: dict[int, asyncio.Task[list[Item]]] = {}

    async def advance(self, head: Row) -> None:
        if head["sequence"] <= self.head:
            self._stretches = {after: load for after, load in self._stretches.items() if not load.done()}
            return
        if self._waiting:  # they all want the same next, and so are woken only once
            await asyncio.wait([self._loading(self.head, min(head["sequence"], self.head + STRETCH), is_live=True)])
        if head["sequence"] > self.head:
            self.head, self.configured = head["sequence"], head["configured"]
            self.wake()

    def end(self) -> None:
        self.ended = True
        self.wake()

    def wake(self) -> None:
        if self._waiting and (self.waking is None or self.waking.done()):
            self.waking = asyncio.create_task(self._wake_in_turn())
        self._due += self._waiting

    async def _wake_in_turn(self) -> None:
        """A few in each turn of the event loop. A write takes several turns, and would wait for all in every one."""
        while self._due:
            for _ in range(min(len(self._due), _WOKEN_AT_ONCE)):
                if not (waiting := self._due.popleft()).done():
                    waiting.set_result(None)
            await asyncio.sleep(0)

    async def moved(self, seconds: float | None) -> None:
        self._waiting[waiting := asyncio.get_running_loop().create_future()] = None
        try:
            await (waiting if seconds is None else asyncio.wait([waiting], timeout=seconds))
        finally:
            del self._waiting[waiting]

    async def stretch(self, after: int, most: int) -> list[Item]:
        """At least one entry, and none past the head. Readers at the same position share one query."""
        load = self._loading(after, min(self.head, after + most), is_live=self.head <= after + most)
        items = load.result() if load.done() else await asyncio.shield(load)
        return items if items[-1].sequence <= self.head else items[: self.head - after]

    def _loading(self, after: int, upto: int, *, is_live: bool) -> asyncio.Task[list[Item]]:
        load = self._stretches.get(after)
        if load is None or (load.done() and (load.cancelled() or load.exception())):
            load = self._stretches[after] = asyncio.create_task(self._load(after, upto, is_live))
            load.add_done_callback(lambda done: done.cancelled() or done.exception())  # its readers may have left
            if len(self._stretches) > _STRETCHES_KEPT:
                del self._stretches[next(iter(self._stretches))]
        return load

    async def _load(self, after: int, upto: int, is_live: bool) -> list[Item]:
        # Those far behind take turns, which leaves the other database threads to live readers and to requests.
        turn: AbstractAsyncContextManager[object] = nullcontext() if is_live else self._catching_up
        async with turn:
            rows = await self._store.fetch(_IF_USUAL, self.tenant, after, upto)
            if len(rows) != upto - after or not all(type(row["state"]) is bytes for row in rows):
                rows = await self._store.read(lambda session: _as_many_as_fit(session, self.tenant, after, upto))
        return [Item(row["sequence"], row["topic"], row["state"]) for row in rows]


def _as_many_as_fit(session: Session, tenant: str, after: int, upto: int) -> list[Row]:
    weigh = f"SELECT coalesce(sum(length(state)), 0) AS size {_WITHIN}"
    while upto - after > 1 and session.all(weigh, tenant, after, upto)[0]["size"] > _STRETCH_BYTES:
        upto = (after + upto) // 2
    return entries_between(session, tenant, after, upto, "sequence, topic, state")
