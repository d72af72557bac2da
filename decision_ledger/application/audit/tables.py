"""The tables that can be exported, each as it stood at one position of the log."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import orjson

from decision_ledger.application.oversight.reports import Reports
from decision_ledger.application.transaction import Transactions
from decision_ledger.evidence import bundle
from decision_ledger.evidence.activity import flat_change
from decision_ledger.evidence.sheets import drawn
from decision_ledger.projections import activity, decision_columns, exported_decisions
from decision_ledger.projections.paging import Window, read_ahead
from decision_ledger.store.database import Query
from decision_ledger.store.tables import Columns, Row, Session, in_columns

T = TypeVar("T")

_PAGE, _PAGE_IN_COMPANY = 2000, 50
_SLICE = 250
"""What is made of this many rows still fits the processor's cache."""
_TURNS_BETWEEN_SLICES = 4
"""In these turns of the event loop, requests and the reading of the next pages go on."""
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

    @property
    def _window(self) -> Window:
        return Window(_PAGE, self.filters.get("after"), self.filters.get("since"), self.filters.get("until"))

    async def _stored(self, query: Query[[Window], tuple[T, str | None]]) -> AsyncIterator[T]:
        """`query` gives a page, and where the next begins."""
        shares, database, window = self.transactions.shares, self.transactions.context.database, self._window
        while True:
            limit = _PAGE_IN_COMPANY if shares.has_company(self.tenant) else _PAGE
            async with shares.turn(self.tenant, "reading"):
                page, following = await database.read(query, replace(window, limit=limit))
            yield page
            if following is None:
                return
            window = replace(window, cursor=int(following))


class Decisions(Selection):
    @property
    def columns(self) -> Mapping[str, type]:
        return exported_decisions.columns(self.with_input)

    async def count(self) -> int:
        stats = await Reports(self.transactions).counted(self.tenant, self.filters, self._window, self.position)
        return min(stats.decisions, self.sample["size"]) if self.sample else stats.decisions

    async def _page(self, session: Session, window: Window) -> tuple[Columns, str | None]:
        return await exported_decisions.page(session, self.tenant, window, self.filters, self.position)

    async def _pages(self) -> AsyncIterator[Columns]:
        context, wanted = self.transactions.context, await self._drawn(self.sample) if self.sample else None
        async for page in read_ahead(self._stored(self._page)):
            if wanted is not None:
                is_wanted = [id in wanted for id in page["id"]]
                page = {name: list(compress(values, is_wanted)) for name, values in page.items()}
            if self.is_private:
                page = await context.database.read(exported_decisions.with_private_text, context.private, page)
            yield page

    async def _chosen(self) -> AsyncIterator[Columns]:
        async for page in read_ahead(self._pages()):
            done = 0
            while done < len(page["id"]):
                some = decision_columns.sliced(page, done, done + _SLICE)
                some = await self._with_inputs(some) if self.with_input else some
                done += len(some["id"])
                yield decision_columns.columns_of(some)
                for _ in range(_TURNS_BETWEEN_SLICES):
                    await asyncio.sleep(0)

    async def _with_inputs(self, page: Columns) -> Columns:
        context = self.transactions.context
        async with self.transactions.shares.turn(self.tenant, "reading"):
            most = context.private, page, context.now(), context.limits.page_bytes
            return await context.database.read(exported_decisions.with_inputs, *most)

    def cells(self, names: Collection[str]) -> AsyncIterator[list[Sequence[Any]]]:
        return (decision_columns.as_cells(columns, names) async for columns in self._chosen())

    def json_lines(self) -> AsyncIterator[bytes]:
        return (decision_columns.as_json_lines(columns) async for columns in self._chosen())

    async def _drawn(self, sample: dict[str, Any]) -> set[str]:
        chosen: list[str] = []
        async for page in read_ahead(self._stored(self._page)):
            chosen += page["id"]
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

    async def _page(self, session: Session, window: Window) -> tuple[list[Row], str | None]:
        entries = activity.LISTS[self.table].entries
        listed = await entries(session, self.tenant, window, self.filters, self.position, newest_first=False)
        return listed.rows, listed.next

    async def derived(self) -> AsyncIterator[activity.Derived]:
        read = self.transactions.context.database.read
        async for rows in read_ahead(self._stored(self._page)):
            yield await read(activity.LISTS[self.table].derived, self.tenant, rows)

    async def cells(self, names: Collection[str]) -> AsyncIterator[list[Sequence[Any]]]:
        async for page in self._pages():
            yield list(in_columns(list(map(flat_change, page)), names).values())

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
