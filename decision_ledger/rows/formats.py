"""Tells a table from JSON and JSON Lines. Content decides; the extension only breaks ties."""

import json
import re
from itertools import islice
from typing import TextIO

from decision_ledger.rows.lines import trim
from decision_ledger.rows.results import UnreadableFile

FORMATS = ("csv", "tsv", "json", "jsonl")
EXTENSIONS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}

_HEAD = 2 * 1024 * 1024
_LINE = re.compile(r"[^\r\n]+")
# Stricter than a first bracket, since a header can be "[id],[text]".
_JSON_START = re.compile(r"""\{\s*(["'}]|\w+\s*:|/[/*]|$)|\[\s*([\[\]{"]|/[/*]|$|(null|true|false|[-\d.]+)\s*[,\]])""")
_JSON_LINE = re.compile(r'[\[{]$|\[?\{\s*"|"[^"]*":\s')
_MARKUP = re.compile(r"<(\?xml|!doctype|html|table)", re.IGNORECASE)


def find_format(text: TextIO, by_extension: str | None) -> str:
    head = trim(text.read(_HEAD))
    lines = list(islice(filter(None, (trim(match[0]) for match in _LINE.finditer(head))), 50))
    if _MARKUP.match(head):
        raise UnreadableFile("it is HTML or XML; export the data as CSV or JSON")
    whole = [line for line in lines if _is_json(line)]

    if len(lines) > 1 and 2 * sum(line.startswith("{") for line in whole) > len(lines):
        return "jsonl"
    if _JSON_START.match(head):
        # A document cannot go on after a line that is a whole value.
        if len(lines) > 1 and whole[:1] == lines[:1]:
            return "jsonl"
        # An indented document ends with a closing bracket on a line of its own.
        one_per_line = by_extension == "jsonl" and lines[0] != "{" and lines[0][0] == lines[-1][0] == "{"
        return "jsonl" if one_per_line else "json"
    if by_extension == "jsonl" and whole:
        return "jsonl"
    if by_extension in ("json", "jsonl") and (len(lines) < 2 or any(_JSON_LINE.match(line) for line in lines)):
        raise UnreadableFile("it does not start with a JSON array or object; remove what comes first, or give --format")
    return "tsv" if by_extension == "tsv" else "csv"


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
