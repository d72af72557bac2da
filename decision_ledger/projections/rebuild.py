"""Rebuilds the projections from the log, while the service goes on.

Every row belongs to the entry that made it. A rebuild takes a stretch of the log at a time and, in one transaction,
replaces that stretch's rows with ones folded from its entries and from all later entries about the same runs. So a
reader always sees whole and current rows, and a writer waits for one stretch at most.
"""

import time
from collections.abc import Iterator
from functools import partial

from decision_ledger.failure import Failure
from decision_ledger.projections import TABLES, AllProjections
from decision_ledger.store.database import Database
from decision_ledger.store.entries import Entry, event_in
from decision_ledger.store.tables import Changes, Row, Session

STRETCH = 2000


class DamagedLog(Failure):
    """The log itself is wrong, which no rebuild can mend."""


def heads(database: Database) -> dict[str, int]:
    rows = database.read(lambda session: session.all("SELECT id, sequence FROM heads ORDER BY id"))
    return {row["id"]: row["sequence"] for row in rows}


def rebuild(database: Database, stretch: int = STRETCH) -> Iterator[int]:
    """Yields the number of entries in each stretch as it is done. It calls no model and writes no entry."""
    for tenant, last in heads(database).items():
        for after in range(0, last, stretch):
            upto = min(after + stretch, last)
            database.write(partial(_rebuild_stretch, tenant=tenant, after=after, upto=upto))
            yield upto - after
            if database.dialect == "sqlite":
                time.sleep(0.01)  # SQLite has no queue for its lock, so waiting writers need a gap


def _rebuild_stretch(session: Session, tenant: str, after: int, upto: int) -> None:
    within = "tenant = ? AND sequence > ? AND sequence <= ?"
    rows = session.all(f"SELECT * FROM events WHERE {within} ORDER BY sequence", tenant, after, upto)
    if len(rows) != upto - after:
        missing = min(set(range(after + 1, upto + 1)) - {row["sequence"] for row in rows})
        raise DamagedLog(f"Entry {missing} of tenant '{tenant}' is missing.")

    changes = Changes()
    for row in rows + _later(session, rows, upto):
        AllProjections.project(_entry(row), changes)
    changes.deleted.clear()
    for table in TABLES:
        session.execute(f"DELETE FROM {table.name} WHERE {within}", tenant, after, upto)
        changes.rows[table] = {id: row for id, row in changes.rows[table].items() if row["sequence"] <= upto}
    session.write(changes)


def _later(session: Session, rows: list[Row], upto: int) -> list[Row]:
    runs = list({row["run_id"] for row in rows if row["run_id"]})
    others = list({row["originator_id"] for row in rows if not row["run_id"]})
    about = "SELECT * FROM events WHERE {} = ANY(?) AND sequence > ?"
    later = session.all(about.format("run_id"), runs, upto) + session.all(about.format("originator_id"), others, upto)
    return sorted(later, key=lambda row: row["sequence"])


def _entry(row: Row) -> Entry:
    which = f"Entry {row['sequence']} of tenant '{row['tenant']}'"
    try:
        event = event_in(row["state"])
    except (ValueError, LookupError, TypeError):
        raise DamagedLog(f"{which} cannot be read by this release.") from None
    # The audit log's columns are on the entry's own row, which cannot be rewritten. So they are checked instead.
    if any(row[column] != value for column, value in AllProjections.audit_columns(event).items()):
        raise DamagedLog(f"{which} does not match its audit columns.")
    return Entry(row["sequence"], row["time"], event, row["state"])
