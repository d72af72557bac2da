"""Appends a group of commands to the log in one transaction."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Protocol

from eventsourcing.persistence import AggregateRecorder, StoredEvent

from decision_ledger.domain.events import ConfigurationEvent, Event
from decision_ledger.domain.times import from_micros, rfc3339, to_micros
from decision_ledger.store.commits import Commit, PrivateRules, Receipt, idempotency_hash_of
from decision_ledger.store.database import Database
from decision_ledger.store.entries import Entry, sealed, source_of
from decision_ledger.store.entropy import random_bytes
from decision_ledger.store.tables import Changes, Row, Session, Table

LOG = Table(
    "events",
    {
        "originator_id": "text",
        "originator_version": "bigint",
        "topic": "text",
        "state": "bytea",
        "tenant": "text",
        "sequence": "bigint",
        "time": "bigint",
        "idempotency_hash": "text",
        "kind": "text",
        "actor": "text",
        "run_id": "text",
    },
    append_only=True,
)
HEADS = Table("heads", {"id": "text", "sequence": "bigint", "time": "bigint", "configured": "bigint"})
"""Each tenant's last entry, and the sequence of the last one that changed its configuration."""

_STANDING = """
    SELECT 'stream' AS what, originator_id AS id, max(originator_version) AS sequence, 0 AS time, 0 AS configured
    FROM events WHERE originator_id = ANY(?) GROUP BY originator_id
    UNION ALL SELECT 'stream', idempotency_hash, 1, 0, 0 FROM events WHERE idempotency_hash = ANY(?)
    UNION ALL SELECT 'held', handle, 0, 0, 0 FROM legal_holds WHERE handle = ANY(?)
    UNION ALL SELECT 'erased', id, 0, 0, configured FROM tombstones WHERE id = ANY(?)
    UNION ALL SELECT 'head', id, sequence, time, configured FROM heads WHERE id = ANY(?)
"""


class Projections(Protocol):
    def audit_columns(self, event: Event) -> Row: ...

    def project(self, entry: Entry, changes: Changes) -> None: ...


class LedgerRecorder(AggregateRecorder):
    """Replaces the insert of the library's recorders. Their reads are kept."""

    def __init__(self, database: Database, ledger_id: str, projections: Projections) -> None:
        self._database = database
        self._ledger_id = ledger_id
        self._projections = projections

    def insert_events(self, stored_events: Sequence[StoredEvent], **group: Any) -> None:
        """Takes the `commits` that the events belong to, and fills `receipts` for those that won."""
        commits: Sequence[Commit] = group["commits"]
        receipts: dict[Commit, Receipt] = group["receipts"]
        remaining = iter(stored_events)
        stored = {commit: list(islice(remaining, len(commit.events))) for commit in commits}

        def append(session: Session) -> None:
            # After a lost connection the commit may have landed. It would then conflict with itself.
            if not _landed(session, receipts.values()):
                receipts.clear()
                receipts.update(self._append(session, stored))

        self._database.write(append)

    def _append(self, session: Session, stored: dict[Commit, list[StoredEvent]]) -> dict[Commit, Receipt]:
        expected = {commit: commit.expected_versions() for commit in stored}
        names = list({name for versions in expected.values() for name in versions})
        tenants = list({event.tenant for commit in stored for event in commit.events})
        keys = [key for commit in stored for event in commit.events if (key := idempotency_hash_of(event))]
        handles = [handle for commit in stored for handle in commit.handles]
        subjects = [commit.new_subject[0] for commit in stored if commit.new_subject]
        standing = session.all(_STANDING, names, keys, handles, subjects, tenants)
        private = PrivateRules(standing)
        versions = {row["id"]: row["sequence"] for row in standing if row["what"] == "stream"}
        heads = {row["id"]: row for row in standing if row["what"] == "head"}

        changes, receipts, touched = Changes(), {}, set[str]()
        for commit, wanted in expected.items():
            if any(versions.get(name, 0) != version for name, version in wanted.items()):
                continue
            # A condition cannot see the rows of earlier commands in this group, which are not written yet.
            if commit.condition and not (touched.isdisjoint(wanted) and commit.condition(session)):
                continue
            touched.update(wanted)
            versions.update((name, -1) for name in wanted if name not in commit.unchanged)
            erased = private.include(commit, changes)
            nonce, pairs = random_bytes(6).hex(), zip(commit.events, stored[commit], strict=True)
            receipts[commit] = Receipt([self._enter(*pair, heads, nonce, changes) for pair in pairs], changes, erased)
        for tenant in {entry.event.tenant for receipt in receipts.values() for entry in receipt.entries[-1:]}:
            changes.put(HEADS, heads[tenant])
        changes.complete(session)
        session.write(changes)
        return receipts

    def _enter(self, event: Event, stored: StoredEvent, heads: dict[str, Row], nonce: str, changes: Changes) -> Entry:
        tenant = event.tenant
        head = heads.get(tenant) or heads.setdefault(tenant, {"id": tenant, "sequence": 0, "time": 0, "configured": 0})
        sequence = head["sequence"] = head["sequence"] + 1
        time = head["time"] = max(head["time"], to_micros(event.timestamp))
        if isinstance(event, ConfigurationEvent):
            head["configured"] = sequence

        # The command's nonce tells this entry from another process's, or one lost in a restore, with this sequence.
        id = f"{nonce}-{sequence}"
        line = sealed(stored, id, source_of(self._ledger_id, tenant), sequence, rfc3339(from_micros(time)))
        row = {**columns_of(event, sequence, time), **self._projections.audit_columns(event), "state": line}
        changes.put(LOG, row, f"{tenant}/{sequence}")
        entry = Entry(sequence, time, event, line)
        self._projections.project(entry, changes)
        return entry


def columns_of(event: Event, sequence: int, time: int) -> Row:
    return {
        "originator_id": event.originator_id,
        "originator_version": event.originator_version,
        "topic": event.TOPIC,
        "tenant": event.tenant,
        "sequence": sequence,
        "time": time,
        "idempotency_hash": idempotency_hash_of(event),
    }


def _landed(session: Session, receipts: Iterable[Receipt]) -> bool:
    entry = next((entry for receipt in receipts for entry in receipt.entries), None)
    if entry is None:
        return False
    rows = session.all("SELECT state FROM events WHERE tenant = ? AND sequence = ?", entry.event.tenant, entry.sequence)
    return bool(rows) and rows[0]["state"] == entry.line
