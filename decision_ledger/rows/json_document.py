"""Finds the rows of a JSON document: an array, an array wrapped in an object, or one object."""

from collections.abc import Iterator
from typing import Any, TextIO

from decision_ledger.rows.json_scanner import Scanner
from decision_ledger.rows.json_values import parse_row
from decision_ledger.rows.lines import OpenText
from decision_ledger.rows.results import BadRow, Row, UnreadableFile

_CHOOSE = "save just the array of rows, or put [ ] around the object to make it one row"


class JsonDocument:
    """Checks the whole structure first: repairing a file changes its digest, so rows sent before would run twice."""

    def __init__(self, open_text: OpenText, notes: list[str]) -> None:
        self._only_row: Row | None = None
        with open_text() as text:
            scanner = Scanner(text)
            if scanner.accept("["):
                count = sum(1 for _ in scanner.elements())
                _expect_end(scanner)
                if not count:
                    raise UnreadableFile("its array is empty; export the rows again")
                return
            if scanner.peek() != "{":
                raise UnreadableFile("it does not start with a JSON array or object; name its format with --format")
            if _wraps_rows(scanner):
                notes.append("The rows are read from the array under the object's only key.")
                return
        with open_text() as text:
            self._only_row = _only_row(Scanner(text))
        notes.append("The file holds one object, which is read as one row.")

    def rows(self, text: TextIO) -> Iterator[Row | BadRow]:
        if self._only_row:
            yield self._only_row
            return
        scanner = Scanner(text)
        if not scanner.accept("["):
            _enter_wrapped_array(scanner)
        for number, element in enumerate(scanner.elements(), 1):
            yield parse_row(number, element)


def _enter_wrapped_array(scanner: Scanner) -> bool:
    if not scanner.accept("{") or scanner.peek() != '"':
        return False
    scanner.value()
    return scanner.accept(":") and scanner.accept("[")


def _wraps_rows(scanner: Scanner) -> bool:
    if not _enter_wrapped_array(scanner):
        return False
    objects = sum(element is None or element.startswith("{") for element in scanner.elements())
    if not objects or not scanner.accept("}"):
        return False
    _expect_end(scanner)
    return True


def _only_row(scanner: Scanner) -> Row:
    text = scanner.value()
    _expect_end(scanner)
    row = parse_row(1, text)
    if isinstance(row, BadRow):
        raise UnreadableFile(f"it holds one object that cannot be a row ({row.reason}); save an array of rows")
    # An order with its items has the same shape as a page of results with its count.
    if _holds_records(row.value):
        raise UnreadableFile(f"its object holds an array among other things, so it could be one row or many; {_CHOOSE}")
    # Rows keyed by id, and tables saved column by column, have no plain value at the top.
    if all(isinstance(member, dict | list) for member in row.value.values()):
        raise UnreadableFile(f"its object has no text or number of its own, so it could be one row or many; {_CHOOSE}")
    return row


def _holds_records(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_records(member) for member in value.values())
    return isinstance(value, list) and any(isinstance(item, dict | list) for item in value)


def _expect_end(scanner: Scanner) -> None:
    if scanner.peek():
        raise scanner.broken("more follows the first value (JSON Lines needs one whole value on each line)")
