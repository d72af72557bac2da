"""The columns of a file that say more about a run than its input."""

from collections.abc import Sequence
from typing import Any

from decision_ledger.domain.errors import Failure
from decision_ledger.rows import BadRow, Row, column_key
from decision_ledger.rows.cells import subject_in, text_in


def column_named(flag: str, name: str, columns: Sequence[str] | None) -> str:
    """A table's columns are known by their keys. A JSON file has no `columns`, and its fields keep their names."""
    if columns and (name := column_key(name)) not in columns:
        raise Failure(f"{flag} must be one of the columns: {', '.join(columns)}.")
    return name


class Columns:
    def __init__(
        self,
        columns: Sequence[str] | None,
        subject: str | None,
        reference: str | None,
        attributes: Sequence[str],
        pick: str | None,
        confidence: str | None,
        model: str | None,
    ) -> None:
        if (confidence or model) and not pick:
            raise Failure("--confidence and --model go with --pick.")
        self._subject = subject and column_named("--subject", subject, columns)
        self._reference = reference and column_named("--reference", reference, columns)
        self._attributes = {name: column_named("--attribute", name, columns) for name in attributes}
        self._pick = pick and column_named("--pick", pick, columns)
        self._confidence = confidence and column_named("--confidence", confidence, columns)
        self._model = model

    def request_in(self, row: Row | BadRow) -> Row | BadRow:
        """Gives the row with a run's fields as its value."""
        try:
            return Row(row.number, self.fields(row.value)) if isinstance(row, Row) else row
        except ValueError as error:
            return BadRow(row.number, str(error))

    def fields(self, row: Any) -> dict[str, Any]:
        subject = subject_in(row, self._subject)
        attributes = {name: text for name, column in self._attributes.items() if (text := text_in(row, column))}
        answer = {"pick": text_in(row, self._pick), "confidence": self._confidence_in(row), "model": self._model}
        found = {
            "subject": subject,
            "reference": text_in(row, self._reference),
            "attributes": attributes,
            "answers": answer["pick"] and {"$first": answer},
        }
        return {"input": row} | {name: value for name, value in found.items() if value}

    def _confidence_in(self, row: Any) -> float | None:
        """A spreadsheet may write it as `0,97` or `97%`."""
        if (text := text_in(row, self._confidence)) is None:
            return None
        try:
            number = float(text.removesuffix("%").replace(",", "."))
        except ValueError:
            number = -1
        if not 0 <= (share := round(number / 100, 12) if text.endswith("%") else number) <= 1:
            raise ValueError(f"'{self._confidence}' must be a number from 0 to 1, or a percentage")
        return share
