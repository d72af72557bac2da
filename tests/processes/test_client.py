import asyncio
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import BaseModel

from decision_ledger.client import AsyncClient, Client, Completion, LedgerError, Unreachable
from tests.support.api import eventually
from tests.support.processes import Installation
from tests.support.provider import says
from tests.support.workflows import one_decision, task, then_tasks


@pytest.fixture
def client(shared_server, monkeypatch):
    _, server, _ = shared_server
    monkeypatch.setenv("LEDGER_URL", server.url)
    monkeypatch.setenv("LEDGER_API_KEY", server.api.key)
    with Client() as client:
        yield client


def publish(client, name, document):
    return client.publish(name, revision=client.save_workflow(name, document).revision)


def test_a_run_from_start_to_review(client):
    assert publish(client, "whole.v1", then_tasks()).version == client.workflow("whole.v1").version == 1
    input = {"main": says("refund", 0.5), "id": 2**63 + 1}
    run = client.start_run("whole.v1", input, subject="someone", idempotency_key='é "quoted"')
    [again] = client.start_runs(
        [{"workflow": "whole.v1", "input": input, "subject": "someone", "idempotency_key": 'é "quoted"'}]
    )
    assert (again.repeated, again.run) == (True, run)

    [escalation] = client.escalations(workflow="whole.v1", status="pending", overdue=False)
    id = escalation.decision_id
    assert client.input(id).input == input
    assert client.approve(escalation.id).status == client.escalation(escalation.id).status == "approved"
    assert client.override(id, "dismiss", note="No.", revision=client.decision(id).revision).overrides[0].note == "No."
    [claimed] = client.claim("notify")
    assert client.heartbeat(claimed).status == "running"
    assert client.complete(claimed, {"sent": True}).status == "succeeded"
    assert client.review(id, "refund").reviews[0].outcome == "refund"

    assert client.check_input(id, input) is True
    assert client.rationale(id).rationale[0]["adapter"] == "main"
    assert [step.node for step in client.trace(run.id).steps] == ["triage", "notify"]
    assert [each.id for each in client.runs(subject="someone", since=date(2020, 1, 1))] == [run.id]
    assert [entry.type for entry in client.audit(run=run.id, kind="override")] == ["ledger.override.applied"]


def test_administration(client):
    key = client.create_key("a worker", "service", queues=["q"])
    client.revoke_key(key.id)
    assert next(each for each in client.api_keys() if each.id == key.id).revoked_at
    assert client.change_settings({"systemone.retention": "days_30"}) == client.settings()
    assert "main" in {adapter.name for adapter in client.adapters() if adapter.available}
    publish(client, "listed", one_decision())
    assert "listed" in {each.name for each in client.workflows()}
    assert client.workflow_version("listed", 1).document["start"] == "triage"


async def test_both_clients_page_through_a_list(client):
    publish(client, "paged", one_decision())
    async with AsyncClient() as awaited:
        items = await awaited.start_runs({"workflow": "paged", "input": str(n)} for n in range(230))
        listed = [each async for each in awaited.decisions(workflow="paged", final=True)]
    assert {each.run_id for each in listed} == {item.run.id for item in items}
    assert list(client.decisions(workflow="paged")) == listed


def test_a_refusal_carries_its_problem(client):
    client.save_workflow("broken", one_decision(threshold=0.5))
    with pytest.raises(LedgerError) as raised:
        client.publish("broken")
    assert (raised.value.status, raised.value.issues[0].code) == (422, "threshold_adapter_missing")
    with pytest.raises(LedgerError, match="not_found"):
        client.run("..")
    with pytest.raises(ValueError, match="JSON"):
        client.start_run("broken", {"amount": float("nan")})


def test_a_start_is_tried_again_until_the_server_is_back(tmp_path, hosted):
    with Installation(tmp_path / "home", None, hosted.adapters) as ledger:
        server = ledger.serve()
        server.api.publish(one_decision())
        server.kill()
        with Client(server.url, server.api.key, retries=0) as impatient, pytest.raises(Unreachable, match=server.url):
            impatient.settings()
        restart = threading.Thread(target=ledger.serve, kwargs={"port": server.url.rpartition(":")[2]})
        restart.start()
        with Client(server.url, server.api.key, retries=15) as patient:
            assert patient.start_run("flow", "x").status == "succeeded"
        restart.join()


def slow_and_flaky(claimed):
    """Fails its first attempt, and outlasts the lease on its second."""
    if claimed.attempt == 1:
        raise RuntimeError("not yet")
    time.sleep(2.5)
    return {"done": claimed.input}


def two_tasks(client, queue, input="job"):
    nodes = [task(queue, leaseSeconds=2), task(f"after-{queue}")]
    publish(client, queue, {"nodes": nodes, "edges": [{"from": queue, "to": f"after-{queue}"}]})
    return client.start_run(queue, input)


