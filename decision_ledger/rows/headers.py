"""Turns header cells into keys, and judges whether a record is a header at all."""

import re
import unicodedata
from collections.abc import Sequence

from decision_ledger.rows.lines import trim
from decision_ledger.rows.records import Record

_USUAL_NAMES = re.compile(
    r"(\w+_)?(id|text|message|body|subject|description|comment|content|input|question|label|category|status)"
)
_DIGITS = re.compile(r"\d+")
_VALUE = re.compile(r"[\W\d]*\d[\W\d]*|\d{4}-\d\d-\d\d.*|\S+@\S+\.\w+|https?://.*")


def key_of(header: str) -> str:
    """Lower snake case. Marks are kept with letters, since many scripts write their vowels with them."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFC", header)).lower()
    return "_".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split())


def usual_names(record: Record) -> int:
    """How many cells are names that columns often have. They only settle cases that the layout leaves open."""
    keys = (key_of(cell) for cell in record.filled if len(cell) < 30)
    return sum(key.count("_") < 2 and _USUAL_NAMES.fullmatch(key) is not None for key in keys)


def looks_like_data(record: Record, below: Sequence[Record]) -> bool:
    """Whether a cell is a value, a sentence, or much like the cells under it."""
    others = [other for other in below if list(map(trim, other.cells)) != list(map(trim, record.cells))]
    for column, cell in enumerate(map(trim, record.cells)):
        words = len(cell.split())
        if _VALUE.fullmatch(cell) or words > 6 or (words > 2 and cell.endswith((".", "!", "?"))):
            return True
        pattern = _DIGITS.sub("0", cell)
        under = (trim(other.cells[column]) for other in others if column < len(other.cells))
        if cell and not _USUAL_NAMES.fullmatch(key_of(cell)) and pattern in (_DIGITS.sub("0", c) for c in under):
            return True
    return False
