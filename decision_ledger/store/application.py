"""The `eventsourcing` application. Every method blocks."""

from collections.abc import Sequence
from typing import Any, TypeVar

from eventsourcing.application import AggregateNotFoundError, Application
from eventsourcing.utils import Environment, EnvType

from decision_ledger.domain.aggregate import Aggregate
from decision_ledger.store.commits import Commit, Conflict, Receipt
from decision_ledger.store.database import StoreUnavailable
from decision_ledger.store.entries import EntryMapper
from decision_ledger.store.recorder import LedgerRecorder

A = TypeVar("A", bound=Aggregate)


class LedgerApplication(Application[str]):
    def __init__(self, recorder: LedgerRecorder) -> None:
        self._recorder = recorder
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """Empty, so that no variable meant for another application adds a cache or a cipher."""
        return Environment(name, {})

    def construct_mapper(self) -> EntryMapper:
        return EntryMapper()

    def construct_recorder(self) -> Any:
        """An aggregate recorder. The notification log goes unused: its ids have holes, and span tenants."""
        return self._recorder

    def find(self, kind: type[A], id: str, tenant: str | None = None) -> A | None:
        """None if it does not exist, or is another tenant's."""
        try:
            aggregate: A = self.repository.get(id, projector_func=kind.replay)
        except AggregateNotFoundError:
            return None
        return aggregate if tenant in (None, aggregate.tenant) else None

    def has_moved(self, aggregate: Aggregate) -> bool:
        return bool(self.recorder.select_events(aggregate.id, gt=aggregate.version, limit=1))

    def commit(self, commits: list[Commit]) -> Sequence[Receipt | Exception]:
        """Writes all in one transaction. A command that loses, or that the database refuses, fails alone."""
        receipts: dict[Commit, Receipt] = {}
        try:
            self.events.put([event for each in commits for event in each.events], commits=commits, receipts=receipts)
        except StoreUnavailable:
            raise
        except Exception as error:
            return [error] if len(commits) == 1 else [self._commit_alone(each) for each in commits]
        return [receipts.get(each) or Conflict() for each in commits]

    def _commit_alone(self, commit: Commit) -> Receipt | Exception:
        try:
            return self.commit([commit])[0]
        except StoreUnavailable as error:
            return error
