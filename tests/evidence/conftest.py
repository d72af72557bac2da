import pytest

from decision_ledger.evidence import verify_bundle
from tests.support.provider import fails, says
from tests.support.workflows import FALLBACK, one_decision, then_tasks


@pytest.fixture
def history(service, api):
    """A day apart, and with every kind of change to a decision. Gives the position and the list after each day."""
    days = []

    def day_ends():
        listed = api.get("/decisions")
        days.append((listed["sequence"], listed["items"]))
        service.wait(days=1)

    api.publish(then_tasks(pay={"leaseSeconds": 1e7}, **FALLBACK))
    api.publish(one_decision(holdSeconds=60), "other")
    unsure = {"main": says("refund", 0.5), "second": says("dismiss", 0.5)}
    runs = [
        api.start(input, subject="customer")
        for input in (unsure, unsure, unsure, {"main": fails()}, {"main": says("refund", 0.9)})
    ]
    api.start(workflow="other")
    day_ends()
    api.answer(runs[0], "approve")
    api.answer(runs[1], "reject")
    api.override(runs[2], "refund")
    api.post(
        "/systemone", {"model": "main", "state": "x", "questions": {"q": {"type": "choice", "criteria": {"a": None}}}}
    )
    day_ends()
    api.as_new("reviewer", "night shift").override(runs[2], "dismiss")
    api.post(f"/runs/{runs[3]['id']}/cancel")
    api.claim("pay", limit=10)
    api.post(f"/decisions/{runs[4]['decisions'][0]['id']}/review", {"outcome": "dismiss"})
    api.start({"main": says("refund", 0.1), "second": says("dismiss", 0.7)})
    day_ends()
    return days


@pytest.fixture
def verify(tmp_path, api):
    def verify(content, keys=None, **options):
        (tmp_path / "bundle.zip").write_bytes(content)
        return verify_bundle(tmp_path / "bundle.zip", keys or api.vkey, **options)

    return verify