def test_the_worker_fails_an_attempt_keeps_its_lease_and_completes(client):
    run, stop = two_tasks(client, "blocking"), threading.Event()
    worker = threading.Thread(target=client.work, args=("blocking", slow_and_flaky), kwargs={"stop": stop})
    worker.start()
    try:
        [after] = eventually(lambda: client.claim("after-blocking"))
    finally:
        stop.set()
        worker.join()
    assert after.steps["blocking"].output == {"done": "job"}
    assert [item.cause for item in client.trace(run.id).items if item.type == "ledger.step.failed"] == ["reported"]


async def test_the_async_worker_does_the_same(client):
    run, stop = two_tasks(client, "awaited"), asyncio.Event()
    async with AsyncClient() as awaited:
        worker = asyncio.create_task(
            awaited.work("awaited", lambda claimed: asyncio.to_thread(slow_and_flaky, claimed), stop=stop)
        )
        [after] = await awaited.claim("after-awaited", wait_seconds=30)
        stop.set()
        await worker
    assert after.steps["awaited"].output == {"done": "job"}
    assert [item.cause for item in client.trace(run.id).items if item.type == "ledger.step.failed"] == ["reported"]


@dataclass
class Payment:
    id: UUID
    amount: Decimal


class Statement(BaseModel):
    at: datetime
    payments: list[Payment]
    rate: float = 1.5


def test_inputs_and_outputs_take_pythons_usual_types(client):
    payment, at = Payment(UUID(int=1), Decimal("0.10")), datetime(2030, 1, 2, 3, tzinfo=UTC)
    given = {"statement": Statement(at=at, payments=[payment]), at.date(): (payment, at, 2**63 + 1)}
    paid, time = {"id": "00000000-0000-0000-0000-000000000001", "amount": "0.10"}, "2030-01-02T03:00:00Z"
    sent = {"statement": {"at": time, "payments": [paid], "rate": 1.5}, "2030-01-02": [paid, time, 2**63 + 1]}
    stop, seen = threading.Event(), []

    def handle(claimed):
        seen.append(claimed.input)
        stop.set()
        return given

    two_tasks(client, "typed", given)
    client.work("typed", handle, stop=stop)
    [after] = client.claim("after-typed")
    assert (seen, after.steps["typed"].output) == ([sent], sent)

    with pytest.raises(TypeError, match="type object"):
        client.start_run("typed", [object()])
    with pytest.raises(ValueError, match="JSON"):
        client.start_run("typed", Statement(at=at, payments=[], rate=float("nan")))


@pytest.mark.parametrize("is_awaited", [False, True])
@pytest.mark.parametrize(
    ("make", "why"),
    [
        (object, "type object"),
        (lambda: float("nan"), "JSON"),
        (lambda: 2**70, "64 bits"),
        (lambda: "x" * 2**21, "limit"),
    ],
    ids=["type", "nan", "refused", "large"],
)
async def test_an_output_that_cannot_be_sent_fails_the_run_at_once(client, caplog, is_awaited, make, why):
    run, stop = two_tasks(client, "unsendable"), asyncio.Event() if is_awaited else threading.Event()

    def handle(_):
        stop.set()
        return make()

    async def handle_awaited(claimed):
        return handle(claimed)

    if is_awaited:
        async with AsyncClient() as awaited:
            await awaited.work("unsendable", handle_awaited, stop=stop)
    else:
        client.work("unsendable", handle, stop=stop)
    assert (client.run(run.id).status, client.claim("unsendable")) == ("failed", [])
    assert why in str(caplog.records[-1].exc_info[1])


def test_a_worker_that_may_not_work_stops_with_the_reason(client):
    with (
        Client(api_key=client.create_key("reader", "auditor").key) as auditor,
        pytest.raises(LedgerError, match="forbidden"),
    ):
        auditor.work("any", print)


def test_a_type_checker_sees_each_clients_own_types(tmp_path):
    (program := tmp_path / "program.py").write_text(
        "from decision_ledger.client import AsyncClient, Client\n"
        "async def main() -> None:\n"
        "    reveal_type(Client().start_run('w', 'x').decisions[0].confidence)\n"
        "    reveal_type((await AsyncClient().claim('q'))[0].attempt)\n"
        "    reveal_type([each.final async for each in AsyncClient().decisions(workflow='w')])\n"
        "    Client().decisions(workflw='w')\n"
    )
    said = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", program], capture_output=True, text=True
    ).stdout
    assert [line.rpartition(" is ")[2].replace("builtins.", "") for line in said.splitlines()[:3]] == [
        '"float | None"',
        '"int"',
        '"list[bool]"',
    ]
    assert 'Unexpected keyword argument "workflw"' in said


def test_tasks_are_completed_in_a_batch(client):
    client.save_workflow("batched", {"nodes": [task("batched")]})
    version = client.publish("batched").version
    with pytest.raises(LedgerError) as refusal:
        client.publish("batched", replaces=version + 1)
    assert refusal.value.status == 412
    client.start_runs([{"workflow": "batched", "input": number} for number in range(2)])
    first, second = client.claim("batched", limit=2)
    items = client.complete_many([(first, "done"), (second, Completion({"paid": True}))])
    assert [item.run.status for item in items] == ["succeeded"] * 2
    assert client.complete_many([(first, "again")])[0].error.code == "bad_state"
