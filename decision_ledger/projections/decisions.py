"""Decisions as they stand. A row holds what can change or be filtered on; the rest is read from the entry."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson

from decision_ledger.domain import events as ev
from decision_ledger.domain.escalation import escalation_of
from decision_ledger.domain.ids import stem
from decision_ledger.domain.values import Attempt
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.entries import Entry
from decision_ledger.store.tables import Changes, Row, Session, Table

_AS_MADE = ("run_id", "workflow", "node", "adapter", "model", "action", "cause", "outcome", "edge", "decided_by")

DECISIONS = Table(
    "decisions",
    {
        "id": "text",
        "stem": "text",  # shared by the decisions of one run, or of one request outside a run
        "tenant": "text",
        "sequence": "bigint",
        "confidence": "float8",
        "revision": "bigint",
        "final": "boolean",
        "actor": "text",
        "closed_by": "text",
        **dict.fromkeys(_AS_MADE, "text"),
    },
)

_SELECT = "SELECT t.*, e.state FROM decisions t JOIN events e ON e.tenant = t.tenant AND e.sequence = t.sequence"
_BLANK_ATTEMPT = Attempt(adapter="").model_dump()


def project(entry: Entry, changes: Changes) -> None:
    match event := entry.event:
        case ev.DecisionMade():
            row = {name: getattr(event, name) for name in _AS_MADE}
            row |= {"id": event.decision_id, "stem": stem(event.decision_id), "tenant": event.tenant}
            row |= {"sequence": entry.sequence, "confidence": event.confidence}
            changes.put(DECISIONS, row | {"revision": 1, "final": False, "actor": None, "closed_by": None})
        case ev.DecisionFinalized():
            changes.update(DECISIONS, event.decision_id, **_ruling(event), final=True, closed_by=event.closed_by)
        case ev.RunRouted() if event.decision_id:
            changes.update(DECISIONS, event.decision_id, **_ruling(event))
        case ev.EscalationApproved() | ev.EscalationRejected() | ev.OverrideApplied():
            changes.update(DECISIONS, event.decision_id, actor=event.actor and event.actor.id)


def _ruling(event: ev.RunRouted | ev.DecisionFinalized) -> Row:
    return {"outcome": event.outcome, "edge": event.edge, "decided_by": event.decided_by, "revision": event.revision}


def view(row: Row, line: bytes) -> View:
    """A decision, from its row and its `decision.made` entry."""
    entry = orjson.loads(line)
    made = entry["data"]
    attempts = [_BLANK_ATTEMPT | attempt for attempt in made["attempts"]]
    answered = [attempt for attempt in attempts if attempt["cause"] is None]
    return {
        "id": row["id"],
        "run_id": row["run_id"],
        "workflow": row["workflow"],
        "workflow_version": made["workflow_version"],
        "draft": made["draft"],
        "node": row["node"],
        "question_type": made["question_type"],
        "question_name": None,  # private text, and only outside a run
        "adapter": row["adapter"],
        "model": row["model"],
        "calibrated": made["calibrated"],
        "pick": made["pick"],
        "value": made.get("value"),
        "confidence": made["confidence"],
        "probabilities": answered[-1]["probabilities"] if answered else None,
        "threshold": made["threshold"],
        "cause": row["cause"],
        "doubt": made.get("doubt"),
        "action": row["action"],
        "outcome": row["outcome"],
        "edge": row["edge"],
        "decided_by": row["decided_by"],
        "actor": row["actor"] and {"kind": "person", "id": row["actor"]},
        "final": bool(row["final"]),
        "closed_by": row["closed_by"],
        "revision": row["revision"],
        "escalation_id": escalation_of(row["id"]) if row["action"] == "escalate" else None,
        "attempts": attempts,
        "input_hash": made["input_hash"],
        "state_hash": made["state_hash"],
        "rationale_hash": made.get("rationale_hash"),
        "sequence": row["sequence"],
        "created_at": entry["time"],
    }


def _views(rows: list[Row]) -> list[View]:
    return [view(row, row["state"]) for row in rows]


def by_id(session: Session, tenant: str, ids: Sequence[str]) -> dict[str, View]:
    rows = session.all(f"{_SELECT} WHERE t.id = ANY(?)", list(ids))
    # The tenant is compared here, so that no planner walks the tenant's whole index instead of using the key.
    return {row["id"]: view(row, row["state"]) for row in rows if row["tenant"] == tenant}


def of_runs(session: Session, run_ids: Sequence[str]) -> dict[str, list[View]]:
    found = defaultdict(list)
    for decision in _views(
        session.all(f"{_SELECT} WHERE t.stem = ANY(?) ORDER BY t.sequence", list(map(stem, run_ids)))
    ):
        found[decision["run_id"]].append(decision)
    return found


def page(
    session: Session,
    tenant: str,
    window: Window,
    *,
    run: str | None = None,
    actor: list[str] | None = None,
    min_confidence: float | None = None,
    max_confidence: float | None = None,
    subject_hash: str | None = None,
    **columns: Any,
) -> View:
    listing = Listing(_SELECT, tenant).equal(run_id=run, **columns).one_of("actor", actor)
    listing.narrow("t.stem = ?", run and run.removeprefix("run_"))
    listing.where("t.confidence >= ?", min_confidence).where("t.confidence <= ?", max_confidence)
    listing.narrow("t.stem IN (SELECT id FROM vaults WHERE subject_hash = ?)", subject_hash)
    return listing.page(session, window, _views, newest_first=True)
