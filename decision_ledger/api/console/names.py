"""The names that exist, for fields to offer."""

from decision_ledger.api.audit import list_audit_log
from decision_ledger.api.console.visit import Visit
from decision_ledger.api.runs import list_runs
from decision_ledger.projections import keys, workflows

_MOST_OFFERED = 500
_MOST_WORKFLOWS_OPENED = 50


async def known_names(visit: Visit) -> dict[str, list[str]]:
    """Gives them under the name of the filter that takes them, and only those that this visitor may know of.

    Steps and outcomes are those of the workflow in the address, if it names one.
    """
    names = await visit.read(workflows.names) if visit.may(list_runs) else []
    names = list(filter(visit.caller.key.sees, names))
    steps, outcomes, people = set[str](), set[str](), set[str]()
    chosen = visit.given.get("workflow", "")
    for name in [chosen] if chosen in names else names[:_MOST_WORKFLOWS_OPENED]:
        by_step = (await visit.caller.configuration.workflow(name)).outcomes_by_step()
        steps.update(by_step)
        outcomes.update(*by_step.values())
    if visit.may(list_audit_log):
        holders = await visit.read(keys.holders, visit.ledger.context.private)
        people = {name or id for id, name in holders.items()}
    found = {"workflow": set(names), "node": steps, "outcome": outcomes, "actor": people, "exclude_actor": people}
    return {name: sorted(each, key=str.casefold)[:_MOST_OFFERED] for name, each in found.items()}
