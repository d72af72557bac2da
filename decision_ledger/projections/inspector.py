"""The decision inspector: one decision, with its question, its policy and all that people did about it."""

from datetime import datetime
from operator import itemgetter
from typing import Any

import orjson

from decision_ledger.domain import ids
from decision_ledger.domain.values import Policy
from decision_ledger.projections import decisions, escalations, workflows
from decision_ledger.projections.paging import View
from decision_ledger.store.entries import entry_of
from decision_ledger.store.tables import Changes, Row, Session

_SECTIONS = {
    "ledger.override.applied": "overrides",
    "ledger.decision.reviewed": "reviews",
    "ledger.override.refused": "refusals",
    "ledger.escalation.refused": "refusals",
}
_ANSWERS = ("ledger.escalation.approved", "ledger.escalation.rejected")
_SHOWN = ("actor", "outcome", "previous_outcome", "answer", "code")


def entries_around(session: Session, tenant: str, id: str, upto: int) -> list[Row]:
    """The entries of a decision's run or, outside a run, its own and those in streams named after its request."""
    stem = ids.stem(id)
    rows = session.all("SELECT * FROM events WHERE run_id = ?", ids.run_of(id))
    if not rows:
        beside = "SELECT * FROM events WHERE originator_id BETWEEN ? AND ?"
        for first, last in ((id, id), (f"ovr_{stem}_", f"ovr_{stem}_~"), (f"remark_{stem}_", f"remark_{stem}_~")):
            rows += session.all(beside, first, last)
    return sorted(
        (row for row in rows if row["tenant"] == tenant and row["sequence"] <= upto), key=itemgetter("sequence")
    )


def inspect(session: Session, tenant: str, id: str, as_of: int, now: datetime) -> View | None:
    """Folds the entries up to a position, as the lists' tables do up to the last.

    Each `note` holds the name of a private text, for the caller to look up.
    """
    stored, then = entries_around(session, tenant, id, as_of), Changes()
    for entry in map(entry_of, stored):
        decisions.project(entry, then)
        escalations.project(entry, then)
    row = then.rows[decisions.DECISIONS].get(id)
    if row is None:
        return None
    found = decisions.view(row, next(each["state"] for each in stored if each["sequence"] == row["sequence"]))
    escalation = then.rows[escalations.ESCALATIONS].get(found["escalation_id"])
    found |= {"question": None, "outcomes": None, "policy": None, "finalized_at": None}
    found["escalation"] = escalation and escalations.view(escalation, found, now) | {"note": None}
    found |= {section: [] for section in _SECTIONS.values()}

    entries = [orjson.loads(each["state"]) for each in stored]
    for each in entries:
        if each["data"].get("decision_id") == id:
            _take_in(found, each)
    if found["run_id"]:
        document = entries[0]["data"].get("document") or workflows.document(
            session, tenant, found["workflow"], found["workflow_version"]
        )
        config = next(node["config"] for node in document["nodes"] if node["id"] == found["node"])
        found["question"], found["outcomes"] = config["question"], config["outcomes"]
        found["policy"] |= {
            "threshold": config.get("threshold"),
            "fallback": config.get("fallback"),
            "daily_cap_share": config["dailyCapShare"],
            "state": config["state"],
        }
    return found


def _take_in(found: View, entry: dict[str, Any]) -> None:
    data, topic = entry["data"], entry["type"]
    note = decisions.note_name(entry["subject"], entry["streamversion"]) if "note_hash" in data else None
    if topic == "ledger.decision.made":
        found["policy"] = data["policy"] and Policy.stored(data["policy"]).model_dump()
    elif topic == "ledger.decision.finalized":
        found["finalized_at"] = entry["time"]
    elif topic in _ANSWERS:
        found["escalation"]["note"] = note
    elif topic in _SECTIONS:
        item = {"id": entry["subject"], "type": topic, "sequence": int(entry["sequence"]), "time": entry["time"]}
        found[_SECTIONS[topic]].append(item | {name: data[name] for name in _SHOWN if name in data} | {"note": note})
