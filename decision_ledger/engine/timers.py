"""Ends holds, expires escalations and leases, takes over abandoned steps, and sweeps out what has expired.

Every process runs these. When two fire the same timer, the run's version lets one win.
"""

import asyncio
import time
from datetime import timedelta

from decision_ledger.domain.aggregate import Act
from decision_ledger.domain.times import to_micros
from decision_ledger.engine.context import Context, log, log_failure
from decision_ledger.engine.runs import OpenCase, Runs
from decision_ledger.projections import work_queues
from decision_ledger.store import asks, leases, private
from decision_ledger.store.database import StoreUnavailable
from decision_ledger.store.tables import Session

_AT_ONCE = 200
_SWEEP_SECONDS = 60
_SET_ASIDE_SECONDS = 60


class Timers:
    def __init__(self, context: Context, runs: Runs) -> None:
        self._context, self._runs = context, runs
        self._broken: dict[str, float] = {}

    async def run_forever(self) -> None:
        next_sweep, failing = 0.0, False
        while True:
            busy = False
            try:
                busy = await self.fire_due() == _AT_ONCE
                if time.monotonic() >= next_sweep and not await self.sweep():
                    next_sweep = time.monotonic() + _SWEEP_SECONDS
                if failing:
                    log.info("The database is available again.")
                failing = False
            except Exception as error:
                if not (failing and isinstance(error, StoreUnavailable)):
                    log_failure("Timers are waiting", error)
                failing = isinstance(error, StoreUnavailable)
            await asyncio.sleep(0 if busy else self._context.options.tick_seconds)

    async def fire_due(self) -> int:
        """Returns how many timers it fired. The steps that they start go on in the background."""
        now = to_micros(self._context.now())
        self._broken = {id: until for id, until in self._broken.items() if until > time.monotonic()}
        due = await self._context.store.fetch(work_queues.DUE, now, now, _AT_ONCE + len(self._broken))
        due = [row for row in due if row["id"] not in self._broken][:_AT_ONCE]
        wakes = [self._runs.change(row["tenant"], "run", row["id"], None, self._wake) for row in due]
        results = await asyncio.gather(*wakes, return_exceptions=True)
        for row, result in zip(due, results, strict=True):
            if isinstance(result, StoreUnavailable):
                raise result
            if isinstance(result, BaseException):  # it is set aside, so that it holds up no other run
                log_failure(f"The timer of {row['id']} failed", result)
                self._broken[row["id"]] = time.monotonic() + _SET_ASIDE_SECONDS
        return sum(result is True for result in results)

    def _wake(self, opened: OpenCase, act: Act) -> bool:
        run, seen = opened.case.run, opened.extended_until
        id, version = run.id, run.version
        if run.state == "running":
            if (seen and seen > act.time) or self._runs.advancing(id):
                return False
            # A heartbeat adds no event, so the run's version would not catch one that lands first.
            opened.commit.condition = lambda session: leases.extended_until(session, id, version) == seen
        opened.case.wake(act)
        return bool(act.events)

    async def sweep(self) -> bool:
        """Says whether more may be waiting."""
        now = self._context.now()

        def sweep(session: Session) -> bool:
            leases.forget_before(session, now - timedelta(hours=1))
            asks.forget_before(session, (now - timedelta(days=2)).date().isoformat())
            return private.sweep(session, now)

        return await self._context.store.tidy(sweep)
