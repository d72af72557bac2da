"""Decisions for an export, as plain values: a model for each would take most of an export's time."""

from collections import defaultdict
from datetime import datetime

import orjson

from decision_ledger.client.records import Decision
from decision_ledger.domain import events as ev
from decision_ledger.domain import ids, text_names
from decision_ledger.domain.workflows.attributes import as_pairs
from decision_ledger.evidence.sheets import json_cell
from decision_ledger.projections.decision_fields import FIELDS
from decision_ledger.projections.decisions import fields_of
from decision_ledger.projections.private_text import worded
from decision_ledger.projections.views import as_json
from decision_ledger.store.entries import data_in
from decision_ledger.store.log import how_many_fit
from decision_ledger.store.private import PrivateStore, sizes_of
from decision_ledger.store.tables import Row, Session

_NOTES = ("note", "review_note")
_AS_JSON = ("input", "outputs")


def columns(with_input: bool) -> dict[str, type]:
    usual = {field.name: field.type for field in FIELDS if field.exported}
    return usual | dict.fromkeys(_AS_JSON if with_input else (), str)


def plain(row: Row) -> Row:
    """Gives a decision as the API does, with its verdict. Its notes are still the names of their private texts."""
    entry = orjson.loads(row["state"])
    decision = fields_of(row, entry["data"], entry["time"])
    decision["note"], decision["review_note"], decision["verdict"] = row["note"], row["review_note"], row["verdict"]
    return decision


def flat(decision: Row) -> Row:
    """Makes each value fit one cell, in place."""
    actor, threshold = decision["actor"], decision["threshold"]
    decision["actor"], decision["actor_name"] = actor and actor["id"], actor and actor.get("name")
    decision["threshold"], decision["attributes"] = threshold and threshold["value"], as_pairs(decision["attributes"])
    if decision.get("input") is not None:
        decision |= {name: json_cell(decision[name]) for name in _AS_JSON}
    return decision


async def with_private_text(session: Session, private: PrivateStore, decisions: list[Row]) -> list[Row]:
    """Adds own ids, names, notes, and the words of questions that were asked outside a run."""
    vaults = await private.open_all(session, [each["id"] for each in decisions], only_with_ids=True)
    names = await private.names(session, {each["actor"]["id"] for each in decisions if each["actor"]})
    wanted = {
        each["id"]: [each["note"], each["review_note"], text_names.question(each["id"])]
        for each in decisions
        if each["note"] or each["review_note"] or not each["run_id"]
    }
    texts = await private.read_all(session, {id: filter(None, each) for id, each in wanted.items()})

    def filled(decision: Row) -> Row:
        id, actor = decision["id"], decision["actor"]
        if vault := vaults.get(id):
            decision = decision | {"subject": vault.subject, "reference": vault.reference}
        if actor:
            decision = decision | {"actor": actor | {"name": names.get(actor["id"])}}
        if id in wanted:
            decision = decision | {name: texts.get(id, {}).get(decision[name]) for name in _NOTES}
            if wording := texts.get(id, {}).get(text_names.question(id)):
                decision = orjson.loads(as_json(worded(Decision(**decision), wording)))
        return decision

    return list(map(filled, decisions))


async def with_inputs(
    session: Session, private: PrivateStore, decisions: list[Row], now: datetime, most_bytes: int
) -> list[Row]:
    """Gives the first few, as many as fit. Each has `input` and `outputs`, which are null if they are gone."""
    sizes = await sizes_of(session, stems := [ids.stem(each["id"]) for each in decisions])
    decisions = decisions[: how_many_fit((sizes.get(stem, 0) for stem in stems), most_bytes)]
    run_ids = list({each["run_id"] for each in decisions if each["run_id"]})
    outputs = defaultdict[str, dict[str, str]](dict)
    sql = "SELECT state FROM events WHERE run_id = ANY(?) AND topic = ? ORDER BY sequence"
    for done in (data_in(row["state"]) for row in await session.all(sql, run_ids, ev.StepCompleted.TOPIC)):
        outputs[done["run_id"]][text_names.output(done["task_id"])] = done["node"]
    texts = await private.read_all(session, {id: [text_names.INPUT, *outputs[id]] for id in run_ids}, now)
    copies = await private.read_all(session, {each["id"]: [text_names.appeal(each["id"])] for each in decisions}, now)

    def filled(decision: Row) -> Row:
        run_id = decision["run_id"] or ""
        kept = texts.get(run_id) or next(iter(copies.get(decision["id"], {}).values()), {})
        by_node = {node: kept[name] for name, node in outputs[run_id].items() if name in kept}
        input = kept.get(text_names.INPUT)
        return decision | {"input": input, "outputs": None if input is None else by_node}

    return list(map(filled, decisions))
