"""What the layer contracts in `pyproject.toml` cannot see, since it is not an import."""

import re
from pathlib import Path
from typing import get_type_hints

import decision_ledger
from decision_ledger.client import arguments
from decision_ledger.client.records import Decision
from decision_ledger.evidence import bundle, sheets
from decision_ledger.evidence.derivation import matcher
from decision_ledger.projections.decision_fields import FIELDS, FILTERS

PACKAGE = Path(decision_ledger.__file__).parent
SCOPE = {"since", "until", "as_of"}


def files_with(pattern, *layers):
    files = [file for layer in layers for file in (PACKAGE / layer).rglob("*.py")]
    assert files
    return [file.name for file in files if re.search(pattern, file.read_text(encoding="utf-8"))]


def test_the_domain_reads_no_clock():
    assert files_with(r"\.(now|today|create_timestamp)\(", "domain") == []


def test_sql_stays_out_of_use_cases_routes_and_commands():
    statement = r"session\.(all|execute)\(|SELECT "
    assert files_with(statement, "application", "delivery", "api", "cli") == []
    assert "recorder.py" in files_with(statement, "store")


def test_each_field_of_a_decision_is_in_its_view_and_each_filter_in_the_client():
    only_in_exports = {"actor_name", "note", "review_note", "verdict"}
    assert {field.name for field in FIELDS} - set(Decision.model_fields) == only_in_exports
    assert all(field.stored or filter.test == "run" for field, filter in FILTERS.values())
    assert set(get_type_hints(arguments.DecisionFilters)) == {*FILTERS, *SCOPE, "subject", "reference"}


def test_the_table_of_fields_still_has_all_that_a_bundle_of_format_1_needs():
    exported = [(field.name, field.type) for field in FIELDS if field.exported]
    assert [each for each in exported if each[0] in sheets.COLUMNS] == list(sheets.COLUMNS.items())
    assert set(bundle.FILTERS) <= {*FILTERS, *SCOPE}


def test_the_verifier_tests_the_same_column_as_the_table_for_each_filter_of_format_1():
    values = {
        "equal": ("a", "a", "b"),
        "person": (["a"], "a", "b"),
        "at_least": (0.5, 0.5, 0.4),
        "at_most": (0.5, 0.5, 0.6),
    }
    for name in set(bundle.FILTERS) - SCOPE:
        field, filter = FILTERS[name]
        wanted, fitting, other = values[filter.test]
        assert [matcher({name: wanted})({field.name: each}) for each in (fitting, other)] == [True, False], name
