import json

import pytest

from decision_ledger.store.canonical import canonical


@pytest.mark.parametrize(
    "value", [{"b": [1.0, 1e-6, True, None], "a": "\u20ac\n"}, {"\U0001f600": 1, "\uffff": 2, "": {}}, [[], 2**53 - 1]]
)
def test_a_long_integer_changes_nothing_else_about_the_form(value):
    assert (
        canonical([2**64 - 1, value, -(2**53)]) == b"[18446744073709551615," + canonical(value) + b",-9007199254740992]"
    )
    assert json.loads(canonical(value)) == value


def test_keys_sort_by_utf_16_and_numbers_print_as_in_javascript():
    assert canonical({"\uffff": 1.0, "\U0001f600": 1e-6}).decode() == '{"\U0001f600":0.000001,"\uffff":1}'
