"""A legal hold: while it stands, the private text that it covers neither expires nor can be erased."""

from typing import Self

from decision_ledger.domain import events as ev
from decision_ledger.domain.aggregate import Act, Aggregate


class LegalHold(Aggregate):
    def __init__(self, tenant: str) -> None:
        super().__init__(tenant)
        self.released = False

    @classmethod
    def place(cls, act: Act, id: str, tenant: str, target: str, target_id: str | None) -> Self:
        hold = cls.blank(id, tenant)
        act.record(hold, ev.LegalHoldPlaced, hold_id=id, target=target, target_id=target_id)
        return hold

    def release(self, act: Act) -> None:
        if not self.released:
            act.record(self, ev.LegalHoldReleased, hold_id=self.id)

    def apply(self, event: ev.Event) -> None:
        self.released = isinstance(event, ev.LegalHoldReleased)
