"""Runs as they stand, and the trace of how each got there."""

from typing import Any

import orjson

from decision_ledger.domain import events as ev
from decision_ledger.domain.times import time_of, to_micros
from decision_ledger.projections import decisions
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.commits import Receipt
from decision_ledger.store.entries import Entry
from decision_ledger.store.recorder import row_of
from decision_ledger.store.tables import Changes, Row, Session, Table, one

RUNS = Table(
    "runs",
    {
        "id": "text",
        "tenant": "text",
        "sequence": "bigint",
        "workflow": "text",
        "workflow_version": "bigint",
        "draft": "boolean",
        "status": "text",
        "reason": "text",
        "node": "text",
        "state": "text",
        "started_at": "bigint",
        "ended_at": "bigint",
    },
)

# What a trace's items leave out: the run says it once, or it is for checking rather than for reading.
_UNTOLD = {"run_id", "workflow", "workflow_version", "draft", "document", "attempts", "policy"}


def project(entry: Entry, changes: Changes) -> None:
    match event := entry.event:
        case ev.RunStarted():
            row = {
                "id": event.run_id,
                "tenant": event.tenant,
                "sequence": entry.sequence,
                "workflow": event.workflow,
                "workflow_version": event.workflow_version,
                "draft": event.draft,
                "status": "running",
                "reason": None,
                "node": event.node,
                "state": "running",
                "started_at": to_micros(event.started_at),
                "ended_at": None,
            }
            changes.put(RUNS, row)
        case ev.RunEnded():
            ending = {"status": event.status, "reason": event.reason, "ended_at": entry.time}
            changes.update(RUNS, event.run_id, node=None, state=None, **ending)
        case ev.RunRouted():
            changes.update(RUNS, event.run_id, status="waiting", node=event.node, state=event.state)
        case ev.StepStarted() | ev.StepResumed():
            changes.update(RUNS, event.run_id, status="running", state="running")
        case ev.StepFailed():
            changes.update(RUNS, event.run_id, status="waiting", state="ready")


def _view(row: Row, made: list[View]) -> View:
    return {
        "id": row["id"],
        "workflow": row["workflow"],
        "workflow_version": row["workflow_version"],
        "draft": bool(row["draft"]),
        "status": row["status"],
        "reason": row["reason"],
        "step": row["state"] and {"node": row["node"], "state": row["state"]},
        "decisions": made,
        "started_at": time_of(row["started_at"]),
        "ended_at": time_of(row["ended_at"]),
    }


def as_committed(receipt: Receipt, id: str) -> View:
    """A run whose every entry is in this commit, from the rows just written. It saves reading them back."""
    rows, made = receipt.written.rows, []
    for entry in receipt.entries:
        if type(entry.event) is ev.DecisionMade:
            row, data = rows[decisions.DECISIONS][entry.event.decision_id], orjson.loads(row_of(receipt, entry)["body"])
            made.append(decisions.view_of(row, data, time_of(entry.time)))
    return _view(rows[RUNS][id], made)


def _views(session: Session, rows: list[Row]) -> list[View]:
    made = decisions.of_runs(session, [row["id"] for row in rows])
    return [_view(row, made[row["id"]]) for row in rows]


def get(session: Session, tenant: str, id: str) -> View | None:
    row = one(session, "SELECT * FROM runs WHERE id = ?", id)
    return _views(session, [row])[0] if row and row["tenant"] == tenant else None


def page(
    session: Session,
    tenant: str,
    window: Window,
    *,
    workflow: str | None = None,
    status: str | None = None,
    subject_hash: str | None = None,
) -> View:
    listing = Listing("SELECT t.* FROM runs t", tenant).equal(workflow=workflow, status=status)
    listing.unusual(status=(status, "succeeded"))
    listing.narrow("t.id IN (SELECT 'run_' || id FROM vaults WHERE subject_hash = ?)", subject_hash)
    return listing.page(session, window, lambda rows: _views(session, rows), newest_first=True)


def trace(session: Session, tenant: str, id: str) -> View | None:
    """The run, the steps that it started, and everything that happened to it in order."""
    run = get(session, tenant, id)
    if run is None:
        return None
    rows = session.all("SELECT kind, state FROM events WHERE run_id = ? ORDER BY sequence", id)
    items = [_item(row["kind"], orjson.loads(row["state"])) for row in rows]
    # Who read a text is the audit log's business, and a service can read a trace.
    items = [item for item in items if item["type"] != ev.DecisionDisclosed.TOPIC]
    return {"run": run, "steps": _steps(items), "items": items}


def _item(kind: str, entry: dict[str, Any]) -> View:
    told = {name: value for name, value in entry["data"].items() if name not in _UNTOLD and not name.endswith("_hash")}
    where = {"sequence": int(entry["sequence"]), "time": entry["time"], "kind": kind, "type": entry["type"]}
    return where | {"actor": None, "node": None} | told


def _steps(items: list[View]) -> list[View]:
    steps: list[View] = []
    for item in items:
        topic = item["type"]
        if topic == ev.StepStarted.TOPIC or (topic == ev.RunStarted.TOPIC and "lease_expires_at" in item):
            step = {
                "node": item["node"],
                "type": item.get("step_type", "decision"),
                "started_at": item.get("started_at", item["time"]),
            }
            steps.append(step | {"ended_at": None, "decision_id": None, "outcome": None})
        elif topic == ev.DecisionMade.TOPIC:
            steps[-1]["decision_id"] = item["decision_id"]
        elif topic == ev.DecisionFinalized.TOPIC:
            steps[-1] |= {"ended_at": item["time"], "outcome": item["outcome"]}
        elif topic in (ev.StepCompleted.TOPIC, ev.RunEnded.TOPIC) and steps and not steps[-1]["ended_at"]:
            steps[-1]["ended_at"] = item["time"]
    return steps


def live_among(session: Session, ids: list[str]) -> list[str]:
    return [row["id"] for row in session.all("SELECT id FROM runs WHERE id = ANY(?) AND ended_at IS NULL", ids)]


def count_among(session: Session, ids: list[str]) -> int:
    return int(session.all("SELECT count(*) AS n FROM runs WHERE id = ANY(?)", ids)[0]["n"])
