from tests.support.provider import says
from tests.support.workflows import then_tasks


def test_a_list_as_of_a_position_is_the_list_as_it_was_then(api, history):
    for day, (position, then) in enumerate(history):
        assert api.get("/decisions", as_of=position) == {"items": then, "next": None, "sequence": position}
        assert api.all("/decisions", as_of=f"2030-01-{15 + day}T12:00:00", limit=2) == then
    assert api.all("/decisions", as_of="2030-01-15") == api.all("/decisions", as_of=0) == []
    assert api.all("/decisions", as_of="2099-01-01") == history[-1][1]


def test_filters_apply_to_what_was_so_then(api, history):
    for position, then in history:
        for name, value in [
            ("outcome", "refund"),
            ("outcome", "dismiss"),
            ("final", False),
            ("final", True),
            ("decided_by", "override"),
            ("action", "escalate"),
        ]:
            assert api.all("/decisions", as_of=position, limit=1, **{name: value}) == [
                each for each in then if each[name] == value
            ]
        assert api.all("/decisions", as_of=position, actor=api.id) == [
            each for each in then if (each["actor"] or {}).get("id") == api.id
        ]


def test_the_inspector_as_of_a_position(service, api):
    api.publish(then_tasks(escalation={"dueSeconds": 60}))
    run = api.start({"main": says("refund", 0.1)})
    path, seen = f"/decisions/{run['decisions'][0]['id']}", []
    for change in (
        lambda: api.override(run, "dismiss", note="first"),
        lambda: api.claim("notify"),
        lambda: api.override(run, "refund", 409),
    ):
        seen.append((api.get("/audit")["sequence"], api.get(path)))
        service.wait(seconds=30)
        change()
    for position, then in seen:
        assert api.get(path, as_of=position) == then
    api.get(path, 404, as_of=run["decisions"][0]["sequence"] - 1)


def test_a_position_that_does_not_exist_is_refused(api):
    for as_of in (3, -1, "soon", "9" * 30, ""):
        assert api.get("/decisions", 422, as_of=as_of)["issues"][0]["pointer"] == "/as_of"
