"""Adds private text to a view, for callers whose role may read it. Projections hold none."""

from collections.abc import Iterator
from typing import Any

from decision_ledger.engine.texts import question_name
from decision_ledger.projections.paging import View
from decision_ledger.store.private import PrivateStore
from decision_ledger.store.tables import Row, Session

_NESTED = ("items", "run", "decisions", "decision", "escalation", "overrides", "reviews", "refusals", "people")


def _parts(view: Any) -> Iterator[View]:
    if isinstance(view, list):
        for item in view:
            yield from _parts(item)
    elif isinstance(view, dict):
        yield view
        for name in _NESTED:
            if name in view:
                yield from _parts(view[name])


def with_names(private: PrivateStore, session: Session, view: View) -> View:
    """Gives each actor the name on their key."""
    actors = [part["actor"] for part in _parts(view) if part.get("actor")]
    names = private.names(session, (actor["id"] for actor in actors))
    for actor in actors:
        actor["name"] = names.get(actor["id"])
    return view


def with_questions(private: PrivateStore, session: Session, view: View) -> View:
    """Gives back its words to each decision that was asked outside a run. Once they are erased, positions remain."""
    recorded = [part for part in _parts(view) if part.get("action") == "record"]
    wordings = (
        private.read_each(session, {each["id"]: question_name(each["id"]) for each in recorded}) if recorded else {}
    )
    for decision in recorded:
        if wording := wordings.get(decision["id"]):
            decision |= {key: value for key, value in wording.items() if key in decision}
            if decision["question_type"] == "choice":
                names = {str(position): outcome["value"] for position, outcome in enumerate(wording["outcomes"])}
                for part in (decision, *decision["attempts"], *decision.get("reviews", ())):
                    _name_options(part, names)
    return view


def _name_options(part: View, names: dict[str, str]) -> None:
    part |= {key: names[part[key]] for key in ("pick", "outcome", "review_outcome") if part.get(key)}
    if part.get("probabilities"):
        part["probabilities"] = {names[position]: p for position, p in part["probabilities"].items()}


def with_notes(private: PrivateStore, session: Session, inspected: View) -> View:
    noted = [part for part in _parts(inspected) if part.get("note")]
    vault = private.open(session, inspected["id"]) if noted else None
    notes = vault.read(session, (part["note"] for part in noted)) if vault else {}
    for part in noted:
        part["note"] = notes.get(part["note"])
    return inspected


def with_latest_notes(private: PrivateStore, session: Session, rows: list[Row], views: list[View]) -> None:
    """For an export: the note on each decision's last answer or override, and on its last review."""
    for column in ("note", "review_note"):
        names = {row["id"]: row[column] for row in rows if row[column]}
        notes = private.read_each(session, names) if names else {}
        for view in views:
            view[column] = notes.get(view["id"])
