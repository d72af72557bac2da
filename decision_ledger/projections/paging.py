"""Lists. They page by sequence, which is unique and never changes, so pages neither overlap nor skip."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Self

from decision_ledger.domain.times import to_micros
from decision_ledger.store.tables import Row, Session, one
from decision_ledger.store.tree import entries_between

View = dict[str, Any]

REPORT_STRETCH = 50_000


@dataclass(frozen=True, slots=True)
class Window:
    """Which page of which period. `since` is included and `until` is not."""

    limit: int = 100
    cursor: int | None = None
    since: datetime | None = None
    until: datetime | None = None


def head(session: Session, tenant: str) -> int:
    row = one(session, "SELECT sequence FROM heads WHERE id = ?", tenant)
    return int(row["sequence"]) if row else 0


def time_at(session: Session, tenant: str, sequence: int) -> int:
    return int(entries_between(session, tenant, sequence - 1, sequence, "sequence, time")[0]["time"])


def first_at(session: Session, tenant: str, time: datetime, last: int, *, strictly_after: bool = False) -> int:
    """The first sequence at or after a time. Time never goes back along the log, so this needs no index of its own."""
    return bisect_left(range(1, last + 1), to_micros(time) + strictly_after, key=partial(time_at, session, tenant)) + 1


def stretches(session: Session, tenant: str, window: Window) -> list[tuple[int, int]]:
    """A period of the log as `(after, upto)` pairs, so that a report holds neither a snapshot nor its rows for long."""
    last = head(session, tenant)
    after = first_at(session, tenant, window.since, last) - 1 if window.since else 0
    upto = first_at(session, tenant, window.until, last) - 1 if window.until else last
    return [(start, min(start + REPORT_STRETCH, upto)) for start in range(after, upto, REPORT_STRETCH)]


class Listing:
    """A filtered list of one tenant's rows. `select` calls the listed table `t`."""

    def __init__(self, select: str, tenant: str) -> None:
        self._select, self._tenant = select, tenant
        self._conditions: list[str] = []
        self._values: list[Any] = []
        self._narrow = False

    def where(self, condition: str, *values: Any) -> Self:
        """Passed over if a value is None."""
        if None not in values:
            self._conditions.append(condition)
            self._values += values
        return self

    def narrow(self, condition: str, *values: Any) -> Self:
        """A condition with an index of its own, which few rows meet."""
        self._narrow |= None not in values
        return self.where(condition, *values)

    def one_of(self, column: str, values: list[str] | None) -> Self:
        # With a single value, the column's index also gives the order.
        if values and len(values) == 1:
            return self.where(f"t.{column} = ?", values[0])
        return self.narrow(f"t.{column} = ANY(?)", values)

    def equal(self, **columns: Any) -> Self:
        for column, value in columns.items():
            self.where(f"t.{column} = ?", value)
        return self

    def unusual(self, **usual: tuple[str | None, str]) -> Self:
        """For each column, the value wanted and the usual one, which its index leaves out. A planner uses such an
        index only if the query spells that out."""
        for column, (wanted, left_out) in usual.items():
            if wanted not in (None, left_out):
                self.where(f"t.{column} <> '{left_out}'")
        return self

    def page(
        self, session: Session, window: Window, show: Callable[[list[Row]], list[View]], *, newest_first: bool
    ) -> View:
        last = head(session, self._tenant)
        # Both planners would rather walk the whole tenant in order than sort a few rows. An expression stops them.
        tenant, sequence = ("t.tenant || ''", "t.sequence + 0") if self._narrow else ("t.tenant", "t.sequence")
        self.where(f"{tenant} = ?", self._tenant)
        self.where(f"{sequence} >= ?", window.since and first_at(session, self._tenant, window.since, last))
        self.where(f"{sequence} < ?", window.until and first_at(session, self._tenant, window.until, last))
        self.where(f"{sequence} {'<' if newest_first else '>'} ?", window.cursor)
        order = f"ORDER BY {sequence} {'DESC' if newest_first else 'ASC'} LIMIT ?"
        rows = session.all(
            f"{self._select} WHERE {' AND '.join(self._conditions)} {order}", *self._values, window.limit + 1
        )
        shown = rows[: window.limit]
        more = len(rows) > len(shown)
        return {"items": show(shown), "next": str(shown[-1]["sequence"]) if more else None, "sequence": last}
