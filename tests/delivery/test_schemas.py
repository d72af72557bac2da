"""`published-schemas.json` is what subscribers were promised. To add to it: `python -m tests.delivery.test_schemas`."""

import json
import sqlite3
from contextlib import closing
from copy import deepcopy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from decision_ledger.delivery.schemas import schemas
from decision_ledger.domain.events import EVENT_TYPES

PUBLISHED = Path(__file__).with_name("published-schemas.json")
MADE = "ledger.decision.made"


def breaks(then, now, at=""):
    """All that may change: new types, new optional fields, new known values, and descriptions."""
    name = at.rpartition("/")[2]
    if isinstance(then, dict) and isinstance(now, dict):
        is_map = name in ("", "properties", "$defs")
        keys = then.keys() if is_map else (then.keys() | now.keys()) - {"description"}
        return [each for key in keys for each in breaks(then.get(key, ...), now.get(key, ...), f"{at}/{key}")]
    if isinstance(then, list) and isinstance(now, list):
        if name in ("examples", "required"):
            return [] if (set(then) <= set(now) if name == "examples" else set(then) == set(now)) else [at]
        if len(then) == len(now):
            return [
                each
                for index, pair in enumerate(zip(then, now, strict=True))
                for each in breaks(*pair, f"{at}/{index}")
            ]
    return [] if then == now else [at]


def test_no_published_schema_has_changed_incompatibly():
    published = json.loads(PUBLISHED.read_text())
    assert breaks(published, schemas()) == []
    assert breaks(schemas(), published) == [], "publish what is new: see this file's first line"


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        (lambda data: data["properties"].update(new={"type": "string"}), False),
        (lambda data: data["properties"]["action"]["examples"].append("new"), False),
        (lambda data: data["properties"].pop("edge"), True),
        (lambda data: data["properties"]["adapter"].update(type="integer"), True),
        (lambda data: data["properties"]["pick"]["anyOf"].append({"type": "integer"}), True),
        (lambda data: data["properties"]["action"]["examples"].pop(), True),
        (lambda data: data["required"].append("edge"), True),
        (lambda data: data["required"].pop(), True),
        (lambda data: data.update(additionalProperties=False), True),
    ],
)
def test_what_counts_as_incompatible(change, is_break):
    changed = deepcopy(schemas())
    change(changed[MADE]["properties"]["data"])
    assert bool(breaks(schemas(), changed)) is is_break


def test_the_served_schemas_accept_every_stored_entry_and_no_misshapen_one(api):
    served, entries = api.get("/events/schemas"), []
    for dump in Path(__file__).parents[1].glob("ledgers/schema-*/sqlite.sql"):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(dump.read_text(encoding="utf-8"))
            entries += [json.loads(state) for (state,) in connection.execute("SELECT state FROM events")]
    assert {entry["type"] for entry in entries} == set(served) == set(EVENT_TYPES)
    for schema in served.values():
        Draft202012Validator.check_schema(schema)
    for entry in entries:
        Draft202012Validator(served[entry["type"]]).validate(entry)

    made, accepts = next(each for each in entries if each["type"] == MADE), Draft202012Validator(served[MADE]).is_valid
    assert accepts(made | {"data": made["data"] | {"later": 1, "action": "later"}})
    assert not accepts(made | {"data": made["data"] | {"confidence": "high"}})
    assert not accepts(made | {"data": {}})


if __name__ == "__main__":
    if PUBLISHED.exists() and (broken := breaks(json.loads(PUBLISHED.read_text()), schemas())):
        raise SystemExit(f"Incompatible: {broken}")
    lines = (f"{json.dumps(type)}: {json.dumps(schema)}" for type, schema in schemas().items())
    PUBLISHED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
