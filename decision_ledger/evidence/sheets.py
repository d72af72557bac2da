"""Writes decisions as flat rows of CSV that a spreadsheet opens safely."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from heapq import nsmallest
from typing import Any

import orjson

COLUMNS: Mapping[str, type] = {
    "id": str,
    "sequence": int,
    "created_at": str,
    "run_id": str,
    "workflow": str,
    "workflow_version": int,
    "draft": bool,
    "node": str,
    "question_type": str,
    "adapter": str,
    "model": str,
    "calibrated": bool,
    "pick": str,
    "value": float,
    "confidence": float,
    "threshold": float,
    "cause": str,
    "doubt": str,
    "action": str,
    "outcome": str,
    "edge": str,
    "decided_by": str,
    "actor": str,
    "final": bool,
    "review_outcome": str,
    "input_hash": str,
    "state_hash": str,
}
"""These columns follow from entries alone. Bundles of format 1 have exactly these, so they can never change."""

COLUMNS_2: Mapping[str, type] = {
    **COLUMNS,
    **dict.fromkeys(("verdict", "rule", "supplied_by", "attributes", "corrected_outcome"), str),
}
"""Bundles of format 2 have these."""

# Where a spreadsheet could see a formula begin: at the start or, if it splits on semicolons or tabs, inside the text.
_SIGNS = "-=+@\uff1d\uff0b\uff0d\uff20"
_FORMULA = re.compile(f'^(?= *[{_SIGNS}\t\r\n])|(?<=[;\t\r\n])(?=[ "]*[{_SIGNS}])')
_PLAIN = re.compile(r"[0-9A-Za-z][-0-9A-Za-z_:. ]*").fullmatch  # most text is, and this is much quicker


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if value.__class__ is not str:
        return ("true" if value else "false") if value.__class__ is bool else repr(value)
    return '"' + (str(value) if _PLAIN(value) else _FORMULA.sub("'", value).replace('"', '""')) + '"'


def json_cell(value: Any) -> str:
    """Writes JSON in a form that needs no guarding against formulas, which would change the value."""
    text = orjson.dumps(value).decode()
    return text.replace(";", "\\u003b") if _FORMULA.search(text) else text


def csv_line(values: Iterable[Any]) -> bytes:
    """Formats a row without `csv`, since a verifier must get the same bytes on every version of Python."""
    return (",".join(map(_cell, values)) + "\r\n").encode()


def csv_lines(rows: Sequence[Sequence[Any]]) -> bytes:
    return b"".join(map(csv_line, rows))


def csv_header(columns: Iterable[str]) -> bytes:
    # Excel needs the mark to recognise UTF-8.
    return codecs.BOM_UTF8 + csv_line(columns)


def drawn(ids: Iterable[str], size: int, seed: int | str) -> Sequence[str]:
    """Draws a sample that anyone can repeat: the ids whose SHA-256, after the seed and a colon, is lowest."""
    return nsmallest(size, ids, key=lambda id: sha256(f"{seed}:{id}".encode()).digest())
