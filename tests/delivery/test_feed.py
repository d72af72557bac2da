import pytest
from cloudevents.core.formats.json import JSONFormat

from decision_ledger.delivery import following
from tests.support.api import at_once, eventually
from tests.support.provider import says
from tests.support.service import Clock, running
from tests.support.workflows import one_decision, then_tasks


def sequences(page):
    return [int(item["sequence"]) for item in page["items"]]


def readers(service):
    return service.ledger.feed.readers


def test_pages_give_the_stored_bytes_once_and_in_order(service, api):
    api.publish(one_decision())
    api.start_many(["café"] * 6)
    service.admin("stranger").publish(one_decision())
    lines = api.lines()
    for after in range(0, len(lines) + 1, 7):
        reply = api.request("GET", "/events", params={"after": after, "limit": 7})
        assert b"[%b]" % b",".join(lines[after : after + 7]) in reply.content
        assert (reply.json()["next"], reply.json()["sequence"]) == (min(after + 7, len(lines)), len(lines))
    assert readers(service) == 0


def test_the_official_package_reads_every_entry(api):
    api.publish(one_decision())
    api.start()
    events = [JSONFormat().read(None, line) for line in api.lines()]
    assert [int(event.get_extension("sequence")) for event in events] == list(range(1, 9))
    assert (events[-2].get_type(), events[-2].get_data()["outcome"]) == ("ledger.decision.finalized", "refund")


@pytest.mark.parametrize(
    ("query", "types"),
    [
        ({"types": "ledger.decision.finalized"}, ["decision.finalized"] * 2),
        ({"types": "run.ended, decision.f*"}, ["decision.finalized", "run.ended"] * 2),
        ({"types": "ledger.run.*", "workflow": "other"}, ["run.started", "run.ended"]),
        ({"types": "*", "workflow": "nobody's"}, []),
    ],
)
def test_filters(api, query, types):
    for name in ("flow", "other"):
        api.publish(one_decision(), name)
        api.start(workflow=name)
    page = api.get("/events", **query)
    assert [item["type"].removeprefix("ledger.") for item in page["items"]] == types
    assert page["next"] == page["sequence"] == 14


def test_a_filtered_cursor_neither_stalls_nor_jumps(api):
    """B5."""
    api.publish(then_tasks())
    runs = api.start_many(["text"] * 350)
    quiet = api.get("/events", types="override.*")
    assert (quiet["items"], quiet["next"]) == ([], len(api.lines()))
    assert quiet["next"] > 1000

    for run in runs[:10]:
        api.override(run, "dismiss")
    full = api.get("/events", types="override.*", limit=10, after=quiet["next"])
    empty = api.get("/events", types="override.*", limit=10, after=full["next"])
    api.override(runs[10], "dismiss")
    last = api.get("/events", types="override.*", limit=10, after=empty["next"])
    told = [item["data"]["run_id"] for page in (full, empty, last) for item in page["items"]]
    assert (told, len(full["items"]), empty["items"]) == ([run["id"] for run in runs[:11]], 10, [])


def test_a_page_is_bounded_in_bytes_and_in_entries_looked_at(api, monkeypatch):
    for number in range(12):
        api.call("PUT", "/workflows/large", one_decision(question=f"{number} " + "x" * 900_000))
    page = api.get("/events", limit=1000)
    assert sequences(page) == list(range(1, page["next"] + 1))
    assert page["next"] < page["sequence"]

    monkeypatch.setattr(following, "_PAGE_SCAN", 3)
    page = api.get("/events", types="override.applied")
    assert 3 <= page["next"] < page["sequence"]


def test_a_long_poll_is_woken_by_another_process(config, service, api):
    api.publish(one_decision())
    with running(config, Clock()) as other:
        writer = type(api)(other.http, api.key)

        def write():
            eventually(lambda: readers(service))
            writer.settings(daily_cap=5)
            return writer.start({"main": says("dismiss", 0.9)})

        page, run = at_once(lambda: api.get("/events", after=4, types="decision.finalized", wait_seconds=60), write)
    assert [item["data"]["run_id"] for item in page["items"]] == [run["id"]]
    assert api.get("/events", after=page["sequence"], wait_seconds=0.05)["items"] == []


def test_a_long_poll_tells_a_revoked_key_nothing(service, api):
    subscriber = api.as_new("subscriber")

    def revoke():
        eventually(lambda: readers(service))
        api.call("DELETE", f"/keys/{subscriber.id}", status=204)

    at_once(lambda: subscriber.get("/events", 401, after=3, wait_seconds=60), revoke)


@pytest.mark.parametrize("path", ["/events", "/events/stream"])
def test_bad_requests_name_the_cause(service, api, path):
    assert api.get(path, 409, after=3)["sequence"] == 2
    api.get(path, 409, after=10**30)
    assert "did you mean 'ledger.decision.finalized'" in api.get(path, 422, types="decision.finalised")["detail"]
    for query in ({"types": "run.ended,"}, {"types": "*.made"}, {"after": -1}, {"wait_seconds": 61}, {"type": "x"}):
        api.get(path, 422, **query)
    assert readers(service) == 0
