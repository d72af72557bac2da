"""Reports over a period of the log. They call no model, and their memory does not grow with the period."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import orjson

from decision_ledger.application.directory import Caller
from decision_ledger.application.transaction import Transactions
from decision_ledger.calibration import Tallies, calibrate
from decision_ledger.calibration.answers import ALL_MODELS, Alike, Answer, Group, Groups, Key, changes
from decision_ledger.client.auditing import Reviewer
from decision_ledger.client.records import Page
from decision_ledger.client.reports import Calibration, StepOversight
from decision_ledger.domain.errors import invalid, not_found
from decision_ledger.domain.validation import unknown
from decision_ledger.domain.workflows.graph import DecisionStep
from decision_ledger.projections import verdicts, workflows
from decision_ledger.projections.decisions import ANSWER
from decision_ledger.projections.oversight import OversightReport
from decision_ledger.projections.paging import REPORT_STRETCH, Window, bounds, cut, stretches
from decision_ledger.projections.reviewers import ReviewersReport
from decision_ledger.projections.run_filters import Filters
from decision_ledger.projections.stats import Stats
from decision_ledger.projections.summaries import BLOCK
from decision_ledger.store.log import head
from decision_ledger.store.tables import Row, Session

T = TypeVar("T")

_answer_in = itemgetter(*ANSWER)


class _Report(Protocol[T]):
    async def read(self, session: Session, after: int, upto: int) -> T: ...

    def add(self, read: T, /) -> None: ...


class _SummarisedReport(_Report[T], Protocol[T]):
    async def read_summaries(self, session: Session, after: int, upto: int) -> tuple[T, list[tuple[int, int]]]: ...


class Reports:
    """However many reports a tenant asks for, they take one connection and one thread, a stretch at a time."""

    def __init__(self, transactions: Transactions) -> None:
        self._context, self._directory, self._shares = transactions.context, transactions.directory, transactions.shares
        self._database = self._context.database

    async def _add_up(self, tenant: str, report: _Report[T], pairs: list[tuple[int, int]]) -> None:
        for after, upto in pairs:
            async with self._shares.turn(tenant, "reading"):
                stretch = await self._database.read(report.read, after, upto)
                await self._shares.compute(tenant, partial(report.add, stretch))

    async def _add_up_summaries(self, tenant: str, report: _SummarisedReport[T], after: int, upto: int) -> None:
        async with self._shares.turn(tenant, "reading"):
            summed, rest = await self._database.read(report.read_summaries, after, upto)
            await self._shares.compute(tenant, partial(report.add, summed))
        if self._shares.has_company(tenant):
            rest = [pair for each in rest for pair in cut(*each, REPORT_STRETCH)]
        await self._add_up(tenant, report, rest)

    async def counted(
        self, tenant: str, filters: Filters, period: Window, position: int, groupings: Sequence[str] = ()
    ) -> Stats:
        stats = Stats(tenant, filters, position, groupings)
        await self._add_up_summaries(tenant, stats, *await self._database.read(bounds, tenant, period, position))
        return stats

    async def oversight(
        self, tenant: str, workflow: str | None, node: str | None, period: Window
    ) -> Page[StepOversight]:
        report, last = OversightReport(tenant, workflow, node), await self._database.read(head, tenant)
        after, upto = await self._database.read(bounds, tenant, period, last)
        await self._add_up_summaries(tenant, report, after, upto)
        report.add(await self._database.read(report.read_overdue, after, upto, self._context.now()))
        return Page(items=report.items(), next=None, sequence=last)

    async def reviewers(self, tenant: str, filters: Filters, period: Window) -> Page[Reviewer]:
        report, last = ReviewersReport(tenant, filters), await self._database.read(head, tenant)
        await self._add_up(tenant, report, cut(*await self._database.read(bounds, tenant, period, last), BLOCK))
        return Page(items=report.items(), next=None, sequence=last)

    async def calibration(
        self,
        caller: Caller,
        workflow: str,
        node: str | None,
        period: Window,
        *,
        max_error: float,
        threshold: float | None = None,
        pick: str | None = None,
        attributes: str | None = None,
        **wanted: str | bool | None,
    ) -> Calibration:
        """The figures are for one group of answers: the latest of those that have the `wanted` fields of a `Key`."""
        tenant, step = caller.tenant, await self._node(caller, workflow, node)

        def is_wanted(key: Key) -> bool:
            return all(value in (None, getattr(key, name)) for name, value in wanted.items())

        groups = Groups(threshold, is_wanted, pick, pooled=wanted.get("model") == ALL_MODELS)
        pairs, last = await self._database.read(stretches, tenant, period)
        for after, upto in pairs:
            async with self._shares.turn(tenant, "reading"):
                rows = await self._database.read(verdicts.alike, tenant, workflow, step, attributes, after, upto)
                versions = {row["workflow_version"] for row in rows}
                steps = {n: (await self._directory.published(tenant, workflow, n)).decision(step) for n in versions}
                await self._shares.compute(tenant, partial(_add_all, groups, rows, steps))
        found, ends = groups.with_picks(), (pairs[0][0], pairs[-1][1]) if pairs else (0, 0)
        return Calibration(
            workflow=workflow,
            node=step,
            **await self._shares.compute(
                tenant, partial(_figures, found, threshold, max_error, wanted.get("shadow") is True)
            ),
            model_changes=await self._database.read(verdicts.model_changes, tenant, groups.adapters, *ends),
            sequence=last,
        )

    async def _node(self, caller: Caller, workflow: str, node: str | None) -> str:
        """A step of any version can be named. One that is left out must be the only one of the latest."""
        latest = await self._database.read(workflows.get, caller.tenant, workflow)
        if latest is None:
            raise not_found("workflow")
        current = (await caller.configuration.graph(workflow, None, draft=False)).decisions
        if node is None:
            if len(current) == 1:
                return current[0]
            raise invalid("/node", f"is required; this workflow's decisions are: {', '.join(current) or 'none'}")
        for version in range(latest.version or 0, 0, -1):
            if node in (await caller.configuration.graph(workflow, version, draft=False)).decisions:
                return node
        raise invalid("/node", unknown("decision step", node, current))


def _add_all(groups: Groups, rows: list[Row], steps: dict[int, DecisionStep]) -> None:
    for row in rows:
        groups.add(_alike(row, steps[row["workflow_version"]]))


def _alike(row: Row, step: DecisionStep) -> Alike:
    primary, fallback = Answer(*_answer_in(row)), None
    if row["primary_answer"]:
        primary, fallback = Answer(**orjson.loads(row["primary_answer"])), primary
    elif row["fallback"] and step.fallback:
        fallback = Answer(step.fallback.adapter, None, False, None, None)
    checks = row["spot_check_rate"] or 0, bool(row["spot_check"])
    return Alike(
        row["workflow_version"],
        step,
        primary,
        fallback,
        row["action"],
        row["verdict"],
        *checks,
        row["count"],
        row["last"],
        row["rule"] is not None,
        row["shadow"] and Answer(*_answer_in(orjson.loads(row["shadow"]))),
    )


def _figures(groups: list[Group], threshold: float | None, max_error: float, of_shadow: bool) -> dict[str, Any]:
    group = next((each for each in groups if each.key.shadow == of_shadow), None)
    figures = asdict(calibrate(group.tallies if group else Tallies(threshold), max_error))
    if figures["what_if"]:
        figures["what_if"] |= changes(group)
    figures["comparison"] = next((each.comparison() for each in groups if each.key.shadow), None)
    return {"group": group and group.summary(), **figures, "groups": [each.summary() for each in groups]}
