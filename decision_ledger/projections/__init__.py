"""Read models. Each module has its table, how an entry changes it, and its queries.

They are written in the transaction that writes the entries, so a caller reads its own write.
"""

from decision_ledger.projections import (
    audit_log,
    decisions,
    escalations,
    keys,
    run_trace,
    subscriptions,
    work_queues,
    workflows,
)
from decision_ledger.store.entries import Entry
from decision_ledger.store.tables import Changes

TABLES = (
    run_trace.RUNS,
    decisions.DECISIONS,
    escalations.ESCALATIONS,
    work_queues.WORK,
    workflows.WORKFLOWS,
    keys.KEYS,
    subscriptions.SUBSCRIPTIONS,
)

_PROJECTORS = {
    "run": (run_trace.project, decisions.project, work_queues.project),
    "step": (run_trace.project, work_queues.project),
    "decision": (decisions.project,),
    "escalation": (escalations.project, decisions.project),
    "override": (decisions.project,),
    "workflow": (workflows.project,),
    "key": (keys.project,),
    "subscription": (subscriptions.project,),
}


class AllProjections:
    audit_columns = staticmethod(audit_log.columns)

    @staticmethod
    def project(entry: Entry, changes: Changes) -> None:
        for project in _PROJECTORS.get(audit_log.kind_of(entry.event.TOPIC), ()):
            project(entry, changes)
