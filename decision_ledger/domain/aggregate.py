"""What all aggregates share, and the act that changes several of them at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Self

from eventsourcing.domain import BaseAggregate

from decision_ledger.domain import events as ev
from decision_ledger.domain.times import EPOCH
from decision_ledger.domain.values import Actor


class Aggregate(BaseAggregate[str]):
    """An aggregate whose state is what `apply` has made of its events.

    The library's own way to create one stores the class's import path in the first event. Here an aggregate starts
    blank at version 0, and its first event is like any other.
    """

    def __init__(self, tenant: str) -> None:
        self.tenant = tenant

    @classmethod
    def blank(cls, id: str, tenant: str) -> Self:
        aggregate = cls.__new__(cls)
        aggregate.__base_init__(id, 0, EPOCH)
        cls.__init__(aggregate, tenant)
        return aggregate

    @classmethod
    def replay(cls, aggregate: Self | None, events: Iterable[ev.Event]) -> Self | None:
        """The projector function that the library's repository takes."""
        for event in events:
            aggregate = event.mutate(aggregate or cls.blank(event.originator_id, event.tenant))
        return aggregate

    def _next(self, kind: type[ev.Event], time: datetime, actor: Actor | None, fields: dict[str, Any]) -> ev.Event:
        """Makes and takes in its next event. That needs none of the checks of `mutate`, which cost as much again."""
        version = self._version + 1
        fields["originator_id"], fields["originator_version"], fields["tenant"] = self._id, version, self.tenant
        fields["timestamp"], fields["actor"] = time, actor
        event = kind.of(fields)
        self.apply(event)
        self._version, self._modified_on = version, time
        return event

    def apply(self, event: ev.Event) -> None:
        """Takes in a fact. It checks nothing: history cannot be refused."""


class Remark(Aggregate):
    """A stream of one event, for a fact that changes nothing and so must conflict with nothing."""


@dataclass(slots=True)
class Act:
    """One command: who gave it, when, and the events that it has caused so far, in order."""

    time: datetime
    actor: Actor | None = None
    events: list[ev.Event] = field(default_factory=list)

    def record(self, aggregate: Aggregate, event: type[ev.Event], **fields: Any) -> None:
        self.events.append(aggregate._next(event, self.time, self.actor, fields))

    def after(self, seconds: float) -> datetime:
        return self.time + timedelta(seconds=seconds)
