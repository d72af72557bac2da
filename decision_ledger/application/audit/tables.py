"""The tables that can be exported, each as it stood at one position of the log."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from decision_ledger.application.oversight.reports import Reports
from decision_ledger.application.transaction import Transactions
from decision_ledger.evidence import bundle
from decision_ledger.evidence.activity import flat_change
from decision_ledger.evidence.sheets import drawn
from decision_ledger.projections import activity, decision_columns, exported_decisions
from decision_ledger.projections.paging import Listed, Window, read_ahead
from decision_ledger.store.database import Query
from decision_ledger.store.tables import Row, Session

_PAGE, _PAGE_IN_COMPANY = 2000, 50
_SLICE = 250
"""What is made of this many rows still fits the processor's cache."""
_PRIVATE_COLUMNS = {
    "actions": ("actor_name", "reference", "note"),
    "changes": ("actor_name", "holder", "approved_by_name", "note"),
}


@dataclass(frozen=True)
class Selection(ABC):
    """These are the rows that an export picks, oldest first. No transaction is held between one page and the next."""

    transactions: Transactions
    tenant: str
    table: bundle.Table
    filters: dict[str, Any]
    position: int
    is_private: bool
    """A private selection has names, notes and own ids. A bundle has none, since no entry could prove them."""
    sample: dict[str, Any] | None = None
    with_input: bool = False

    @property
    @abstractmethod
    def columns(self) -> Mapping[str, type]:
        """A private selection has these."""

    @abstractmethod
    async def count(self) -> int: ...

    @abstractmethod
    def cells(self, names: Collection[str]) -> AsyncIterator[list[Sequence[Any]]]:
        """Gives some rows at a time, as a list for each of these columns. Each value fits one cell."""

    @abstractmethod
    def json_lines(self) -> AsyncIterator[bytes]: ...

    @abstractmethod
    async def _page(self, session: Session, window: Window) -> Listed: ...

    @property
    def _window(self) -> Window:
        return Window(_PAGE, self.filters.get("after"), self.filters.get("since"), self.filters.get("until"))

    def _stored(self, query: Query[[Window], Listed] | None = None) -> AsyncIterator[list[Row]]:
        shares, database = self.transactions.shares, self.transactions.context.database

        async def read(window: Window) -> tuple[list[Row], Window | None]:
            page = replace(window, limit=_PAGE_IN_COMPANY) if shares.has_company(self.tenant) else window
            async with shares.turn(self.tenant, "reading"):
                listed = await database.read(query or self._page, page)
            return listed.rows, None if listed.next is None else replace(window, cursor=int(listed.next))

        return read_ahead(read, self._window)


class Decisions(Selection):
    @property
    def columns(self) -> Mapping[str, type]:
        return exported_decisions.columns(self.with_input)

    async def count(self) -> int:
        stats = await Reports(self.transactions).counted(self.tenant, self.filters, self._window, self.position)
        return min(stats.decisions, self.sample["size"]) if self.sample else stats.decisions

    async def _page(self, session: Session, window: Window) -> Listed:
        return await exported_decisions.page(session, self.tenant, window, self.filters, self.position)

    async def _chosen(self) -> AsyncIterator[decision_columns.Columns]:
        private, wanted = self.transactions.context.private, await self._drawn(self.sample) if self.sample else None

        async def chosen(session: Session, window: Window) -> Listed:
            listed = await self._page(session, window)
            rows = listed.rows if wanted is None else [row for row in listed.rows if row["id"] in wanted]
            if self.is_private:
                await exported_decisions.add_private_text(session, private, rows)
            return listed._replace(rows=rows)

        async for rows in self._stored(chosen):
            while rows:
                some = await self._with_inputs(rows[:_SLICE]) if self.with_input else rows[:_SLICE]
                del rows[: len(some)]
                yield decision_columns.columns_of(some)
                await asyncio.sleep(0)  # Requests, and the reading of the next page, go on in between.

    async def _with_inputs(self, rows: list[Row]) -> list[Row]:
        context = self.transactions.context
        async with self.transactions.shares.turn(self.tenant, "reading"):
            most = context.private, rows, context.now(), context.limits.page_bytes
            return await context.database.read(exported_decisions.with_inputs, *most)

    def cells(self, names: Collection[str]) -> AsyncIterator[list[Sequence[Any]]]:
        return (decision_columns.as_cells(columns, names) async for columns in self._chosen())

    def json_lines(self) -> AsyncIterator[bytes]:
        return (decision_columns.as_json_lines(columns) async for columns in self._chosen())

    async def _drawn(self, sample: dict[str, Any]) -> set[str]:
        chosen: list[str] = []
        async for rows in self._stored():
            chosen += (row["id"] for row in rows)
            if len(chosen) > 2 * sample["size"]:  # the lowest of all are among the lowest of each part
                chosen = list(await asyncio.to_thread(drawn, chosen, sample["size"], sample["seed"]))
        return set(await asyncio.to_thread(drawn, chosen, sample["size"], sample["seed"]))


class Activity(Selection):
    @property
    def columns(self) -> Mapping[str, type]:
        return {**bundle.COLUMNS[2, self.table], **dict.fromkeys(_PRIVATE_COLUMNS[self.table], str)}

    async def count(self) -> int:
        if self.table == "changes":  # An entry can have any number of rows.
            return sum([len(each.rows) async for each in self.derived()])
        read = self.transactions.context.database.read
        return await read(activity.count_actions, self.tenant, self._window, self.filters, self.position)

    async def _page(self, session: Session, window: Window) -> Listed:
        listed = activity.LISTS[self.table]
        return await listed.entries(session, self.tenant, window, self.filters, self.position, newest_first=False)

    async def derived(self) -> AsyncIterator[activity.Derived]:
        read = self.transactions.context.database.read
        async for rows in self._stored():
            yield await read(activity.LISTS[self.table].derived, self.tenant, rows)

    async def cells(self, names: Collection[str]) -> AsyncIterator[list[Sequence[Any]]]:
        async for page in self._pages():
            rows = list(map(flat_change, page))
            yield [[row[name] for row in rows] for name in names]

    async def json_lines(self) -> AsyncIterator[bytes]:
        async for page in self._pages():
            yield b"".join([orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in page])

    async def _pages(self) -> AsyncIterator[list[Row]]:
        context = self.transactions.context
        async for derived in self.derived():
            if self.is_private:
                yield await context.database.read(activity.with_private_text, derived, context.private)
            else:
                yield derived.rows
