"""Reads what one cell of a row says: a text, a subject or an outcome."""

import re
from decimal import Decimal
from typing import Any

import orjson

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def text_in(row: Any, column: str | None) -> str | None:
    """Gives a cell as text, or None if it is blank."""
    value = row.get(column) if column and isinstance(row, dict) else None
    if isinstance(value, dict | list):
        raise ValueError(f"'{column}' must be a single value")
    return (
        None if value is None else (value if isinstance(value, str) else orjson.dumps(value).decode()).strip() or None
    )


def subject_in(row: Any, column: str | None) -> str | None:
    """A row without its subject is refused, since no erasure could find it."""
    if column and not (text_in(row, column) and type(row[column]) in (str, int)):
        raise ValueError(f"it has no subject in '{column}'")
    return text_in(row, column)


def only_fit(cell: str, outcomes: list[str]) -> str | None:
    """Returns the outcome that a spreadsheet could have turned into this cell, unless there are several."""
    fitting = [outcome for outcome in outcomes if _meaning(outcome) == _meaning(cell)]
    return fitting[0] if len(fitting) == 1 else None


def _meaning(text: str) -> Decimal | str:
    text = text.strip()
    # `1,000` is one in some countries and a thousand in others.
    if _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", "."))
    return text.casefold()
