"""Reads rows as examples to teach a step with."""

from dataclasses import dataclass
from typing import Any

from decision_ledger.rows.cells import only_fit, subject_in, text_in
from decision_ledger.rows.results import BadRow, Row


@dataclass(frozen=True)
class ExampleColumns:
    state: str
    outcome: str
    subject: str | None
    outcomes: list[str]

    def example_in(self, row: Row | BadRow) -> Row | BadRow:
        try:
            return Row(row.number, self._fields(row.value)) if isinstance(row, Row) else row
        except ValueError as error:
            return BadRow(row.number, str(error))

    def _fields(self, row: Any) -> dict[str, Any] | None:
        """It is None where the outcome is blank, as it is in a sheet that is only partly filled in."""
        for column in (self.state, self.outcome):
            if not isinstance(row, dict) or column not in row:
                raise ValueError(f"it has no '{column}'")
        if (outcome := text_in(row, self.outcome)) is None:
            return None
        return {
            "state": row[self.state] if isinstance(row[self.state], dict | list) else text_in(row, self.state),
            "outcome": outcome if outcome in self.outcomes else only_fit(outcome, self.outcomes) or outcome,
            "subject": subject_in(row, self.subject),
        }
