"""What waits for a person: escalations, oldest first, and then spot checks."""

from dataclasses import dataclass
from typing import Self

from decision_ledger.api.console.visit import Visit
from decision_ledger.api.decisions import SpotCheckQuery, list_spot_checks
from decision_ledger.api.escalations import EscalationQuery, list_escalations
from decision_ledger.projections import overview
from decision_ledger.projections.paging import View

_LISTED = 50


@dataclass(frozen=True, slots=True)
class Waiting:
    """The front of the queue. It holds no input, so listing it is not a read that must be recorded."""

    escalations: list[View]
    pending: int
    spot_checks: list[View]
    more_spot_checks: bool

    @classmethod
    async def now(cls, visit: Visit) -> Self:
        escalations = await visit.use(list_escalations, EscalationQuery(status="pending", limit=_LISTED))
        pending = await visit.read(lambda session: overview.pending(session, visit.tenant))
        checks = await visit.use(list_spot_checks, SpotCheckQuery(limit=_LISTED))
        return cls(escalations["items"], pending, checks["items"], checks["next"] is not None)

    @property
    def decision_ids(self) -> list[str]:
        return [item["decision_id"] for item in (*self.escalations, *self.spot_checks)]

    def beside(self, id: str, step: int) -> str | None:
        """The next or the previous one, going round at the ends. For one that has left the queue, the first."""
        ids = self.decision_ids
        if id not in ids:
            return ids[0] if ids else None
        return ids[(ids.index(id) + step) % len(ids)] if len(ids) > 1 else None


def is_open(decision: View) -> bool:
    """Whether an inspected decision still waits for an answer."""
    if decision["escalation"]:
        return bool(decision["escalation"]["status"] == "pending")
    return bool(decision["spot_check"] == "open")


def is_answered(decision: View) -> bool:
    return bool(decision["escalation"] or decision["spot_check"]) and not is_open(decision)
