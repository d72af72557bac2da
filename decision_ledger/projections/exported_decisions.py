"""Reads decisions for an export, with their private text."""

from collections import defaultdict
from datetime import datetime
from itertools import starmap

from decision_ledger.domain import events as ev
from decision_ledger.domain import ids, text_names
from decision_ledger.projections import history
from decision_ledger.projections.decision_columns import FROM_ROW, INPUTS, each_row, sliced
from decision_ledger.projections.decision_fields import FIELDS
from decision_ledger.projections.paging import Window
from decision_ledger.projections.run_filters import Filters
from decision_ledger.store.entries import data_in
from decision_ledger.store.log import how_many_fit
from decision_ledger.store.private import PrivateStore, sizes_of
from decision_ledger.store.tables import Columns, Row, Session, in_columns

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


async def page(
    session: Session, tenant: str, window: Window, filters: Filters, position: int
) -> tuple[Columns, str | None]:
    """Gives where the next page begins, too. One with a large entry or a later change is read again, row by row."""
    listing = await history.AsOf(tenant, filters, position).listing(session)
    found = await listing.columns(session, window, _SELECT, names := (*_STORED, "state"))
    if max(found["changed"], default=0) <= position and _LARGE_ENTRY not in map(len, found["state"]):
        return found, str(found["sequence"][-1]) if len(found["id"]) == window.limit else None
    listed = await history.rows(session, tenant, window, filters, position, newest_first=False)
    return in_columns(listed.rows, names), listed.next


async def with_private_text(session: Session, private: PrivateStore, page: Columns) -> Columns:
    """Adds own ids, `actor_name`, and the `wording` of a question outside a run. Notes replace their names."""
    vaults = await private.open_all(session, page["id"], only_with_ids=True)
    names = await private.names(session, set(filter(None, page["actor"])))
    wanted = {
        id: {"note": note, "review_note": review_note, "wording": text_names.question(id)}
        for id, note, review_note, run_id in each_row(page, "id", "note", "review_note", "run_id")
        if note or review_note or not run_id
    }
    texts = await private.read_all(session, {id: filter(None, each.values()) for id, each in wanted.items()})
    by_id = {
        column: {id: kept.get(wanted[id][column]) for id, kept in texts.items()}
        for column in ("note", "review_note", "wording")
    }
    by_id["subject"] = {id: vault.subject for id, vault in vaults.items()}
    by_id["reference"] = {id: vault.reference for id, vault in vaults.items()}
    added = {column: list(map(values.get, page["id"])) for column, values in by_id.items()}
    return page | added | {"actor_name": list(map(names.get, page["actor"]))}


async def with_inputs(
    session: Session, private: PrivateStore, page: Columns, now: datetime, most_bytes: int
) -> Columns:
    """Gives the first few, as many as fit. Each has `input` and `outputs`, which are null if they are gone."""
    sizes = await sizes_of(session, stems := list(map(ids.stem, page["id"])))
    page = sliced(page, 0, how_many_fit((sizes.get(stem, 0) for stem in stems), most_bytes))
    run_ids, outputs = list(set(filter(None, page["run_id"]))), defaultdict[str, dict[str, str]](dict)
    sql = "SELECT state FROM events WHERE run_id = ANY(?) AND topic = ? ORDER BY sequence"
    for done in (data_in(row["state"]) for row in await session.all(sql, run_ids, ev.StepCompleted.TOPIC)):
        outputs[done["run_id"]][text_names.output(done["task_id"])] = done["node"]
    texts = await private.read_all(session, {id: [text_names.INPUT, *outputs[id]] for id in run_ids}, now)
    copies = await private.read_all(session, {id: [text_names.appeal(id)] for id in page["id"]}, now)

    def kept_for(id: str, run_id: str) -> Row:
        kept = texts.get(run_id) or next(iter(copies.get(id, {}).values()), {})
        by_node = {node: kept[name] for name, node in outputs[run_id].items() if name in kept}
        input = kept.get(text_names.INPUT)
        return {"input": input, "outputs": None if input is None else by_node}

    return page | in_columns(list(starmap(kept_for, each_row(page, "id", "run_id"))), INPUTS)
