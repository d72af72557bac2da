"""The end of one tenant's log, shared by all who read it in this process."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from decision_ledger.delivery.selection import Item
from decision_ledger.store.store import Store
from decision_ledger.store.tables import Row, Session
from decision_ledger.store.tree import entries_between

STRETCH = 1000
_STRETCH_BYTES = 2**20
_STRETCHES_KEPT = 8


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
        self._moved = asyncio.Event()
        self._stretches: dict[int, asyncio.Task[list[Item]]] = {}

    def advance(self, head: Row) -> None:
        if head["sequence"] > self.head:
            self.head, self.configured = head["sequence"], head["configured"]
            self._wake()
        else:
            self._stretches = {after: load for after, load in self._stretches.items() if not load.done()}

    def end(self) -> None:
        self.ended = True
        self._wake()

    def _wake(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    async def wait_beyond(self, position: int, seconds: float | None) -> None:
        if position >= self.head and not self.ended:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._moved.wait()

    async def stretch(self, after: int, most: int) -> list[Item]:
        """At least one entry. Readers at the same position share one query, whatever `most` the first asked for."""
        load = self._stretches.get(after)
        if load is None or (load.done() and (load.cancelled() or load.exception())):
            load = self._stretches[after] = asyncio.create_task(self._load(after, most))
            load.add_done_callback(lambda done: done.cancelled() or done.exception())  # its readers may have left
            if len(self._stretches) > _STRETCHES_KEPT:
                del self._stretches[next(iter(self._stretches))]
        return load.result() if load.done() else await asyncio.shield(load)

    async def _load(self, after: int, most: int) -> list[Item]:
        upto = min(self.head, after + most)
        # Those far behind take turns, which leaves the other database threads to live readers and to requests.
        turn: AbstractAsyncContextManager[object] = self._catching_up if upto < self.head else nullcontext()
        async with turn:
            return await self._store.read(lambda session: _items(session, self.tenant, after, upto))


def _items(session: Session, tenant: str, after: int, upto: int) -> list[Item]:
    weigh = "SELECT sum(length(state)) AS size FROM events WHERE tenant = ? AND sequence > ? AND sequence <= ?"
    while upto - after > 1 and (session.all(weigh, tenant, after, upto)[0]["size"] or 0) > _STRETCH_BYTES:
        upto = (after + upto) // 2
    rows = entries_between(session, tenant, after, upto, "sequence, topic, state")
    return [Item(row["sequence"], row["topic"], row["state"]) for row in rows]
