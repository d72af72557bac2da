"""Decisions as flat rows, and rows as CSV that a spreadsheet opens safely."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from heapq import nsmallest
from typing import Any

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
"""What entries alone say of a decision. Bundles of format 1 have exactly these, so they can never change."""

_FORMULA_STARTS = frozenset("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if value.__class__ is not str:
        return ("true" if value else "false") if value.__class__ is bool else repr(value)
    guard = "'" if value.lstrip(" ")[:1] in _FORMULA_STARTS else ""
    return '"' + guard + str.replace(value, '"', '""') + '"'


def csv_line(values: Iterable[Any]) -> bytes:
    """Written out rather than left to `csv`, since a verifier must get the same bytes on every version of Python."""
    return (",".join(map(_cell, values)) + "\r\n").encode()


def csv_header(columns: Iterable[str]) -> bytes:
    # Excel needs the mark to recognise UTF-8.
    return codecs.BOM_UTF8 + csv_line(columns)


def drawn(ids: Iterable[str], size: int, seed: int | str) -> Sequence[str]:
    """A sample that anyone can draw again: the ids whose SHA-256, after the seed and a colon, is lowest."""
    return nsmallest(size, ids, key=lambda id: sha256(f"{seed}:{id}".encode()).digest())
