"""What a command asks the store to write, on what terms, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from eventsourcing.persistence import RecordConflictError

from decision_ledger.domain.events import Event
from decision_ledger.store.entries import Entry
from decision_ledger.store.private import LEGAL_HOLDS, TEXTS, TOMBSTONES, VAULTS
from decision_ledger.store.tables import Changes, Row, Session


class Conflict(RecordConflictError):
    """Another command got there first. Nothing of this one was written."""


@dataclass(slots=True, eq=False)
class Commit:
    """What one command writes, all or nothing."""

    events: Sequence[Event]
    changes: Changes = field(default_factory=Changes)
    """Private text and operational rows."""
    unchanged: dict[str, int] = field(default_factory=dict)
    """Streams that it does not append to, but that must still be at these versions. A name that no stream has is
    always at 0, and only serves to make a later `condition` in the same group wait for the next."""
    condition: Callable[[Session], bool] | None = None
    """Checked under the write lock."""
    handles: Sequence[str] = ()
    if_held: Callable[[Changes], None] | None = None
    """Called under the write lock if a legal hold is on one of `handles`, to keep text that would otherwise go."""
    new_subject: tuple[str, int] | None = None

    @property
    def idempotency_hash(self) -> str | None:
        """Only a first event can start a run."""
        return vars(self.events[0]).get("idempotency_hash") if self.events else None

    def unless_erased_since(self, configured: int, subject_hash: str | None) -> None:
        """Leaves out the new vault and its texts if the subject was erased after the request saw that configuration."""
        if subject_hash:
            self.new_subject = subject_hash, configured
            self.unchanged[subject_hash] = 0  # so that an erasure later in this group looks again

    def expected_versions(self) -> dict[str, int]:
        """An idempotency key is claimed like a stream that must not exist yet."""
        expected = {event.originator_id: event.originator_version - 1 for event in reversed(self.events)}
        if key := self.idempotency_hash:
            expected[key] = 0
        return expected | self.unchanged


@dataclass(slots=True)
class Receipt:
    entries: list[Entry]
    written: Changes
    """Every row of the transaction, other commands' included."""
    erased: bool = False
    """Whether its private text was left out."""


class PrivateRules:
    """Legal holds and fresh erasures, as they stand under the lock and change through the group."""

    def __init__(self, standing: list[Row]) -> None:
        self._held = {row["id"] for row in standing if row["what"] == "held"}
        self._erased = {row["id"]: row for row in standing if row["what"] == "erased"}

    def include(self, commit: Commit, changes: Changes) -> bool:
        """Adds a command's rows to the group's, and says whether its private text was left out."""
        rows, erased = commit.changes.rows, False
        if LEGAL_HOLDS in rows:
            self._held.update(row["handle"] for row in rows[LEGAL_HOLDS].values())
        if TOMBSTONES in rows:
            self._erased.update(rows[TOMBSTONES])
        if commit.new_subject and (tombstone := self._erased.get(commit.new_subject[0])):
            erased = commit.new_subject[1] <= tombstone["configured"]
        changes.include(commit.changes, but=(VAULTS, TEXTS) if erased else ())
        if commit.if_held and not (erased or self._held.isdisjoint(commit.handles)):
            commit.if_held(changes)
        return erased
