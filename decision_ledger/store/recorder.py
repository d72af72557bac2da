"""Appends a group of commands to the log in one transaction."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

from eventsourcing.persistence import AggregateRecorder, StoredEvent

from decision_ledger.domain.events import ConfigurationEvent, Event
from decision_ledger.domain.times import to_micros
from decision_ledger.store.commits import Commit, PrivateRules, Receipt
from decision_ledger.store.database import Database
from decision_ledger.store.entries import Entry
from decision_ledger.store.entropy import random_bytes
from decision_ledger.store.tables import Changes, Row, Session, Table

LOG = Table(
    "entries",
    {
        "originator_id": "text",
        "originator_version": "bigint",
        "topic": "text",
        "tenant": "text",
        "sequence": "bigint",
        "time": "bigint",
        "idempotency_hash": "text",
        "kind": "text",
        "actor": "text",
        "run_id": "text",
        "nonce": "text",
        "body": "bytea",
    },
    append_only=True,
)
"""An entry's parts. `body` is its `data`."""
HEADS = Table("heads", {"id": "text", "sequence": "bigint", "time": "bigint", "configured": "bigint"})
"""Each tenant's last entry, and the sequence of the last one that changed its configuration."""

_STANDING = """
    SELECT 'stream' AS what, originator_id AS id, max(originator_version) AS sequence, 0 AS time, 0 AS configured
    FROM entries WHERE originator_id = ANY(?) GROUP BY originator_id
    UNION ALL SELECT 'stream', idempotency_hash, 1, 0, 0 FROM entries WHERE idempotency_hash = ANY(?)
    UNION ALL SELECT 'held', handle, 0, 0, 0 FROM legal_holds WHERE handle = ANY(?)
    UNION ALL SELECT 'erased', id, 0, 0, configured FROM tombstones WHERE id = ANY(?)
    UNION ALL SELECT 'head', id, sequence, time, configured FROM heads WHERE id = ANY(?)
"""

Project = Callable[[Entry, Changes], None]


class LedgerRecorder(AggregateRecorder):
    """Replaces the insert of the library's recorders. Their reads are kept."""

    def __init__(self, database: Database, project: Project) -> None:
        self._database = database
        self._project = project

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
        names = list(set().union(*expected.values()))
        tenants = list({event.tenant for commit in stored for event in commit.events})
        keys = [commit.idempotency_hash for commit in stored if commit.idempotency_hash]
        handles = [handle for commit in stored for handle in commit.handles]
        subjects = [commit.new_subject[0] for commit in stored if commit.new_subject]
        standing = session.all(_STANDING, names, keys, handles, subjects, tenants)
        private = PrivateRules(standing)
        versions = dict.fromkeys(names, 0) | {row["id"]: row["sequence"] for row in standing if row["what"] == "stream"}
        heads = {id: {"id": id, "sequence": 0, "time": 0, "configured": 0} for id in tenants}
        heads |= {row["id"]: row for row in standing if row["what"] == "head"}

        changes, receipts, touched = Changes(), {}, set[str]()
        for commit, wanted in expected.items():
            if not wanted.items() <= versions.items():
                continue
            # A condition cannot see the rows of earlier commands in this group, which are not written yet.
            if commit.condition and not (touched.isdisjoint(wanted) and commit.condition(session)):
                continue
            touched.update(wanted)
            versions |= dict.fromkeys(wanted.keys() - commit.unchanged, -1)
            erased = private.include(commit, changes)
            receipts[commit] = Receipt(self._enter(commit, stored[commit], heads, changes), changes, erased)
        changes.complete(session)
        session.write(changes)
        return receipts

    def _enter(self, commit: Commit, stored: list[StoredEvent], heads: dict[str, Row], changes: Changes) -> list[Entry]:
        # The command's nonce tells an entry from another process's, or one lost in a restore, with the same sequence.
        entries, nonce, log = [], random_bytes(6).hex(), changes.rows[LOG]
        for event, mapped in zip(commit.events, stored, strict=True):
            tenant = event.tenant
            head = changes.rows[HEADS][tenant] = heads[tenant]
            sequence = head["sequence"] = head["sequence"] + 1
            time = head["time"] = max(head["time"], to_micros(event.timestamp))
            if isinstance(event, ConfigurationEvent):
                head["configured"] = sequence
            row = log[f"{tenant}/{sequence}"] = columns_of(event, sequence, time)
            row["nonce"], row["body"] = nonce, mapped.state
            entries.append(entry := Entry(sequence, time, event))
            self._project(entry, changes)
        return entries


def columns_of(event: Event, sequence: int, time: int) -> Row:
    """Those that an entry is found by, the audit log's among them."""
    fields = vars(event)
    return {
        "originator_id": fields["originator_id"],
        "originator_version": fields["originator_version"],
        "topic": event.TOPIC,
        "tenant": fields["tenant"],
        "sequence": sequence,
        "time": time,
        "idempotency_hash": fields.get("idempotency_hash"),
        "kind": event.KIND,
        "actor": fields["actor"] and fields["actor"].id,
        "run_id": fields.get("run_id"),
    }


def row_of(receipt: Receipt, entry: Entry) -> Row:
    return receipt.written.rows[LOG][f"{entry.event.tenant}/{entry.sequence}"]


def _landed(session: Session, receipts: Iterable[Receipt]) -> bool:
    row = next((row_of(receipt, entry) for receipt in receipts for entry in receipt.entries), None)
    sql = "SELECT 1 FROM entries WHERE tenant = ? AND sequence = ? AND nonce = ?"
    return bool(row and session.all(sql, row["tenant"], row["sequence"], row["nonce"]))
