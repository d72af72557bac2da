"""A subscription: a standing order to send a tenant's entries to a webhook."""

from collections.abc import Sequence
from typing import Any, Self

from decision_ledger.domain import events as ev
from decision_ledger.domain.aggregate import Act, Aggregate


class Subscription(Aggregate):
    def __init__(self, tenant: str) -> None:
        super().__init__(tenant)
        self.types: tuple[str, ...] | None
        self.paused = False
        self.deleted = False

    @classmethod
    def create(cls, act: Act, id: str, tenant: str, host: str, types: Sequence[str] | None, after: int) -> Self:
        subscription = cls.blank(id, tenant)
        subscription._record(act, ev.SubscriptionCreated, host=host, types=types, after=after)
        return subscription

    def pause(self, act: Act) -> None:
        if not self.paused:
            self._record(act, ev.SubscriptionPaused)

    def resume(self, act: Act) -> None:
        """Recorded even if it was not paused, since it also ends the wait for a retry."""
        self._record(act, ev.SubscriptionResumed)

    def disable(self, act: Act, reason: str) -> None:
        self._record(act, ev.SubscriptionDisabled, reason=reason)

    def replay_after(self, act: Act, sequence: int) -> None:
        self._record(act, ev.SubscriptionReplayed, after=sequence)

    def rotate_secret(self, act: Act) -> None:
        self._record(act, ev.SubscriptionRotated)

    def delete(self, act: Act) -> None:
        self._record(act, ev.SubscriptionDeleted)

    def _record(self, act: Act, event: type[ev.AboutSubscription], **fields: Any) -> None:
        act.record(self, event, subscription_id=self.id, **fields)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.SubscriptionCreated():
                self.types = event.types
            case ev.SubscriptionPaused() | ev.SubscriptionResumed():
                self.paused = isinstance(event, ev.SubscriptionPaused)
            case ev.SubscriptionDeleted():
                self.deleted = True
