"""Duties: work that one process does for all, for as long as it keeps renewing its claim."""

from datetime import datetime

from decision_ledger.domain.times import to_micros
from decision_ledger.store.tables import Changes, Session, Table, one

DUTIES = Table("duties", {"id": "text", "holder": "text", "expires_at": "bigint"})


def holder_of(session: Session, duty: str, now: datetime | None = None) -> str | None:
    """The last process to hold it; with `now`, only if its claim still stands."""
    row = one(session, "SELECT * FROM duties WHERE id = ?", duty)
    return row["holder"] if row and (now is None or row["expires_at"] > to_micros(now)) else None


def hold(changes: Changes, duty: str, holder: str, until: datetime) -> None:
    changes.put(DUTIES, {"id": duty, "holder": holder, "expires_at": to_micros(until)})
