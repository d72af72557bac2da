"""The audit log. Its columns are on the entry's own row, so it is an index of the log and cannot drift from it."""

from collections.abc import Iterator
from functools import partial

import orjson

from decision_ledger.domain.events import EVENT_TYPES
from decision_ledger.domain.times import time_of
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.database import Database
from decision_ledger.store.tables import Row, Session
from decision_ledger.store.tree import entries_between

_CHUNK = 1000
_LAST = 2**63 - 1


KINDS = sorted({event.KIND for event in EVENT_TYPES.values()})


def of_kind(kind: str) -> str:
    """A condition. SQLite uses the index, which leaves decisions out, only if the query spells that out."""
    return f"kind = '{kind}' AND kind <> 'decision'"


def page(
    session: Session,
    tenant: str,
    window: Window,
    *,
    kind: str | None = None,
    actor: list[str] | None = None,
    run: str | None = None,
    newest_first: bool = False,
) -> View:
    listing = Listing("SELECT t.sequence, t.kind, t.topic, t.time, t.state FROM events t", tenant)
    listing.equal(kind=kind).unusual(kind=(kind, "decision")).one_of("actor", actor).narrow("t.run_id = ?", run)
    return listing.page(session, window, lambda rows: [_view(row) for row in rows], newest_first=newest_first)


def _view(row: Row) -> View:
    return {
        "sequence": row["sequence"],
        "kind": row["kind"],
        "type": row["topic"],
        "actor": orjson.loads(row["state"])["data"].get("actor"),
        "time": time_of(row["time"]),
        "event": orjson.Fragment(row["state"]),  # the stored bytes, not a copy serialised again
    }


def lines_between(database: Database, tenant: str, after: int, upto: int) -> Iterator[bytes]:
    """Entries as JSON Lines, in chunks. It blocks. Entries never change, so it needs no snapshot."""
    for start in range(after, upto, _CHUNK):
        rows = database.read(partial(entries_between, tenant=tenant, after=start, upto=min(start + _CHUNK, upto)))
        yield b"".join(row["state"] + b"\n" for row in rows)


def entries_about(
    session: Session, tenant: str, rows: list[Row], stream: str, after: int = 0, upto: int = _LAST
) -> list[Row]:
    """In order, the entries of each row's run or, for a row outside a run, of the one in its `stream` column."""
    runs = list({row["run_id"] for row in rows if row["run_id"]})
    others = list({row[stream] for row in rows if not row["run_id"]})
    # An expression, and the tenant compared here, so that no planner prefers the index of the whole log.
    sql = "SELECT * FROM events WHERE {} = ANY(?) AND sequence + 0 > ? AND sequence + 0 <= ?"
    found = session.all(sql.format("run_id"), runs, after, upto) + session.all(
        sql.format("originator_id"), others, after, upto
    )
    return sorted((row for row in found if row["tenant"] == tenant), key=lambda row: row["sequence"])
