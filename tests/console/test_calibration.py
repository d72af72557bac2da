"""The calibration page's less usual cases, over plain HTTP."""

import pytest

from tests.console.visiting import Visitor, links_in
from tests.support.provider import says
from tests.support.workflows import one_decision, two_decisions

pytestmark = pytest.mark.parametrize("database_url", [None])  # no query here is the console's own


def review(api, runs):
    api.post("/reviews", {"reviews": [{"decision_id": run["decisions"][0]["id"], "outcome": "refund"} for run in runs]})


def test_each_step_can_be_chosen_and_says_what_it_lacks(api):
    api.publish(two_decisions())
    visitor = Visitor.signed_in(api)
    steps = [link for link in links_in(visitor.get("/calibration")) if "node=" in link]
    assert steps == [f"/calibration?workflow=flow&node={node}" for node in ("triage", "confirm")]
    assert "No verdicts yet" in visitor.read(steps[0])
    assert "did you mean 'confirm'" in visitor.read(steps[1] + "s")

    review(api, api.start_many([{}] * 3)[:1])
    assert "These figures may mislead" in visitor.read(steps[0])


def test_it_recommends_a_threshold_and_keeps_model_versions_apart(api):
    api.publish(one_decision())
    review(api, [api.start({"main": says("refund", 0.85, reply={"model": "main-0.9"})})])
    review(api, api.start_many([{"main": says("refund", 0.9)}] * 20))
    visitor, path = Visitor.signed_in(api), "/calibration?workflow=flow&max_error=0.2"
    shown = visitor.read(path)
    assert ("Verdicts 20 Every pick" in shown, "Recommended threshold 0.9 Try it" in shown) == (True, True)

    [earlier] = [link for link in links_in(visitor.get(path)) if "main-0.9" in link]
    assert "Verdicts 1 Every pick" in visitor.read(earlier)


def test_a_threshold_is_written_only_for_the_model_that_was_measured(api):
    visitor = Visitor.signed_in(api)
    pinned = {"value": 0.6, "adapter": "second", "model": "second-0.9"}
    api.publish(one_decision(fallback={"adapter": "second", "threshold": pinned}))
    path = "/calibration?workflow=flow&node=triage&threshold=0.7"
    assert "no longer asks 'second'" in visitor.submit(path, adapter="second")
    assert api.get("/workflows/flow")["revision"] == 1

    visitor.submit(path, adapter="second", model="second-1.0", fallback="True")
    config = api.get("/workflows/flow")["document"]["nodes"][0]["config"]
    assert config["fallback"]["threshold"] == {"value": 0.7, "adapter": "second", "model": "second-1.0"}
    assert config["threshold"]["value"] == 0.8
