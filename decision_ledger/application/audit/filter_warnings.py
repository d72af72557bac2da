"""Says why a filter can match nothing, so that a slip of the hand does not pass for a clean audit."""

from collections.abc import Collection
from datetime import datetime

from decision_ledger.application.context import Context
from decision_ledger.application.directory import Caller
from decision_ledger.client.records import FilterWarning
from decision_ledger.domain.times import from_micros, rfc3339
from decision_ledger.domain.validation import nearest
from decision_ledger.projections import decisions, keys, workflows
from decision_ledger.projections.run_filters import Filters
from decision_ledger.store.log import time_at

_SOMEWHAT_NEAR, _MOST_NEAREST = 0.5, 3
_NAMING = {"workflow": "workflow", "node": "step", "outcome": "outcome", "impact": "outcome"}
_PEOPLE = ("actor", "exclude_actor")
_WIDENING = ("impact", "exclude_actor")
"""A mistake in one of these does not leave the list empty."""


async def warnings_on(context: Context, caller: Caller, given: Filters, *, found_any: bool) -> list[FilterWarning]:
    """`given` has the filters as they were typed."""
    wanted = {
        name: value for name, value in given.items() if value is not None and (name in _WIDENING or not found_any)
    }
    warnings, read = [], context.database.read
    for name in filter(wanted.__contains__, _NAMING):
        warnings += _unless_among(name, _NAMING[name], wanted[name], await _known(context, caller, name, given))
    for name in filter(wanted.__contains__, _PEOPLE):
        people = await read(keys.holders, caller.tenant, context.private)
        warnings += _unless_among(name, "person or key", wanted[name], {*people, *filter(None, people.values())})
    if why := await _why_empty(context, caller.tenant, wanted.get("since"), wanted.get("until")):
        warnings.append(FilterWarning(code="empty_period", pointer="/since", detail=f"The period is empty: {why}."))
    return warnings


async def _known(context: Context, caller: Caller, name: str, given: Filters) -> Collection[str]:
    """A key that is limited to workflows learns nothing of the others."""
    names = list(filter(caller.key.sees, await context.database.read(workflows.names, caller.tenant)))
    if name == "workflow":
        return names
    known: set[str] = set()
    for workflow in [given["workflow"]] if given.get("workflow") in names else names:
        steps = (await caller.configuration.workflow(workflow)).outcomes_by_step()
        known.update(*([steps] if name == "node" else steps.values()))
    # An earlier draft, or a question outside a run, can have had others.
    column, value = "node" if name == "node" else "outcome", given[name]
    is_open = value not in known and caller.key.sees(None) and given.get("workflow") not in names
    return (
        [value] if is_open and await context.database.read(decisions.any_with, caller.tenant, column, value) else known
    )


def _unless_among(filter: str, what: str, name: str, known: Collection[str]) -> list[FilterWarning]:
    if name in known:
        return []
    near = nearest(name, sorted(known), _SOMEWHAT_NEAR)[:_MOST_NEAREST]
    hint = " Did you mean '{}'?".format("' or '".join(near)) if near else ""
    detail = f"`{filter}` names no {what} that exists.{hint}"
    return [FilterWarning(code="unknown_name", pointer=f"/{filter}", detail=detail, nearest=near)]


async def _why_empty(context: Context, tenant: str, since: datetime | None, until: datetime | None) -> str | None:
    if since and until and until <= since:
        return "`until` is not after `since`, and is not itself included"
    if since and since > context.now():
        return "`since` is in the future"
    if until and until <= (first := from_micros(await context.database.read(time_at, tenant, 1))):
        return f"the log begins at {rfc3339(first)}"
    return None
