"""Saves a workflow's draft, publishes it, and compares it with its versions."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from decision_ledger.application.access.proposals import propose
from decision_ledger.application.directory import Caller
from decision_ledger.application.transaction import Transactions, retry_on_conflict
from decision_ledger.client import records
from decision_ledger.client.changes import Proposed
from decision_ledger.documents import check_value
from decision_ledger.domain import ids
from decision_ledger.domain.errors import Issue, Refused
from decision_ledger.domain.workflows.document import Document
from decision_ledger.domain.workflows.publishing import Adapters
from decision_ledger.domain.workflows.workflow import Edition, Workflow
from decision_ledger.evidence.differences import Difference, differences


class Workflows:
    def __init__(self, transactions: Transactions, adapters: Adapters) -> None:
        self._transactions, self._limits, self._adapters = transactions, transactions.context.limits, adapters

    @retry_on_conflict
    async def save(
        self, caller: Caller, name: str, document: Any, seen_revisions: Collection[int] | None = None
    ) -> None:
        stream = ids.workflow_stream(caller.tenant, ids.checked_name("name", name))
        await self._transactions.shares.compute(caller.tenant, partial(self._check_shape, document))
        async with self._transactions.of(caller) as tx:
            workflow = await tx.find(Workflow, stream)
            _check_revision(workflow.revision if workflow else 0, seen_revisions)
            if workflow:
                workflow.save(tx.command, document)
            else:
                Workflow.create(tx.command, caller.tenant, name, document)

    def _check_shape(self, document: Any) -> None:
        check_value("", document, self._limits.nesting)
        Document.within(self._limits.nodes, document)

    @retry_on_conflict
    async def publish(
        self,
        caller: Caller,
        name: str,
        seen_revisions: Collection[int] | None = None,
        *,
        note: str | None = None,
        from_version: int | None = None,
        replaces: int | None = None,
    ) -> records.Published | Proposed:
        async with self._transactions.of(caller) as tx:
            workflow, note_hash = await tx.workflow(name), await tx.keep_own_note(note)
            _check_revision(workflow.revision, seen_revisions)
            if replaces not in (None, latest := len(workflow.versions)):
                raise Refused("precondition_failed", f"The latest version is {latest}, not {replaces}. Compare again.")
            tx.require_unchanged(tenant := await tx.tenant_itself())
            check = partial(workflow.next_version, tenant.settings, self._adapters, from_version)
            version = await self._transactions.shares.compute(caller.tenant, check)
            if tenant.needs_approval(version):
                return with_warnings(propose(tx, name, version, note_hash), version.warnings)
            workflow.publish(tx.command, version, note_hash)
        return with_warnings(
            records.Published(name=name, version=version.workflow_version, warnings=[]), version.warnings
        )

    async def differences(self, caller: Caller, name: str, before: Edition | None, after: Edition) -> list[Difference]:
        workflow, settings = await caller.configuration.workflow(name), await caller.configuration.settings()
        return await self._transactions.shares.compute(
            caller.tenant, lambda: differences(*workflow.documents(settings, before, after))
        )


def with_warnings(reply: records.Published | Proposed, more: Sequence[Issue]) -> records.Published | Proposed:
    warnings = [*reply.warnings, *(records.Issue(**asdict(each)) for each in more)]
    return reply.model_copy(update={"warnings": warnings}) if more else reply


def _check_revision(revision: int, seen: Collection[int] | None) -> None:
    if seen is not None and revision not in seen:
        raise Refused("precondition_failed", "The draft has changed since you read it. Read it again.")
