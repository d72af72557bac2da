"""Workflows: a row for each one's draft, and one for each published version."""

from typing import Any

import orjson

from decision_ledger.domain import events as ev
from decision_ledger.domain.ids import workflow_stream
from decision_ledger.domain.times import time_of
from decision_ledger.projections.paging import View, head
from decision_ledger.store.entries import Entry, data_in
from decision_ledger.store.tables import Changes, Row, Session, Table, one

WORKFLOWS = Table(
    "workflows",
    {"id": "text", "tenant": "text", "sequence": "bigint", "name": "text", "revision": "bigint", "version": "bigint"},
)

_JOINED = "FROM workflows t JOIN events e ON e.tenant = t.tenant AND e.sequence = t.sequence"
_SUMMARY = """
    t.name, t.revision, e.time,
    (SELECT max(version) FROM workflows v WHERE v.tenant = t.tenant AND v.name = t.name) AS latest
"""


def project(entry: Entry, changes: Changes) -> None:
    event = entry.event
    if isinstance(event, ev.WorkflowSaved | ev.WorkflowPublished):
        version = event.workflow_version if isinstance(event, ev.WorkflowPublished) else None
        row = {"id": _id(event.tenant, event.workflow, version), "tenant": event.tenant, "sequence": entry.sequence}
        changes.put(WORKFLOWS, row | {"name": event.workflow, "revision": event.revision, "version": version})


def _id(tenant: str, name: str, version: int | None) -> str:
    return f"{workflow_stream(tenant, name)}/{'draft' if version is None else version}"


def _summary(row: Row) -> View:
    return {
        "name": row["name"],
        "version": row["latest"],
        "revision": row["revision"],
        "saved_at": time_of(row["time"]),
    }


def get(session: Session, tenant: str, name: str) -> View | None:
    row = one(session, f"SELECT {_SUMMARY}, e.state {_JOINED} WHERE t.id = ?", _id(tenant, name, None))
    return row and _summary(row) | {"document": data_in(row["state"])["document"]}


def version(session: Session, tenant: str, name: str, number: int) -> View | None:
    row = one(session, f"SELECT e.state {_JOINED} WHERE t.id = ?", _id(tenant, name, number))
    if row is None:
        return None
    entry = orjson.loads(row["state"])
    told = {"revision": entry["data"]["revision"], "published_at": entry["time"], "actor": entry["data"].get("actor")}
    return {"name": name, "version": number, **told, "document": entry["data"]["document"]}


def document(session: Session, tenant: str, name: str, number: int) -> dict[str, Any]:
    published = version(session, tenant, name, number)
    assert published, "a run names only a version that was published before it"
    found: dict[str, Any] = published["document"]
    return found


def page(session: Session, tenant: str, limit: int, after: str | None) -> View:
    """By name, since a draft's sequence changes each time it is saved."""
    sql = f"SELECT {_SUMMARY} {_JOINED} WHERE t.tenant = ? AND t.version IS NULL AND t.name > ? ORDER BY t.name LIMIT ?"
    rows = session.all(sql, tenant, after or "", limit + 1)
    items = [_summary(row) for row in rows[:limit]]
    return {"items": items, "next": items[-1]["name"] if len(rows) > limit else None, "sequence": head(session, tenant)}
