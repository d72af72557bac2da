"""Rebuilds the projections from the log, while the service goes on.

Every row belongs to the entry that made it. A rebuild takes a stretch of the log at a time and, in one transaction,
replaces that stretch's rows with ones folded from its entries and from all later entries about the same runs. So a
reader always sees whole and current rows, and a writer waits for one stretch at most.
"""

import logging
import time
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

import orjson

from decision_ledger.domain.times import to_micros
from decision_ledger.evidence.notes import Checkpoint
from decision_ledger.projections import TABLES, project
from decision_ledger.projections.audit_log import entries_about
from decision_ledger.store.database import Database
from decision_ledger.store.entries import entry_of
from decision_ledger.store.recorder import columns_of
from decision_ledger.store.tables import Changes, Row, Session
from decision_ledger.store.tree import DamagedLog, Tree, Trust, as_bytes, latest_checkpoint

log = logging.getLogger(__name__)

STRETCH = 2000
_WITHIN = "tenant = ? AND sequence > ? AND sequence <= ?"


def heads(database: Database) -> dict[str, int]:
    rows = database.read(lambda session: session.all("SELECT id, sequence FROM heads ORDER BY id"))
    return {row["id"]: row["sequence"] for row in rows}


def rebuild(database: Database, trust: Trust, stretch: int = STRETCH) -> Iterator[int]:
    """Yields the number of entries in each stretch as it is done. It calls no model and writes no entry."""
    for tenant, last in heads(database).items():
        database.read(partial(signed_checkpoint, tenant=tenant, trust=trust))
        for after in range(0, last, stretch):
            upto = min(after + stretch, last)
            database.write(partial(_rebuild_stretch, tenant=tenant, after=after, upto=upto))
            yield upto - after
            if database.dialect == "sqlite":
                time.sleep(0.01)  # SQLite has no queue for its lock, so waiting writers need a gap


def reproject(session: Session) -> None:
    """For a migration. A damaged stretch keeps its old rows, so that the rest of the ledger still opens."""
    for head in session.all("SELECT id, sequence FROM heads"):
        log.info("Deriving the projections of '%s' from %d entries.", head["id"], head["sequence"])
        for after in range(0, head["sequence"], STRETCH):
            try:
                _rebuild_stretch(session, head["id"], after, min(after + STRETCH, head["sequence"]))
            except DamagedLog as damage:
                log.error("%s", damage)


def signed_checkpoint(session: Session, tenant: str, trust: Trust) -> Checkpoint | None:
    """Ties every stored leaf to a signature, so that entries can then be checked against the leaves one by one."""
    held = trust.held_checkpoint(session, tenant)
    Tree(session, tenant).check_tiles(held.size if held else 0)
    return held


def _rebuild_stretch(session: Session, tenant: str, after: int, upto: int) -> None:
    changes = _folded(session, checked_entries(session, tenant, after, upto))
    for table in TABLES:
        session.execute(f"DELETE FROM {table.name} WHERE {_WITHIN}", tenant, after, upto)
    session.write(changes)


def first_difference(session: Session, tenant: str, rows: list[Row]) -> str | None:
    """Says where the projections of a stretch are not what a rebuild would make them."""
    folded = _folded(session, rows)
    for table in TABLES:
        sql = f"SELECT * FROM {table.name} WHERE {_WITHIN}"
        stored = {row["id"]: row for row in session.all(sql, tenant, rows[0]["sequence"] - 1, rows[-1]["sequence"])}
        if stored != (expected := folded.rows[table]):
            id = min(id for id in stored.keys() | expected.keys() if stored.get(id) != expected.get(id))
            sequence = (expected.get(id) or stored[id])["sequence"]
            entry = f"entry {sequence} of tenant '{tenant}'"
            return f"The row of {id} in {table.name} does not follow from {entry}. Run `rebuild`."
    return None


def checked_entries(session: Session, tenant: str, after: int, upto: int) -> list[Row]:
    """A stretch of the log. Raises `DamagedLog` for the first entry that is missing, changed or unreadable."""
    rows = session.all(f"SELECT * FROM events WHERE {_WITHIN} ORDER BY sequence", tenant, after, upto)
    checker = _Checker(session, tenant)
    for sequence, row in zip_longest(range(after + 1, upto + 1), rows):
        if row is None or row["sequence"] != sequence:
            raise DamagedLog(f"Entry {sequence} of tenant '{tenant}' is missing.")
        checker.check(row)
    return rows


def _folded(session: Session, rows: list[Row]) -> Changes:
    upto, changes = rows[-1]["sequence"], Changes()
    for row in rows + _later(session, rows, upto):
        project(row["entry"], changes)
    changes.deleted.clear()
    for table in TABLES:
        changes.rows[table] = {id: row for id, row in changes.rows[table].items() if row["sequence"] <= upto}
    return changes


def _later(session: Session, rows: list[Row], upto: int) -> list[Row]:
    tenant = rows[0]["tenant"]
    later = entries_about(session, tenant, rows, "originator_id", after=upto)
    checker = _Checker(session, tenant)
    for row in later:
        checker.check(row)
    return later


class _Checker:
    def __init__(self, session: Session, tenant: str) -> None:
        self._tree, self._signed = Tree(session, tenant), (latest_checkpoint(session, tenant) or {"size": 0})["size"]

    def check(self, row: Row) -> None:
        """Adds the row's `entry`. No changed entry gets into a projection, where it would pass for a true one."""
        which = f"Entry {row['sequence']} of tenant '{row['tenant']}'"
        row["state"] = as_bytes(row["state"])
        if row["sequence"] <= self._signed:
            self._tree.check(row)
        try:
            entry, sequence = entry_of(row), int(orjson.loads(row["state"])["sequence"])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise DamagedLog(f"{which} cannot be read by this release.") from None
        # These columns, the audit log's among them, cannot be rewritten. So they are checked instead.
        event = entry.event
        columns = columns_of(event, sequence, to_micros(event.timestamp))
        if any(row[column] != value for column, value in columns.items()):
            raise DamagedLog(f"{which} does not match its columns.")
        row["entry"] = entry
