"""Derives decisions from entries alone. It shares no code with the service's projections, which it checks."""

import sqlite3
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import orjson

from decision_ledger.evidence.errors import NotVerified
from decision_ledger.evidence.sheets import COLUMNS

Row = dict[str, Any]

_IN_MEMORY = 1000
_LARGEST_ROW = 16 * 1024
_SCALARS = frozenset((str, int, float, bool, type(None)))
_SAME = ("workflow", "node", "outcome", "action", "adapter", "model", "cause", "decided_by", "final")
_ANSWERS = ("ledger.escalation.approved", "ledger.escalation.rejected", "ledger.override.applied")


def _change(type: str, data: Row) -> Row | None:
    if type == "ledger.decision.finalized" or (type == "ledger.run.routed" and "decision_id" in data):
        ruling = {"outcome": data.get("outcome"), "edge": data.get("edge"), "decided_by": data.get("decided_by")}
        return ruling if type == "ledger.run.routed" else ruling | {"final": True}
    if type in _ANSWERS:
        return {"actor": data["actor"]["id"]}
    return {"review_outcome": data["outcome"]} if type == "ledger.decision.reviewed" else None


def _small(row: Row) -> Row:
    """Rows are held before the entries are known to be genuine, so none may be able to fill memory."""
    if not _SCALARS.issuperset(map(type, row.values())) or len(orjson.dumps(row)) > _LARGEST_ROW:
        raise ValueError("not a decision's row")
    return row


class Derivation:
    """Takes entries in order, and then gives decisions in order. Its memory is flat: older ones wait on disk."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, Row] = OrderedDict()
        self._older = tempfile.TemporaryFile()  # noqa: SIM115
        self._late = sqlite3.connect("")  # a temporary file too
        self._late.execute("CREATE TABLE changes (id, sequence, change, PRIMARY KEY (id, sequence)) WITHOUT ROWID")
        self._any_late = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._older.close()
        self._late.close()

    def take(self, sequence: int, entry: Row) -> None:
        type, data = entry["type"], entry["data"]
        if type == "ledger.decision.made":
            row = {name: data.get(name) for name in COLUMNS}
            row["id"], row["sequence"], row["created_at"] = data["decision_id"], sequence, entry["time"]
            row["threshold"], row["actor"], row["final"] = data["threshold"] and data["threshold"]["value"], None, False
            self._recent[row["id"]] = _small(row)
            if len(self._recent) > _IN_MEMORY:
                self._older.write(orjson.dumps(self._recent.popitem(last=False)[1], option=orjson.OPT_APPEND_NEWLINE))
        elif change := _change(type, data):
            if row := self._recent.get(data["decision_id"]):  # type: ignore[assignment]
                row.update(_small(change))
            else:
                self._any_late = True
                self._late.execute(
                    "INSERT INTO changes VALUES (?, ?, ?)", (data["decision_id"], sequence, orjson.dumps(change))
                )

    def rows(self) -> Iterator[Row]:
        self._older.seek(0)
        for line in self._older:
            row = orjson.loads(line)
            if self._any_late:
                for (change,) in self._late.execute(
                    "SELECT change FROM changes WHERE id = ? ORDER BY sequence", (row["id"],)
                ):
                    row.update(orjson.loads(change))
            yield row
        yield from self._recent.values()


def matcher(filters: Mapping[str, Any]) -> Callable[[Row], bool]:
    """Times are compared as text, which their one fixed form allows. `as_of` is for the caller to apply."""
    tests = [_test(name, wanted) for name, wanted in filters.items() if name != "as_of"]
    return lambda row: all(test(row) for test in tests)


def _test(name: str, wanted: Any) -> Callable[[Row], Any]:
    if name in _SAME or name == "run":
        column = "run_id" if name == "run" else name
        return lambda row: row[column] == wanted
    match name:
        case "actor":
            return lambda row: row["actor"] in wanted
        case "since":
            return lambda row: row["created_at"] >= wanted
        case "until":
            return lambda row: row["created_at"] < wanted
        case "min_confidence":
            return lambda row: row["confidence"] is not None and row["confidence"] >= wanted
        case "max_confidence":
            return lambda row: row["confidence"] is not None and row["confidence"] <= wanted
    raise NotVerified("The bundle has a filter that this verifier does not know. Use a newer release.")
