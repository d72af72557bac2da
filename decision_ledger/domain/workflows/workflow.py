"""A workflow: one draft that can change, numbered versions that cannot, and their steps' brakes and models."""

from typing import Any, Literal, Self, Unpack

from decision_ledger.domain import events as ev
from decision_ledger.domain import ids
from decision_ledger.domain.access.settings import Settings
from decision_ledger.domain.aggregate import Aggregate, Command
from decision_ledger.domain.errors import Refused, not_found
from decision_ledger.domain.values import Approval, NextVersion, Release
from decision_ledger.domain.workflows.brake import Evidence
from decision_ledger.domain.workflows.defaults import filled
from decision_ledger.domain.workflows.document import Document
from decision_ledger.domain.workflows.graph import Graph
from decision_ledger.domain.workflows.learning import LEAST_TO_CALIBRATE, Candidate, Models, pins_of
from decision_ledger.domain.workflows.publishing import Adapters, checked

Edition = int | Literal["draft"]


class Workflow(Aggregate):
    def __init__(self, tenant: str) -> None:
        super().__init__(tenant)
        self.draft: dict[str, Any] = {}
        self.revision = 0  # how many times the draft has been saved
        self.versions: list[ev.WorkflowPublished] = []
        self.brakes: dict[tuple[int, str], ev.StepBraked] = {}  # by version and node
        self._releases: dict[str, list[ev.StepReleased]] = {}  # by node
        self._models: dict[str, Models] = {}  # by node

    @classmethod
    def create(cls, command: Command, tenant: str, name: str, document: dict[str, Any]) -> Self:
        id = ids.workflow_stream(tenant, name)
        return cls.begin(command, id, tenant, ev.WorkflowSaved, workflow=name, revision=1, document=document)

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    def save(self, command: Command, document: dict[str, Any]) -> None:
        if document != self.draft:
            self.record(command, ev.WorkflowSaved, workflow=self.name, revision=self.revision + 1, document=document)

    def drafted(self, settings: Settings) -> Graph:
        return Graph.of(self.name, None, checked(Document.read(self.draft), settings, None, draft=True).document)

    # Versions

    def next_version(self, settings: Settings, adapters: Adapters, from_version: int | None = None) -> NextVersion:
        """Checks the draft, or an earlier version, which is then published again exactly as it was."""
        earlier = None if from_version is None else self._numbered(from_version)
        result = checked(Document.read(earlier.document if earlier else self.draft), settings, adapters)
        return NextVersion(
            workflow_version=len(self.versions) + 1,
            revision=earlier.revision if earlier else self.revision,
            document=earlier.document if earlier else result.document,
            from_version=from_version,
            warnings=tuple(result.warnings),
        )

    def publish(
        self, command: Command, version: NextVersion, note_hash: str | None = None, **approval: Unpack[Approval]
    ) -> None:
        if version.workflow_version != len(self.versions) + 1:
            raise Refused("bad_state", "Another version has been published since this was proposed. Propose it again.")
        self.record(command, ev.WorkflowPublished, workflow=self.name, **dict(version), note_hash=note_hash, **approval)

    def published(self, version: int | None) -> Graph:
        """Gives that version, or the latest."""
        if version is None and not self.versions:
            raise Refused("bad_state", f"Workflow '{self.name}' has only a draft. Publish it first.")
        number = len(self.versions) if version is None else version
        return Graph.of(self.name, number, self._numbered(number).document)

    def documents(self, settings: Settings, before: Edition | None, after: Edition) -> tuple[dict[str, Any], ...]:
        """`before` is the latest version by default. The draft first gets the defaults that publishing would add."""

        def document(edition: Edition) -> dict[str, Any]:
            if edition == "draft":
                return filled(Document.read(self.draft), settings, draft=False).plain()
            return self._numbered(edition).document

        before = before or len(self.versions)
        return document(before) if before else {}, document(after)

    def outcomes_by_step(self) -> dict[str, set[str]]:
        """Gathers the names in the draft and in every version."""
        found: dict[str, set[str]] = {}
        for document in (self.draft, *(each.document for each in self.versions)):
            for node in document.get("nodes") or ():
                outcomes = (node.get("config") or {}).get("outcomes") or ()
                found.setdefault(node["id"], set()).update(each["value"] for each in outcomes if "value" in each)
        return found

    def _numbered(self, number: int) -> ev.WorkflowPublished:
        if not 1 <= number <= len(self.versions):
            raise not_found(f"version of workflow '{self.name}'")
        return self.versions[number - 1]

    # Brakes

    def is_braked(self, version: int | None, node: str) -> bool:
        return (version, node) in self.brakes

    def released_after(self, node: str) -> int:
        """Only decisions after this sequence count against the step."""
        return self._releases[node][-1].after if node in self._releases else 0

    def brake(self, command: Command, version: int, node: str, max_error: float, evidence: Evidence) -> None:
        if not self.is_braked(version, node):
            self.record(
                command,
                ev.StepBraked,
                workflow_version=version,
                max_error=max_error,
                workflow=self.name,
                node=node,
                checks=evidence.checks,
                wrong=evidence.wrong,
            )

    def release_of(self, node: str) -> Release:
        if not (versions := tuple(sorted(version for version, braked in self.brakes if braked == node))):
            if not any(each["id"] == node for version in self.versions for each in version.document["nodes"]):
                raise not_found("step")
            raise Refused("bad_state", "This step is not braked.")
        return Release(node=node, versions=versions, number=len(self._releases.get(node, ())) + 1)

    def release(
        self, command: Command, release: Release, after: int, note_hash: str | None = None, **approval: Unpack[Approval]
    ) -> None:
        if release != self.release_of(node := release.node):
            raise Refused("bad_state", "This step has been braked again since this was proposed. Propose it again.")
        self.record(
            command, ev.StepReleased, workflow=self.name, node=node, after=after, note_hash=note_hash, **approval
        )

    # Models

    def models(self, node: str) -> Models:
        return self._models.get(node) or Models()

    def add_model(self, command: Command, node: str, candidate: Candidate) -> ev.ModelTrained:
        """It takes over unless it is clearly worse, and even then if the present one predates an erasure."""
        models, erased = self.models(node), candidate.counts.erased
        self.record(
            command,
            ev.ModelTrained,
            workflow=self.name,
            node=node,
            model=(name := f"learned-{len(models.trained) + 1}"),
            in_use=not candidate.is_clearly_worse or models.is_in_use_stale(erased) or models.in_use is None,
            digest=candidate.digest,
            embedder=candidate.embedder,
            outcomes=candidate.outcomes,
            examples=candidate.examples,
            held_out=candidate.held_out,
            accuracy=candidate.accuracy,
            ece=candidate.ece,
            calibrated=candidate.held_out >= LEAST_TO_CALIBRATE,
            read_at=candidate.read_at,
            changes=candidate.counts.changes,
            erased=erased,
            deleted=models.to_delete(erased, self._pins(node)),
        )
        return self._models[node].kept[name]

    def withdraw_models(self, command: Command, node: str, erased: int) -> tuple[str, ...]:
        """It is for a step that cannot be trained again after an erasure. It names the models whose weights must go."""
        models, pins = self.models(node), self._pins(node)
        deleted = tuple(models.stale(erased, pins))
        if models.must_forget(erased, pins):
            self.record(command, ev.ModelWithdrawn, workflow=self.name, node=node, deleted=deleted)
        return deleted

    def _pins(self, node: str) -> set[str | None]:
        return pins_of(self.published(None).steps.get(node))

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.WorkflowSaved():
                self.draft, self.revision = event.document, event.revision
            case ev.WorkflowPublished():
                self.versions.append(event)
            case ev.StepBraked():
                self.brakes[event.workflow_version, event.node] = event
            case ev.StepReleased():
                self.brakes = {key: each for key, each in self.brakes.items() if each.node != event.node}
                self._releases.setdefault(event.node, []).append(event)
            case ev.AboutModels():
                self._models.setdefault(event.node, Models()).apply(event)
