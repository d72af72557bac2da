"""Writes decisions as flat rows of CSV that a spreadsheet opens safely."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from heapq import nsmallest
from itertools import groupby
from types import NoneType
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
_PLAIN_TEXT = r"[0-9A-Za-z][-0-9A-Za-z_:. ]*+"
_PLAIN = re.compile(_PLAIN_TEXT).fullmatch  # most text is, and this is much quicker
_ALL_PLAIN = re.compile(f'{_PLAIN_TEXT}(?:"\0"{_PLAIN_TEXT})*+').fullmatch
_GLANCE = 20
"""If the first this many texts all differ, the rest are taken to."""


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


def csv_lines(columns: Sequence[Sequence[Any]]) -> bytes:
    """Gives each row's `csv_line`. It goes by columns, most of which have few values or only plain ones."""
    if not (count := len(columns[0])):
        return b""
    parts: list[Iterable[str]] = []
    for is_constant, neighbours in groupby(columns, _is_constant):
        if is_constant:
            parts.append([",".join(_cell(column[0]) for column in neighbours)] * count)
        else:
            parts += map(_cells, neighbours)
    return "\r\n".join([*map(",".join, zip(*parts, strict=True)), ""]).encode()


def _is_constant(column: Sequence[Any]) -> bool:
    if (first := column[0]) != column[-1] or column.count(first) < len(column):
        return False
    # Equal numbers can be written differently: 1, 1.0 and true, or 0.0 and -0.0.
    return first is None or type(first) is str or ((first != 0 or first is False) and len(set(map(type, column))) == 1)


def _cells(column: Sequence[Any]) -> Iterable[str]:
    kinds = set(map(type, column))
    if kinds in ({int}, {float}):
        return map(repr, column)
    if not (kinds <= {str, NoneType} or kinds <= {bool, NoneType}):  # As keys, 1, 1.0 and true would be the same.
        return map(_cell, column)
    if kinds == {str} and len(set(column[:_GLANCE])) == _GLANCE and _ALL_PLAIN(joined := '"\0"'.join(column)):
        cells = f'"{joined}"'.split("\0")
        if len(cells) == len(column):
            return cells
    return map({value: _cell(value) for value in set(column)}.__getitem__, column)


def csv_header(columns: Iterable[str]) -> bytes:
    # Excel needs the mark to recognise UTF-8.
    return codecs.BOM_UTF8 + csv_line(columns)


def drawn(ids: Iterable[str], size: int, seed: int | str) -> Sequence[str]:
    """Draws a sample that anyone can repeat: the ids whose SHA-256, after the seed and a colon, is lowest."""
    return nsmallest(size, ids, key=lambda id: sha256(f"{seed}:{id}".encode()).digest())
