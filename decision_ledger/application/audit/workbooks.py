"""Writes an export as an Excel workbook."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xlsxwriter import Workbook

from decision_ledger.application.audit.export_formats import Cells, Columns
from decision_ledger.domain.errors import Failure

MOST_ROWS = 2**20 - 1
"""A sheet has one more, for its header."""
_LONGEST_TEXT = 32_767
_TIMES = ("created_at", "time")
_CUT = " [cut here: export JSON Lines for the whole text]"


class _Sheet:
    def __init__(self, book: Workbook, name: str, headings: Iterable[str]) -> None:
        self._sheet, self._rows, self.texts_cut = book.add_worksheet(name), 1, 0
        self._time, self._plain = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}), book.add_format()
        self._headings, bold = list(headings), book.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for column, heading in enumerate(self._headings):
            self._sheet.set_column(column, column, 28 if heading.endswith("id") else 20)
            self._sheet.write_string(0, column, heading, bold)

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        for cells in rows:
            for column, value in enumerate(cells):
                if value is not None and self._write(column, value):
                    raise Failure(f"Row {self._rows + 1} does not fit a workbook.")
            self._rows += 1

    def _write(self, column: int, value: Any) -> Any:
        """Gives the library's code, which is 0 unless something was lost."""
        sheet, row = self._sheet, self._rows
        if isinstance(value, bool):
            return sheet.write_boolean(row, column, value)
        if not isinstance(value, str):
            return sheet.write_number(row, column, value)
        if self._headings[column] in _TIMES:
            return sheet.write_datetime(row, column, datetime.fromisoformat(value), self._time)
        # Excel counts a character beyond the basic plane twice.
        if len(value) > _LONGEST_TEXT // 2 and len(units := value.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
            value = units[: 2 * (_LONGEST_TEXT - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
            self.texts_cut += 1
        if value.startswith("<r>"):  # The library would take this for formatted text of its own, and not escape it.
            return sheet.write_rich_string(row, column, value[:1], self._plain, value[1:])
        return sheet.write_string(row, column, value)


async def as_workbook(pages: Cells, columns: Columns, table: str, about: Mapping[str, Any]) -> AsyncIterator[bytes]:
    """A workbook is a zip that is put together at the end, so it waits in a temporary folder until then."""
    with TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True}
        book = Workbook(file := Path(folder, "export.xlsx"), options)
        try:
            rows, notes = _Sheet(book, table, columns), _Sheet(book, "about", ("name", "value"))
            async for page in pages:
                await asyncio.to_thread(rows.add, zip(*page, strict=True))
            notes.add([*about.items(), ("time zone", "UTC"), ("texts cut", rows.texts_cut)])
        finally:
            await asyncio.to_thread(book.close)
        with file.open("rb") as written:
            while chunk := await asyncio.to_thread(written.read, 2**20):
                yield chunk
