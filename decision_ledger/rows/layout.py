"""Finds a table's delimiter and header from its first records, and refuses to guess between two readings."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile, islice

from decision_ledger.rows.headers import looks_like_data, usual_names
from decision_ledger.rows.lines import MAX_TEXT, OpenText
from decision_ledger.rows.records import ONE_COLUMN, Record, declared_delimiter, read_records
from decision_ledger.rows.results import BadRow, UnreadableFile

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
_SAMPLE = 100
_TITLE_ROWS = 20
_NAME_THE_ROW = "give the header's row with --header-row"


@dataclass(frozen=True)
class Layout:
    """One way to read the top of a file."""

    delimiter: str
    records: list[Record]
    """The first records that are not blank."""
    start: int = 0
    """The header's index among them."""
    spaced: bool = False
    """Whether every record has a space after the delimiter, which then belongs to the delimiter."""
    rival: Record | None = None
    """Another record that could as well be the header."""
    broken: BadRow | None = None
    """The first record that could not be split."""

    @property
    def header(self) -> Record:
        return self.records[self.start]

    @property
    def body(self) -> list[Record]:
        return self.records[self.start + 1 :]

    @property
    def has_columns(self) -> bool:
        """Whether there are several. A data frame's index column has text but no name."""
        indexed = len(self.header.cells) == self.header.reach == 2 and any(len(each.filled) > 1 for each in self.body)
        return indexed or len(self.header.filled) > 1

    @property
    def fit(self) -> float:
        """The share of the body that splits into the header's columns."""
        fitting = sum(len(record.cells) > 1 and record.reach <= self.header.reach for record in self.body)
        return fitting / max(len(self.body), 1)

    @property
    def like_prose(self) -> bool:
        return self.spaced or self.header.spaced

    @property
    def header_is_data(self) -> bool:
        return looks_like_data(self.header, self.body)


def find_layout(
    open_text: OpenText, delimiter: str | None, header_row: int | None, *, prefer_tabs: bool, notes: list[str]
) -> Layout:
    with open_text() as text:
        delimiter = delimiter or declared_delimiter(text)
    layouts = [_sample(open_text, each, header_row) for each in ([delimiter] if delimiter else _DELIMITERS)]
    layouts = [layout for layout in layouts if layout.records]

    if header_row is None:
        tables = [table for layout in layouts if (table := _under_title(layout))]
    else:
        tables = [layout for layout in layouts if layout.has_columns]
    if tables:
        layout = _best(tables, prefer_tabs)
    else:
        # A spreadsheet pads a lone column with delimiters if it once had neighbours.
        padded = (each for each in layouts if len(each.header.cells) > len(each.header.filled) == 1)
        layout = next(padded, None) or _sample(open_text, ONE_COLUMN, header_row)
        if not layout.records or not layout.header.filled[0].strip("".join(_DELIMITERS)):
            raise UnreadableFile(
                f"row {header_row} is empty, missing or has a broken quote; {_NAME_THE_ROW}"
                if header_row
                else "it has no header that can be read; check that it is not empty and that its quotes are closed"
            )
        if header_row is None:
            layout = _one_column(layout, notes)

    if header_row is None:
        _check_header(layout)
    return layout


def _sample(open_text: OpenText, delimiter: str, header_row: int | None, *, spaced: bool = False) -> Layout:
    records: list[Record] = []
    broken = None
    length = 0
    with open_text() as text:
        found = dropwhile(lambda each: each.number < (header_row or 1), read_records(text, delimiter, spaced=spaced))
        for record in islice(found, _SAMPLE):
            if isinstance(record, BadRow):
                broken = broken or record
            else:
                records.append(record)
                length += sum(map(len, record.lines))
            if length > MAX_TEXT // 4 and len(records) > 2:
                break
    if header_row and records and records[0].number != header_row:
        records = []
    if not spaced and _all_spaced(records):
        return _sample(open_text, delimiter, header_row, spaced=True)
    return Layout(delimiter, records, spaced=spaced, broken=broken)


