import asyncio

import pytest

from decision_ledger.models import CheckAnswer, ChoiceAnswer, Conversation, Guard, ModelError, Refusal, ScoreAnswer
from tests.models.support import BUG, TEAM, URGENCY, answering, scripted, until

YES = CheckAnswer(0.9)


@pytest.mark.parametrize(
    ("guard", "answer", "value"),
    [
        (Guard(BUG), CheckAnswer(0.85), True),
        (Guard(BUG), CheckAnswer(0.84), None),
        (Guard(BUG), CheckAnswer(0.16), None),
        (Guard(BUG), CheckAnswer(0.15), False),
        (Guard(BUG, yes=0.6, no=0.4), CheckAnswer(0.6), True),
        (Guard(BUG), Refusal(), None),
        (Guard(TEAM), ChoiceAnswer("billing", None, 0.6), "billing"),
        (Guard(TEAM), ChoiceAnswer("billing", None, 0.59), None),
        (Guard(TEAM, certainty=0), ChoiceAnswer("billing"), None),
        (Guard(URGENCY), ScoreAnswer(1.5, {1: 0.5, 2: 0.5}), 1.5),
        (Guard(URGENCY), ScoreAnswer(1.0, {0: 0.5, 2: 0.5}), None),
    ],
)
async def test_a_guard_has_a_value_only_when_the_model_is_sure(guard, answer, value):
    round_ = await Conversation(answering(answer), {"g": guard}).ask()
    assert round_.values == {"g": value}
    assert round_.decided("g") is (value is not None)


async def test_decided_compares_like_with_like():
    no = await Conversation(answering(CheckAnswer(0)), {"g": Guard(BUG)}).ask()
    assert no.decided("g", False) and not no.decided("g", True) and not no.decided("g", at_most=1)
    one = await Conversation(answering(ScoreAnswer(1.0, {1: 1.0})), {"g": Guard(URGENCY)}).ask()
    assert one.decided("g", at_least=1, at_most=1)
    assert not (one.decided("g", True) or one.decided("g", at_least=1.1) or one.decided("g", at_most=0.9))


@pytest.mark.parametrize(
    ("model", "cause"), [(scripted(ModelError("auth")), "auth"), (answering(YES, delay=60), "timeout")]
)
async def test_a_failure_is_unsure_for_the_turn_and_satisfies_nothing(model, cause):
    conversation = Conversation(model, {"g": Guard(BUG)}, timeout=0.02)
    round_ = await conversation.ask()
    assert (round_.error.cause, round_.unsure("g")) == (cause, True)
    assert not (round_.decided("g", True) or round_.decided("g", False) or round_.decided("g", at_most=9))
    assert (await conversation.ask()).reused == ("g",)


async def test_guards_that_are_due_share_a_request_and_are_reused_until_the_next_turn():
    model = answering(YES)
    conversation = Conversation(model, {name: Guard(BUG) for name in "abc"})
    conversation.add("user", "It crashed")
    await conversation.ask(["a"])
    conversation.add("assistant", "Sorry to hear it")
    second = await conversation.ask()
    conversation.add("user", "Again")
    await conversation.ask()

    assert (second.asked, second.reused) == (("b", "c"), ("a",))
    assert ["".join(request.questions) for request in model.requests] == ["a", "bc", "abc"]


async def test_the_model_sees_the_last_40_entries():
    model = answering(YES)
    conversation = Conversation(model, {"g": Guard(BUG)})
    for number in range(45):
        conversation.add("user", str(number))
    await conversation.ask()
    assert [entry["content"] for entry in model.requests[0].state["conversation"]] == list(map(str, range(5, 45)))


async def test_options_come_from_the_callers_state():
    model = answering(ChoiceAnswer("none_of_these", None, 0.9))
    conversation = Conversation(model, {"order": Guard.among("Which order?", lambda state: state["orders"])})

    rounds = [await conversation.ask(state={"orders": orders}) for orders in ([], ["A1"], ["A1"], ["A1", "B2"])]

    assert [round_.values["order"] for round_ in rounds] == [None] + ["none_of_these"] * 3
    offered = [request.questions["order"].names for request in model.requests]
    assert offered == [["A1", "none_of_these"], ["A1", "B2", "none_of_these"]]


async def test_rounds_that_overlap_share_a_request_but_a_late_answer_stays_in_its_turn():
    model = answering(YES, delay=0.02)
    conversation = Conversation(model, {"g": Guard(BUG)})
    rounds = await asyncio.gather(conversation.ask(), conversation.ask())
    assert [round_.values for round_ in rounds] == [{"g": True}] * 2
    assert len(model.requests) == 1

    conversation.add("user", "one")
    late = asyncio.create_task(conversation.ask())
    await until(lambda: len(model.requests) == 2)
    conversation.add("user", "two")
    await late
    assert (await conversation.ask()).asked == ("g",)


async def test_rounds_that_overlap_do_not_wait_in_line_for_a_model_that_hangs():
    model = answering(YES, delay=60)
    conversation = Conversation(model, {name: Guard(BUG) for name in "abc"}, timeout=0.05)
    rounds = [asyncio.create_task(conversation.ask(names)) for names in (["a"], ["b"], ["a", "c"])]
    await asyncio.sleep(0)
    assert ["".join(request.questions) for request in model.requests] == ["a", "b", "c"]

    rounds = await asyncio.gather(*rounds)
    assert [round_.error.cause for round_ in rounds] == ["timeout"] * 3
    assert (rounds[2].values, rounds[2].reused) == ({"a": None, "c": None}, ("a",))


async def test_a_cancelled_round_frees_those_that_share_it_and_its_guards_stay_due():
    model = answering(YES, delay=60)
    conversation = Conversation(model, {"g": Guard(BUG)}, timeout=60)
    first, second = (asyncio.create_task(conversation.ask()) for _ in range(2))
    await until(lambda: model.requests)
    first.cancel()
    assert (await second).unsure("g")
    model.delay = 0
    assert (await conversation.ask()).decided("g", True)
