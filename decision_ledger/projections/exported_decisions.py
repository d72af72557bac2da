"""Reads decisions for an export, with their private text."""

from collections import defaultdict
from datetime import datetime

from decision_ledger.domain import events as ev
from decision_ledger.domain import ids, text_names
from decision_ledger.projections import history
from decision_ledger.projections.decision_columns import FROM_ROW, INPUTS
from decision_ledger.projections.decision_fields import FIELDS
from decision_ledger.projections.paging import Listed, Window
from decision_ledger.projections.run_filters import Filters
from decision_ledger.store.entries import data_in
from decision_ledger.store.log import how_many_fit
from decision_ledger.store.private import PrivateStore, sizes_of
from decision_ledger.store.tables import Row, Session

_STORED = (*FROM_ROW, "changed", "run_id")
_LARGE_ENTRY = 8192
_SELECT = f"""
    SELECT {", ".join(f"t.{name}" for name in _STORED)}, (
        SELECT substr(state, 1, {_LARGE_ENTRY}) FROM events e WHERE e.tenant = t.tenant AND e.sequence = t.sequence
    ) AS state FROM decisions t
"""


def columns(with_input: bool) -> dict[str, type]:
    usual = {field.name: field.type for field in FIELDS if field.exported}
    return usual | dict.fromkeys(INPUTS if with_input else (), str)


async def page(session: Session, tenant: str, window: Window, filters: Filters, position: int) -> Listed:
    """Weighing entries first takes as long as reading them, so that is done only for a page that has a large one."""
    listed = await history.rows(session, tenant, window, filters, position, newest_first=False, select=_SELECT)
    if any(len(row["state"]) == _LARGE_ENTRY for row in listed.rows):
        return await history.rows(session, tenant, window, filters, position, newest_first=False)
    return listed


async def add_private_text(session: Session, private: PrivateStore, rows: list[Row]) -> None:
    """Adds own ids, `actor_name`, and the `wording` of a question outside a run. Notes replace their names."""
    by_id = {row["id"]: row for row in rows}
    vaults = await private.open_all(session, by_id, only_with_ids=True)
    names = await private.names(session, {row["actor"] for row in rows if row["actor"]})
    wanted = {
        row["id"]: {"note": row["note"], "review_note": row["review_note"], "wording": text_names.question(row["id"])}
        for row in rows
        if row["note"] or row["review_note"] or not row["run_id"]
    }
    texts = await private.read_all(session, {id: filter(None, each.values()) for id, each in wanted.items()})
    for id, vault in vaults.items():
        by_id[id] |= {"subject": vault.subject, "reference": vault.reference}
    for id, each in wanted.items():
        by_id[id] |= {column: texts.get(id, {}).get(name) for column, name in each.items()}
    for row in rows if names else ():
        row["actor_name"] = names.get(row["actor"])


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