def _all_spaced(records: list[Record]) -> bool:
    """The header must agree. Spaces in the rows alone may be part of their text."""
    split = [record for record in records if len(record.cells) > 1 and record.cells[1]]
    return len(split) > 1 and all(record.spaced for record in split)


def _under_title(layout: Layout) -> Layout | None:
    """The layout with its header found, if this delimiter gives several columns."""
    starts = (replace(layout, start=start) for start in range(min(len(layout.records), _TITLE_ROWS)))
    wide = [each for each in starts if each.has_columns]
    if not wide:
        return None
    table = _past_wide_title(wide[0], wide[1:])
    if table.start == 0:
        return table

    # What looks like a title above a table may be the header of one column whose text holds the delimiter.
    top = table.records[0]
    if table.fit < 0.5 and not (usual_names(table.header) > 1 and not table.header_is_data):
        return None
    if len(top.cells) > 1 or (usual_names(table.header) and not table.header_is_data):
        return table
    doubts = (table.like_prose, usual_names(top) > 0, table.header_is_data, table.fit < 1)
    if sum(doubts) > 1:
        return None
    return replace(table, rival=top) if table.like_prose or usual_names(top) else table


def _past_wide_title(first: Layout, later: list[Layout]) -> Layout:
    """A title can have several cells too, as in `Exported,1 May`."""
    is_data = first.header_is_data
    if usual_names(first.header) and not is_data and first.fit >= 0.5:
        return first
    usual_reach = Counter(record.reach for record in first.records).most_common(1)[0][0]
    for other in later:
        wider = other.header.reach > first.header.reach and other.header.reach >= usual_reach
        names = usual_names(other.header) - usual_names(first.header)
        if (wider or names > (0 if is_data else 1)) and not other.header_is_data:
            if names > 0 or is_data or first.header.spaced:
                return other
            return first if usual_names(first.header) else replace(first, rival=other.header)
    return first


def _best(tables: list[Layout], prefer_tabs: bool) -> Layout:
    def rank(table: Layout) -> tuple[bool, bool, bool, int, float]:
        tabs = prefer_tabs and table.delimiter == "\t"
        return table.fit >= 0.5, tabs, not table.like_prose, -table.header.number, table.fit

    best, *others = sorted(tables, key=rank, reverse=True)
    if others and rank(others[0]) == rank(best):
        names = f"{_DELIMITERS[best.delimiter]} or by {_DELIMITERS[others[0].delimiter]}"
        raise UnreadableFile(f"its columns could be separated by {names}; choose with --delimiter")
    if best.body and best.fit < 0.5 and best.like_prose and not usual_names(best.header):
        raise UnreadableFile(
            f"row {best.header.number} does not match the rows under it, so it may not be a header; "
            f"add one, or {_NAME_THE_ROW}"
        )
    return best


def _one_column(layout: Layout, notes: list[str]) -> Layout:
    """With no columns to count, only its name tells a header from a title or a row."""
    for start, record in enumerate(layout.records[:5]):
        if usual_names(record) and (start == 0 or len(record.filled[0].split()) == 1):
            return replace(layout, start=start)
    words = [len(record.filled[0].split()) for record in layout.records[:2]]
    if words[0] > 1 and words[1:] == [1]:
        return replace(layout, rival=layout.body[0])
    notes.append(f"Row {layout.header.number} is read as the header of the only column; --header-row names another.")
    return layout


def _check_header(layout: Layout) -> None:
    number = layout.header.number
    if layout.broken and layout.broken.number < number:
        raise UnreadableFile(
            f"row {layout.broken.number} may be the header, but {layout.broken.reason}; correct it, or {_NAME_THE_ROW}"
        )
    if layout.header_is_data and usual_names(layout.header) < 2:
        raise UnreadableFile(
            f"row {number} looks like data or a title, not a header; add a row of column names, or {_NAME_THE_ROW}"
        )
    if layout.rival:
        first, second = sorted((number, layout.rival.number))
        raise UnreadableFile(f"the header could be row {first} or row {second}; {_NAME_THE_ROW}")
