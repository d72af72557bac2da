"""The review queue."""

from datetime import datetime

from decision_ledger.domain import events as ev
from decision_ledger.domain.times import time_of, to_micros
from decision_ledger.projections import decisions
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.entries import Entry
from decision_ledger.store.tables import Changes, Row, Session, Table, one

ESCALATIONS = Table(
    "escalations",
    {
        "id": "text",
        "tenant": "text",
        "sequence": "bigint",
        "workflow": "text",
        "decision_id": "text",
        "suggested": "text",
        "status": "text",
        "opened_at": "bigint",
        "due_at": "bigint",
        "closed_at": "bigint",
        "actor": "text",
        "actor_kind": "text",
    },
)

_OVERDUE = "(t.status = 'pending' AND t.due_at IS NOT NULL AND t.due_at <= ?)"


def project(entry: Entry, changes: Changes) -> None:
    match event := entry.event:
        case ev.EscalationOpened():
            row = dict.fromkeys(ESCALATIONS.columns) | {
                "id": event.escalation_id,
                "tenant": event.tenant,
                "sequence": entry.sequence,
                "workflow": event.workflow,
                "decision_id": event.decision_id,
                "suggested": event.suggested,
                "status": "pending",
                "opened_at": entry.time,
                "due_at": event.due_at and to_micros(event.due_at),
            }
            changes.put(ESCALATIONS, row)
        case ev.EscalationClosed():
            actor = {"actor": event.actor.id, "actor_kind": event.actor.kind} if event.actor else {}
            changes.update(ESCALATIONS, event.escalation_id, status=event.STATUS, closed_at=entry.time, **actor)


def view(row: Row, decision: View, now: datetime) -> View:
    return {
        "id": row["id"],
        "kind": "escalation",
        "status": row["status"],
        "run_id": decision["run_id"],
        "decision_id": row["decision_id"],
        "workflow": row["workflow"],
        "node": decision["node"],
        "suggested": row["suggested"],
        "opened_at": time_of(row["opened_at"]),
        "due_at": time_of(row["due_at"]),
        "overdue": row["status"] == "pending" and row["due_at"] is not None and row["due_at"] <= to_micros(now),
        "closed_at": time_of(row["closed_at"]),
        "actor": row["actor"] and {"kind": row["actor_kind"], "id": row["actor"]},
        "sequence": row["sequence"],
    }


def _views(session: Session, tenant: str, rows: list[Row], now: datetime) -> list[View]:
    made = decisions.by_id(session, tenant, [row["decision_id"] for row in rows])
    return [view(row, decision := made[row["decision_id"]], now) | {"decision": decision} for row in rows]


def get(session: Session, tenant: str, id: str, now: datetime) -> View | None:
    row = one(session, "SELECT * FROM escalations WHERE id = ?", id)
    return _views(session, tenant, [row], now)[0] if row and row["tenant"] == tenant else None


def page(
    session: Session,
    tenant: str,
    window: Window,
    now: datetime,
    *,
    status: str | None = None,
    workflow: str | None = None,
    overdue: bool | None = None,
) -> View:
    listing = Listing("SELECT t.* FROM escalations t", tenant).equal(status=status, workflow=workflow)
    if overdue is not None:
        listing.where(_OVERDUE if overdue else f"NOT {_OVERDUE}", to_micros(now))
    return listing.page(session, window, lambda rows: _views(session, tenant, rows, now), newest_first=False)
