import json
import os
from pathlib import Path

import pytest

from decision_ledger.domain.events import EVENT_TYPES
from decision_ledger.evidence import NotVerified
from tests.support.bundles import files_in, forged
from tests.support.release import run_released
from tests.support.workflows import SMALL, answered, claims, one_decision

TABLES = ("decisions", "actions", "changes")


@pytest.fixture
def later_history(api, history):
    """Its rows rest on entries of earlier days."""
    api.publish(one_decision(holdSeconds=1), "other")
    api.publish(claims(), "claims")
    api.settings(daily_cap=5)
    api.call("DELETE", f"/keys/{api.all('/keys')[-1]['id']}", status=204)
    api.start(SMALL | {"country": "XA"}, "claims", attributes={"region": "north"})
    api.start(SMALL, "claims", draft=True, **answered())
    old = {"decisions": api.all("/decisions", workflow="flow", outcome="refund", final=True)}
    api.as_new("reviewer").resolve(api.appeal(old), "dismiss")


def test_the_verifier_derives_what_each_list_gives(api, later_history, verify):
    shared = [{}, {"since": "2030-01-18"}, {"workflow": "flow"}, {"actor": "the admin", "until": "2030-01-17"}]
    own = {
        "decisions": [
            {"attributes": "region:north"},
            {"rule": "embargo"},
            {"draft": True},
            {"exclude_actor": "night shift"},
        ],
        "actions": [{"action": "override"}, {"action": "cancel", "since": "2030-01-17"}],
        "changes": [{"kind": "key", "since": "2030-01-18"}],
    }
    for table in TABLES:
        for filters in shared + own[table]:
            proved = verify(api.export("bundle", table=table, bundle_format=2, **filters))
            assert (proved.format, proved.table) == (2, table)
            assert proved.rows == len(api.all(f"/{table}", **filters)) > 0, (table, filters)
    assert (
        verify(api.export("bundle", {"size": 100, "seed": 1}, bundle_format=2)).rows == len(api.all("/decisions")) - 1
    )
    assert [
        verify(api.export("bundle", **each)).format for each in ({}, {"rule": "embargo"}, {"table": "actions"})
    ] == [1, 2, 2]


def test_each_changed_dropped_added_or_reordered_row_is_caught(api, later_history, verify):
    key = api.vkey
    for table in TABLES:
        content = api.export("bundle", table=table, bundle_format=2)
        files = files_in(content)
        header, *rows = files[f"{table}.csv"].splitlines(keepends=True)
        assert len(rows) == verify(forged(content, {}), key).rows > 5
        assert not [text for text in (b"night shift", b"customer") if text in b"".join(files.values())]
        for at, row in enumerate(rows):
            before, after = rows[:at], rows[at + 1 :]
            changed, swapped = (
                row.replace(b"2030-", b"2031-"),
                [*after, *before, row] if before and after else [*rows[1:], rows[0]],
            )
            for damaged in ([*before, changed, *after], before + after, [*before, row, row, *after], swapped):
                with pytest.raises(NotVerified, match=f"{table}.csv"):
                    verify(forged(content, {f"{table}.csv": b"".join([header, *damaged])}), key)


@pytest.mark.parametrize("table", TABLES[1:])
def test_the_earlier_entries_that_rows_rest_on_are_proved_too(api, later_history, verify, table):
    content = api.export("bundle", table=table, since="2030-01-18")
    earlier = files_in(content)["earlier.jsonl"]
    for changed, cause in ((b"", "lacks an earlier entry"), (earlier.replace(b"2030-", b"2029-"), "is not in the log")):
        with pytest.raises(NotVerified, match=cause):
            verify(forged(content, {"earlier.jsonl": changed}))


def test_what_no_entry_could_prove_is_refused(api):
    for order, pointer in [
        ({"filters": {"reference": "x"}, "bundle_format": 2}, "/filters/reference"),
        ({"filters": {"rule": "x"}, "bundle_format": 1}, "/filters/rule"),
        ({"table": "actions", "bundle_format": 1}, "/bundle_format"),
        ({"table": "changes", "filters": {"outcome": "x"}}, "/filters/outcome"),
    ]:
        assert api.post("/exports", {"format": "bundle"} | order, 422)["issues"][0]["pointer"] == pointer


def test_the_released_verifier_accepts_a_default_bundle_with_every_type_of_entry(tmp_path):
    """The stored ledgers' test shows that this bundle is what would be written today."""
    sample = max(Path(__file__).parents[1].glob("ledgers/schema-*")) / "sqlite.zip"
    replies = json.loads(sample.with_suffix(".json").read_text())["replies"]
    assert {json.loads(line)["type"] for line in files_in(sample.read_bytes())["entries.jsonl"].splitlines()} == set(
        EVENT_TYPES
    )
    check = f"verify_bundle({str(sample)!r}, {replies['/audit/key']['vkey']!r})"
    source = f"from decision_ledger.evidence import verify_bundle; print({check}.decisions)"
    assert int(run_released(source, tmp_path / "old", os.environ)) == len(replies["/decisions"]["items"])
