import json

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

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


_SCALARS = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text()
_KEYS = st.text(st.characters(max_codepoint=127)) | st.text()


@settings(derandomize=True, database=None, deadline=None)
@given(st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner), max_leaves=10))
def test_the_quick_way_agrees_with_the_reference(value):
    assert canonical(value) == rfc8785.dumps(value)


def test_every_character_is_escaped_as_the_reference_does():
    text = "".join(chr(code) for code in range(0x11000) if not 0xD800 <= code <= 0xDFFF)
    assert canonical([text]) == rfc8785.dumps([text])
