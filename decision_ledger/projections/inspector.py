"""The decision inspector: one decision, with its question, its policy and all that people did about it."""

from datetime import datetime
from typing import Any

import orjson

from decision_ledger.domain import ids
from decision_ledger.domain.values import Policy
from decision_ledger.projections import decisions, escalations, workflows
from decision_ledger.projections.paging import View
from decision_ledger.store.tables import Session

_SECTIONS = {
    "ledger.override.applied": "overrides",
    "ledger.decision.reviewed": "reviews",
    "ledger.override.refused": "refusals",
    "ledger.escalation.refused": "refusals",
}
_ANSWERS = ("ledger.escalation.approved", "ledger.escalation.rejected")
_SHOWN = ("actor", "outcome", "previous_outcome", "answer", "code")


def note_name(stream: str, version: int) -> str:
    """A note is stored under the event that holds its hash."""
    return f"note/{stream}/{version}"


def inspect(session: Session, tenant: str, id: str, now: datetime) -> View | None:
    """Each `note` holds the name of a private text, for the caller to look up."""
    found = decisions.by_id(session, tenant, [id]).get(id)
    if found is None:
        return None
    escalation = found["escalation_id"] and escalations.get(session, tenant, found["escalation_id"], now)
    if escalation:
        del escalation["decision"]
        escalation["note"] = None
    found |= {"question": None, "outcomes": None, "policy": None, "escalation": escalation, "finalized_at": None}
    found |= {section: [] for section in _SECTIONS.values()}

    entries = _entries(session, id, found["run_id"])
    for entry in entries:
        if entry["data"].get("decision_id") == id:
            _take_in(found, entry)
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


def _entries(session: Session, id: str, run_id: str | None) -> list[dict[str, Any]]:
    """The run's entries or, outside a run, the decision's own and its request's refused overrides."""
    overrides = f"ovr_{ids.stem(id)}_"
    where, values = (
        ("run_id = ?", [run_id])
        if run_id
        else ("originator_id = ? OR originator_id BETWEEN ? AND ?", [id, overrides, overrides + "~"])
    )
    rows = session.all(f"SELECT state FROM events WHERE {where} ORDER BY sequence", *values)
    return [orjson.loads(row["state"]) for row in rows]


def _take_in(found: View, entry: dict[str, Any]) -> None:
    data, topic = entry["data"], entry["type"]
    note = note_name(entry["subject"], entry["streamversion"]) if "note_hash" in data else None
    if topic == "ledger.decision.made":
        found["policy"] = data["policy"] and Policy.stored(data["policy"]).model_dump()
    elif topic == "ledger.decision.finalized":
        found["finalized_at"] = entry["time"]
    elif topic in _ANSWERS:
        found["escalation"]["note"] = note
    elif topic in _SECTIONS:
        item = {"id": entry["subject"], "type": topic, "sequence": int(entry["sequence"]), "time": entry["time"]}
        found[_SECTIONS[topic]].append(item | {name: data[name] for name in _SHOWN if name in data} | {"note": note})
