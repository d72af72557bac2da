"""Exports of decisions. Each is on record before its first byte, and shows one position of the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal

from decision_ledger.domain import events as ev
from decision_ledger.domain.aggregate import Remark
from decision_ledger.domain.errors import invalid
from decision_ledger.domain.times import rfc3339
from decision_ledger.engine import export_formats
from decision_ledger.engine.bundling import bundle_of
from decision_ledger.engine.context import Context, new_id
from decision_ledger.engine.directory import Caller
from decision_ledger.engine.notary import Notary
from decision_ledger.engine.revealing import with_latest_notes, with_names, with_questions
from decision_ledger.evidence.sheets import drawn
from decision_ledger.projections import decisions, history
from decision_ledger.projections.paging import View, Window
from decision_ledger.store.commits import Commit
from decision_ledger.store.tables import Row, Session

Format = Literal["csv", "jsonl", "parquet", "bundle"]

_PAGE = 250


@dataclass(frozen=True, slots=True)
class Export:
    id: str
    position: int
    chunks: Iterator[bytes]
    """Blocks as it is read, holding no transaction in between."""


class Exports:
    def __init__(self, context: Context, notary: Notary) -> None:
        self._context, self._store, self._notary = context, context.store, notary

    async def start(
        self,
        caller: Caller,
        format: Format,
        filters: dict[str, Any],
        sample: dict[str, Any] | None,
        extends: int | None,
    ) -> Export:
        """`extends` is the size of an older checkpoint, which a bundle will be able to prove a prefix."""
        tenant, filters = caller.tenant, {name: value for name, value in filters.items() if value is not None}
        subject = filters.pop("subject", None)
        if subject and format == "bundle":
            raise invalid("/filters/subject", "a bundle cannot prove this filter, because entries hold no subjects")
        if extends is not None and format != "bundle":
            raise invalid("/extends", "is only for a bundle")
        if format == "parquet":
            await export_formats.require_parquet()
        if "as_of" in filters:
            filters["as_of"] = await self._store.read(partial(history.position, tenant=tenant, as_of=filters["as_of"]))
        if extends is not None and extends > (await self._notary.checkpoint(tenant)).checkpoint.size:
            raise invalid(
                "/extends", "is past the end of the log: that checkpoint is not of this log, or entries are lost"
            )

        told = {name: rfc3339(value) if isinstance(value, datetime) else value for name, value in filters.items()}
        id, act = new_id("exp"), self._context.act(caller.actor)
        record = {"format": format, "filters": told, "sample": sample, "by_subject": bool(subject)}
        act.record(Remark.blank(id, tenant), ev.ExportCreated, export_id=id, **record)
        [entry] = (await self._store.commit(Commit(act.events))).entries

        signed = await self._notary.checkpoint(tenant) if format == "bundle" else None
        position = filters.pop("as_of", signed.checkpoint.size if signed else entry.sequence)
        window = Window(_PAGE, since=filters.pop("since", None), until=filters.pop("until", None))
        filters["subject_hash"] = subject and self._context.private.subject_hash(tenant, subject)
        pages = _Selection(self._context, tenant, window, position, filters, private=signed is None).pages(sample)
        if signed:
            return Export(id, position, bundle_of(self._store.database, entry, signed, window.since, extends, pages))
        return Export(id, position, export_formats.WRITERS[format](pages))


@dataclass(frozen=True, slots=True)
class _Selection:
    context: Context
    tenant: str
    window: Window
    position: int
    filters: dict[str, Any]
    private: bool
    """Whether to add names and notes. A bundle has none, since no entry could prove them."""

    def pages(self, sample: dict[str, Any] | None) -> Iterator[list[View]]:
        """Oldest first."""
        chosen = None
        if sample:
            ids = (row["id"] for page in self._walk(lambda _, rows: rows) for row in page)
            chosen = set(drawn(ids, sample["size"], sample["seed"]))
        yield from self._walk(lambda s, rows: self._show(s, [r for r in rows if chosen is None or r["id"] in chosen]))

    def _walk(self, show: Callable[[Session, list[Row]], list[View]]) -> Iterator[list[View]]:
        def read(session: Session, window: Window) -> View:
            shown = partial(show, session)
            return history.page(session, self.tenant, window, self.position, shown, newest_first=False, **self.filters)

        window = self.window
        while True:
            page = self.context.store.database.read(partial(read, window=window))
            yield page["items"]
            if page["next"] is None:
                return
            window = replace(window, cursor=int(page["next"]))

    def _show(self, session: Session, rows: list[Row]) -> list[View]:
        views = decisions.views(rows)
        if self.private:
            private, page = self.context.private, {"items": views}
            with_questions(private, session, with_names(private, session, page))
            with_latest_notes(private, session, rows, views)
        return views
