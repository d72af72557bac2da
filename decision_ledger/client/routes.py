"""The methods that both clients have."""

import json
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar, Unpack

from pydantic import ValidationError

from decision_ledger.client import changes as c
from decision_ledger.client import records as r
from decision_ledger.client.arguments import Answers, DecisionFilters, Period, RunFilters, as_completion
from decision_ledger.client.audit_routes import AuditRoutes
from decision_ledger.client.calls import (
    Awaited,
    Blocking,
    Call,
    endpoint,
    get,
    given_fields,
    listing,
    path,
    post,
    those_set,
)
from decision_ledger.client.learning import ExampleCount, TaughtItem, TrainedModel

R = TypeVar("R", bound=r.Record)


def _unless_proposed(record: type[R]) -> Callable[[bytes], R | c.Proposed]:
    def parse(reply: bytes) -> R | c.Proposed:
        with suppress(ValidationError):
            return c.Proposed.model_validate_json(reply)
        return record.model_validate_json(reply)

    return parse


def _if_match(revision: int | None) -> dict[str, str | None]:
    return {"If-Match": None if revision is None else f'"{revision}"'}


class Routes(AuditRoutes):
    # Workflows

    @endpoint
    def save_workflow(self, name: str, document: Mapping[str, Any], *, revision: int | None = None) -> Call[r.Draft]:
        """Saves the draft; with `revision`, only if that is still the current one."""
        return Call("PUT", path("workflows", name), r.Draft.model_validate_json, document, headers=_if_match(revision))

    @endpoint
    def publish(
        self,
        name: str,
        *,
        revision: int | None = None,
        note: str | None = None,
        from_version: int | None = None,
        replaces: int | None = None,
    ) -> Call[r.Published | c.Proposed]:
        """Publishes the draft or, with `from_version`, that version again. Under approval it is only proposed."""
        body = those_set(note=note, from_version=from_version, replaces=replaces) or None
        to = path("workflows", name, "publish")
        return Call("POST", to, _unless_proposed(r.Published), body, headers=_if_match(revision))

    @endpoint
    def try_workflow(
        self,
        name: str,
        input: Any,
        *,
        version: int | None = None,
        attributes: Mapping[str, str | None] | None = None,
        answers: Answers | None = None,
    ) -> Call[c.Tried]:
        """Asks the real models about the draft, or a version, and makes no run."""
        body = {"input": input} | those_set(version=version, attributes=attributes, answers=answers)
        return post(c.Tried, ["workflows", name, "try"], body)

    @listing
    def versions(self, name: str) -> Call[r.Page[c.VersionSummary]]:
        """Lists a workflow's versions, newest first."""
        return get(r.Page[c.VersionSummary], "workflows", name, "versions")

    @endpoint
    def diff(self, name: str, before: int | str | None = None, after: int | str | None = None) -> Call[c.Differences]:
        """Each is a version or `draft`. By default it goes from the latest version to the draft."""
        return get(c.Differences, "workflows", name, "diff", **{"from": before, "to": after})

    @endpoint
    def release_brake(self, name: str, node: str, *, note: str | None = None) -> Call[c.StepReleased | c.Proposed]:
        to = path("workflows", name, "steps", node, "release")
        return Call("POST", to, _unless_proposed(c.StepReleased), {"note": note})

    @endpoint
    def teach(self, name: str, node: str, examples: Iterable[Mapping[str, Any]]) -> Call[list[TaughtItem]]:
        """Gives a step examples. Each has `state` and `outcome`, and may have a `subject`."""
        to, items = path("workflows", name, "steps", node, "examples"), r.Items[TaughtItem].model_validate_json
        return Call("POST", to, lambda reply: items(reply).items, {"examples": list(examples)}, repeatable=True)

    @endpoint
    def example_counts(self, name: str, node: str) -> Call[list[ExampleCount]]:
        """Counts a step's examples by outcome, commonest first."""
        items = r.Items[ExampleCount].model_validate_json
        return Call("GET", path("workflows", name, "steps", node, "examples"), lambda reply: items(reply).items)

    @endpoint
    def train(self, name: str, node: str) -> Call[TrainedModel]:
        """Trains a step's next model, and waits up to an hour for it."""
        return Call(
            "POST", path("workflows", name, "steps", node, "train"), TrainedModel.model_validate_json, waits=3600
        )

    @listing
    def trained_models(self, name: str, node: str) -> Call[r.Page[TrainedModel]]:
        """Lists a step's models, newest first."""
        return get(r.Page[TrainedModel], "workflows", name, "steps", node, "models")

    @endpoint
    def workflow(self, name: str) -> Call[r.Draft]:
        return get(r.Draft, "workflows", name)

    @endpoint
    def workflow_version(self, name: str, version: int) -> Call[r.WorkflowVersion]:
        return get(r.WorkflowVersion, "workflows", name, "versions", version)

    @listing
    def workflows(self) -> Call[r.Page[r.WorkflowSummary]]:
        return get(r.Page[r.WorkflowSummary], "workflows")

    # Proposals

    @listing
    def proposals(self, *, status: str | None = None) -> Call[r.Page[c.Proposal]]:
        """Lists proposals, newest first."""
        return get(r.Page[c.Proposal], "proposals", status=status)

    @endpoint
    def proposal(self, id: str) -> Call[c.Proposal]:
        return get(c.Proposal, "proposals", id)

    @endpoint
    def approve_proposal(self, id: str, *, note: str | None = None) -> Call[c.Proposal]:
        return post(c.Proposal, ["proposals", id, "approve"], {"note": note})

    @endpoint
    def reject_proposal(self, id: str, *, note: str | None = None) -> Call[c.Proposal]:
        return post(c.Proposal, ["proposals", id, "reject"], {"note": note})

    # Runs

    @endpoint
    def start_run(
        self,
        workflow: str,
        input: Any,
        *,
        subject: str | None = None,
        workflow_version: int | None = None,
        draft: bool = False,
        idempotency_key: str | None = None,
        wait: bool = True,
        reference: str | None = None,
        attributes: Mapping[str, str | None] | None = None,
        answers: Answers | None = None,
    ) -> Call[r.Run]:
        """Returns once the run waits or ends. Without a key it makes one up, so that its own retries are safe."""
        body = {"workflow": workflow, "input": input, "subject": subject, "workflow_version": workflow_version}
        body |= those_set(reference=reference, attributes=attributes, answers=answers)
        key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
        quoted = '"' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'
        headers = {"Idempotency-Key": quoted, "Prefer": None if wait else "respond-async"}
        return post(r.Run, ["runs"], body | {"draft": draft}, headers=headers, repeatable=True)

    @endpoint
    def start_runs(self, runs: Iterable[Mapping[str, Any]]) -> Call[list[r.BatchItem]]:
        """Starts a batch. Each has `workflow` and `input`, and may have `start_run`'s other arguments but `wait`."""
        keyed = [{**run, "idempotency_key": run.get("idempotency_key") or uuid.uuid4().hex} for run in runs]
        items = r.Items[r.BatchItem].model_validate_json
        return Call("POST", path("runs", "batch"), lambda reply: items(reply).items, {"runs": keyed}, repeatable=True)

    @endpoint
    def run(self, id: str, *, wait_seconds: float = 0) -> Call[r.Run]:
        """With `wait_seconds`, up to 60, it answers once the run has ended or waits for a worker. `wait` repeats it."""
        return replace(get(r.Run, "runs", id, wait_seconds=wait_seconds or None), waits=wait_seconds)

    @listing
    def runs(self, *, status: str | None = None, **filters: Unpack[RunFilters]) -> Call[r.Page[r.Run]]:
        """Lists runs, newest first."""
        return get(r.Page[r.Run], "runs", status=status, **filters)

    @endpoint
    def trace(self, run_id: str, *, as_of: int | date | str | None = None) -> Call[r.Trace]:
        return get(r.Trace, "runs", run_id, "trace", as_of=as_of)

    @endpoint
    def cancel(self, run_id: str) -> Call[r.Run]:
        return post(r.Run, ["runs", run_id, "cancel"])

    # Tasks

    @endpoint
    def claim(self, queue: str, *, limit: int = 1, wait_seconds: float = 0) -> Call[list[r.Task]]:
        body = {"queue": queue, "limit": limit, "wait_seconds": wait_seconds}
        items = r.Items[r.Task].model_validate_json
        return Call("POST", path("tasks", "claim"), lambda reply: items(reply).items, body, waits=wait_seconds)

    @endpoint
    def complete(self, task: r.Task, output: Any = None, *, answers: Answers | None = None) -> Call[r.Run]:
        body = {"lease": task.lease, "output": output} | those_set(answers=answers)
        # A repeat cannot complete twice: at worst it gets `bad_state`.
        return post(r.Run, ["tasks", task.id, "complete"], body, repeatable=True)

    @endpoint
    def complete_many(self, results: Iterable[tuple[r.Task, Any]]) -> Call[list[r.BatchItem]]:
        """Completes each task with its output, or its `Completion`. Each item has its `run` or an `error`."""
        items, done = r.Items[r.BatchItem].model_validate_json, [(task, as_completion(each)) for task, each in results]
        tasks = [{"id": t.id, "lease": t.lease, "output": c.output} | those_set(answers=c.answers) for t, c in done]
        return Call(
            "POST", path("tasks", "complete"), lambda reply: items(reply).items, {"tasks": tasks}, repeatable=True
        )

    @endpoint
    def fail(self, task: r.Task, *, retry: bool = True) -> Call[r.Run]:
        """Fails this attempt. Without `retry` it fails the run, whatever attempts are left."""
        return post(r.Run, ["tasks", task.id, "fail"], {"lease": task.lease} | ({} if retry else {"retry": False}))

    @endpoint
    def heartbeat(self, task: r.Task) -> Call[r.Run]:
        return post(r.Run, ["tasks", task.id, "heartbeat"], {"lease": task.lease})

    # Decisions

    @listing
    def decisions(self, **filters: Unpack[DecisionFilters]) -> Call[r.Page[r.Decision]]:
        """Lists decisions, newest first."""
        return get(r.Page[r.Decision], "decisions", **filters)

    @endpoint
    def decision(self, id: str, *, as_of: int | date | str | None = None) -> Call[r.InspectedDecision]:
        return get(r.InspectedDecision, "decisions", id, as_of=as_of)

    @endpoint
    def input(self, decision_id: str) -> Call[r.DecisionInput]:
        return get(r.DecisionInput, "decisions", decision_id, "input")

    @endpoint
    def rationale(self, decision_id: str) -> Call[r.Rationale]:
        return get(r.Rationale, "decisions", decision_id, "rationale")

    @endpoint
    def check_input(self, decision_id: str, input: Any) -> Call[bool]:
        check, to = r.InputCheck.model_validate_json, path("decisions", decision_id, "check-input")
        return Call("POST", to, lambda reply: check(reply).matches, {"input": input})

    @endpoint
    def override(
        self, decision_id: str, outcome: str, *, note: str | None = None, revision: int | None = None
    ) -> Call[r.InspectedDecision]:
        """Changes the outcome; with `revision`, only if nobody has changed the decision since it was read."""
        body = {"outcome": outcome, "note": note}
        return post(r.InspectedDecision, ["decisions", decision_id, "override"], body, headers=_if_match(revision))

    @endpoint
    def review(self, decision_id: str, outcome: str, *, note: str | None = None) -> Call[r.InspectedDecision]:
        return post(r.InspectedDecision, ["decisions", decision_id, "review"], {"outcome": outcome, "note": note})

    @endpoint
    def review_many(self, reviews: Iterable[Mapping[str, Any]]) -> Call[list[r.ReviewItem]]:
        """Records several reviews. Each has `decision_id` and `outcome`, and may have a `note`."""
        items, body = r.Items[r.ReviewItem].model_validate_json, {"reviews": list(reviews)}
        return Call("POST", path("reviews"), lambda reply: items(reply).items, body, repeatable=True)

    @listing
    def spot_checks(self, *, node: str | None = None, **filters: Unpack[RunFilters]) -> Call[r.Page[r.SpotCheck]]:
        """Lists spot checks, oldest first. `review` answers one."""
        return get(r.Page[r.SpotCheck], "spot-checks", node=node, **filters)

    # Escalations

    @listing
    def escalations(
        self, *, status: str | None = None, overdue: bool | None = None, **filters: Unpack[RunFilters]
    ) -> Call[r.Page[r.Escalation]]:
        """Lists escalations, oldest first."""
        return get(r.Page[r.Escalation], "escalations", status=status, overdue=overdue, **filters)

    @endpoint
    def escalation(self, id: str) -> Call[r.Escalation]:
        return get(r.Escalation, "escalations", id)

    @endpoint
    def approve(self, escalation_id: str, *, note: str | None = None) -> Call[r.Escalation]:
        return post(r.Escalation, ["escalations", escalation_id, "approve"], {"note": note})

    @endpoint
    def reject(self, escalation_id: str, *, note: str | None = None) -> Call[r.Escalation]:
        return post(r.Escalation, ["escalations", escalation_id, "reject"], {"note": note})

    # Appeals

    @endpoint
    def appeal(self, decision_id: str, *, note: str | None = None) -> Call[r.Appeal]:
        """Contests a final decision."""
        return post(r.Appeal, ["decisions", decision_id, "appeal"], {"note": note})

    @listing
    def appeals(
        self, *, status: str | None = None, workflow: str | None = None, **period: Unpack[Period]
    ) -> Call[r.Page[r.Appeal]]:
        """Lists appeals, oldest first."""
        return get(r.Page[r.Appeal], "appeals", status=status, workflow=workflow, **period)

    @endpoint
    def get_appeal(self, id: str) -> Call[r.Appeal]:
        return get(r.Appeal, "appeals", id)

    @endpoint
    def resolve_appeal(self, id: str, outcome: str | None, *, note: str | None = None) -> Call[r.Appeal]:
        """An outcome other than the one in force corrects the decision. None lets one that took none stand."""
        return post(r.Appeal, ["appeals", id, "resolve"], {"outcome": outcome, "note": note})

    # Events

    @endpoint
    def events(
        self,
        after: int = 0,
        *,
        after_id: str | None = None,
        types: str | Iterable[str] | None = None,
        workflow: str | None = None,
        limit: int | None = None,
        wait_seconds: float = 0,
    ) -> Call[r.EventPage]:
        """Returns one page of the feed. `subscribe` follows it."""
        wanted = types if types is None or isinstance(types, str) else ",".join(types)
        cursor = {"after": after, "after_id": after_id}
        query = {**cursor, "types": wanted, "workflow": workflow, "limit": limit, "wait_seconds": wait_seconds}
        return Call("GET", path("events"), r.EventPage.model_validate_json, query=query, waits=wait_seconds)

    @endpoint
    def event_schemas(self) -> Call[dict[str, Any]]:
        return Call("GET", path("events", "schemas"), json.loads)

    @endpoint
    def create_subscription(
        self,
        url: str,
        *,
        types: Sequence[str] | None = None,
        after: int | None = None,
        workflow: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Call[r.SubscriptionWithSecret]:
        body = {"url": url, "types": types, "after": after} | those_set(workflow=workflow, headers=headers)
        return post(r.SubscriptionWithSecret, ["subscriptions"], body)

    @listing
    def subscriptions(self) -> Call[r.Page[r.Subscription]]:
        return get(r.Page[r.Subscription], "subscriptions")

    @endpoint
    def subscription(self, id: str) -> Call[r.Subscription]:
        return get(r.Subscription, "subscriptions", id)

    @endpoint
    def pause_subscription(self, id: str) -> Call[r.Subscription]:
        return post(r.Subscription, ["subscriptions", id, "pause"], repeatable=True)

    @endpoint
    def resume_subscription(self, id: str) -> Call[r.Subscription]:
        return post(r.Subscription, ["subscriptions", id, "resume"], repeatable=True)

    @endpoint
    def replay_subscription(self, id: str, after: int) -> Call[r.Subscription]:
        return post(r.Subscription, ["subscriptions", id, "replay"], {"after": after})

    @endpoint
    def rotate_secret(self, id: str, *, overlap_seconds: float = 86_400) -> Call[r.SubscriptionWithSecret]:
        body = {"overlap_seconds": overlap_seconds}
        return post(r.SubscriptionWithSecret, ["subscriptions", id, "rotate-secret"], body)

    @endpoint
    def delete_subscription(self, id: str) -> Call[None]:
        return Call("DELETE", path("subscriptions", id), lambda _: None)

    # Administration

    @endpoint
    def settings(self) -> Call[dict[str, Any]]:
        return Call("GET", path("settings"), json.loads)

    @endpoint
    def settings_revision(self) -> Call[int]:
        """Call it before `settings`, and give it to `change_settings`."""
        return Call("GET", path("settings"), lambda headers: int(headers["ETag"].strip('W/"')), reads="headers")

    @endpoint
    def change_settings(self, changes: Mapping[str, Any], *, revision: int | None = None) -> Call[dict[str, Any]]:
        """Gives the settings or, under approval, a `proposal_id`. With `revision`, they must still be at that one."""
        return Call("PATCH", path("settings"), json.loads, changes, headers=_if_match(revision))

    @listing
    def adapters(self) -> Call[r.Page[r.Adapter]]:
        return get(r.Page[r.Adapter], "adapters")

    @listing
    def api_keys(self) -> Call[r.Page[r.Key]]:
        return get(r.Page[r.Key], "keys")

    @endpoint
    def create_key(
        self,
        name: str,
        role: str,
        *,
        queues: Sequence[str] | None = None,
        requests_per_second: float | None = None,
        workflows: Sequence[str] | None = None,
        expires_at: date | str | None = None,
        reads_input: bool = False,
    ) -> Call[r.NewKey]:
        body: dict[str, Any] = {
            "name": name,
            "role": role,
            "queues": queues,
            "requests_per_second": requests_per_second,
        }
        body |= {"workflows": workflows, "expires_at": expires_at, "reads_input": reads_input or None}
        return post(r.NewKey, ["keys"], given_fields(body))

    @endpoint
    def revoke_key(self, id: str) -> Call[None]:
        return Call("DELETE", path("keys", id), lambda _: None, repeatable=True)


class BlockingRoutes(Routes, Blocking):
    pass


class AsyncRoutes(Routes, Awaited):
    pass
