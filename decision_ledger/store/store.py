"""The store as the event loop sees it. Nothing here blocks the loop."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import orjson

from decision_ledger.store import asks
from decision_ledger.store.application import LedgerApplication
from decision_ledger.store.batching import Batcher
from decision_ledger.store.commits import Commit, Receipt
from decision_ledger.store.database import Database, StoreUnavailable
from decision_ledger.store.private import TEXTS
from decision_ledger.store.tables import Row, Session

T = TypeVar("T")

_READERS = 4
_GROUP_COMMITS = 500
_GROUP_BYTES = 16 * 2**20


def _weigh(commit: Commit) -> float:
    size = 0
    for row in commit.changes.rows.get(TEXTS, {}).values():
        size += len(row["sealed"])
    if commit.events and (document := vars(commit.events[0]).get("document")):  # only a first event has one
        size += len(orjson.dumps(document))
    return 1 / _GROUP_COMMITS + size / _GROUP_BYTES


class Store:
    """Any call can raise `StoreUnavailable`."""

    def __init__(self, database: Database, application: LedgerApplication) -> None:
        self.database = database
        self.application = application
        self._readers = ThreadPoolExecutor(_READERS, "reader")
        self._writer = Batcher(database.lane("writer"), application.commit, _weigh, self._announce)
        self._configured = self._lookups("configured", "SELECT id, configured AS found FROM heads WHERE id = ANY(?)")
        self._keyed_runs = self._lookups(
            "idempotency",
            "SELECT idempotency_hash AS id, originator_id AS found FROM events WHERE idempotency_hash = ANY(?)",
        )
        self._reservations: Batcher[asks.Reservation, bool] = Batcher(
            database.lane("cap"), lambda wanted: database.write(lambda session: asks.reserve(session, wanted))
        )
        self.on_commit: list[Callable[[list[Receipt]], None]] = []
        self._failure: tuple[float, StoreUnavailable] | None = None

    async def commit(self, commit: Commit) -> Receipt:
        """Joins the next group commit, and returns once that is durable. Raises `Conflict` if the command lost."""
        return await self._writer.submit(commit)

    async def reserve(self, reservation: asks.Reservation) -> bool:
        """Durably takes one ask from the daily cap, if there is one left."""
        return await self._reservations.submit(reservation)

    async def configured(self, tenant: str) -> int | None:
        """The sequence of the tenant's last change of configuration, read after this call began."""
        sequence: int | None = await self._configured.submit(tenant)
        return sequence

    async def run_with(self, idempotency_hash: str) -> str | None:
        run_id: str | None = await self._keyed_runs.submit(idempotency_hash)
        return run_id

    async def read(self, query: Callable[[Session], T]) -> T:
        return await self._in_thread(lambda: self.database.read(query))

    async def fetch(self, sql: str, *parameters: Any) -> list[Row]:
        return await self._in_thread(lambda: self.database.fetch(sql, *parameters))

    async def load(self, loader: Callable[[LedgerApplication], T]) -> T:
        return await self._in_thread(lambda: self.database.persevere(lambda: loader(self.application)))

    async def tidy(self, work: Callable[[Session], T]) -> T:
        """Writes rows that are not history, outside the group commit."""
        return await self._in_thread(lambda: self.database.write(work))

    async def close(self) -> None:
        for batcher in (self._writer, self._configured, self._keyed_runs, self._reservations):
            await batcher.close()
        self._readers.shutdown()
        self.database.close()

    def _announce(self, results: Sequence[Receipt | Exception]) -> None:
        if receipts := [each for each in results if isinstance(each, Receipt)]:
            for tell in self.on_commit:
                tell(receipts)

    def _lookups(self, name: str, sql: str) -> Batcher[str, Any]:
        def look_up(ids: list[str]) -> list[Any]:
            rows = self.database.fetch(sql, list(set(ids)))
            found = {row["id"]: row["found"] for row in rows}
            return [found.get(id) for id in ids]

        return Batcher(self.database.lane(name), look_up)

    async def _in_thread(self, call: Callable[[], T]) -> T:
        queued = time.monotonic()

        def run() -> T:
            # Calls that queued while the database was failing share that failure, rather than each waiting for it.
            if self._failure and queued < self._failure[0]:
                raise StoreUnavailable(*self._failure[1].args)
            try:
                return call()
            except StoreUnavailable as error:
                self._failure = (time.monotonic(), error)
                raise

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)
