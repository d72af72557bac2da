"""Decisions as they stood at an earlier position of the log."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from decision_ledger.domain.errors import invalid
from decision_ledger.projections import decisions
from decision_ledger.projections.audit_log import entries_about
from decision_ledger.projections.paging import View, Window, first_at, head
from decision_ledger.store.entries import entry_of
from decision_ledger.store.tables import Changes, Row, Session


def position(session: Session, tenant: str, as_of: int | datetime) -> int:
    """A time stands for the last entry at or before it."""
    last = head(session, tenant)
    if isinstance(as_of, datetime):
        return first_at(session, tenant, as_of, last, strictly_after=True) - 1
    if as_of > last:
        raise invalid("/as_of", f"is past the end of the log, which has {last} entries")
    return as_of


def page(
    session: Session,
    tenant: str,
    window: Window,
    as_of: int,
    show: Callable[[list[Row]], list[View]] = decisions.views,
    *,
    newest_first: bool = True,
    **filters: Any,
) -> View:
    """A row that has not changed since is right as it is. One that has is folded again from its entries, and is
    filtered afterwards. So an export needs no long transaction to be consistent."""
    changing = {name: wanted for name in decisions.CHANGING if (wanted := filters.pop(name, None)) is not None}
    terms = [f"t.{name} = ANY(?)" if name == "actor" else f"t.{name} = ?" for name in changing]

    def as_it_stood(rows: list[Row]) -> list[View]:
        return show([row for row in _rewound(session, tenant, rows, as_of) if _matches(row, changing)])

    items: list[View] = []
    while True:
        listing = decisions.listing(session, tenant, **filters).where("t.sequence + 0 <= ?", as_of)
        if terms:
            listing.where(f"(t.changed > ? OR ({' AND '.join(terms)}))", as_of, *changing.values())
        start = min(window.cursor or as_of + 1, as_of + 1) if newest_first else window.cursor
        found = listing.page(session, replace(window, cursor=start), as_it_stood, newest_first=newest_first)
        items += found["items"]
        if found["next"] is None or len(found["items"]) == window.limit:
            return {"items": items, "next": found["next"], "sequence": as_of}
        window = replace(window, cursor=int(found["next"]), limit=window.limit - len(found["items"]))


def _matches(row: Row, wanted: dict[str, Any]) -> bool:
    return all(row[name] in value if name == "actor" else row[name] == value for name, value in wanted.items())


def _rewound(session: Session, tenant: str, rows: list[Row], as_of: int) -> list[Row]:
    changed = [row for row in rows if row["changed"] > as_of]
    if not changed:
        return rows
    then = Changes()
    for stored in entries_about(session, tenant, changed, "id", upto=as_of):
        decisions.project(entry_of(stored), then)
    return [row | then.rows[decisions.DECISIONS].get(row["id"], {}) for row in rows]
