import asyncio
from decimal import Decimal
from email.utils import formatdate
from time import time

import numpy as np
import orjson
import pytest

from decision_ledger.models import (
    Capabilities,
    CheckAnswer,
    Choice,
    ChoiceAnswer,
    MockModel,
    ModelError,
    MultiLabel,
    MultiLabelAnswer,
    Other,
    Refusal,
    Reply,
    ScoreAnswer,
    Usage,
    decide,
    decide_batch,
    decide_batch_sync,
    decide_sync,
)
from tests.models.support import BUG, PRODUCT, TEAM, URGENCY, answering, failure_of, scripted, until

AREAS = MultiLabel("Which areas?", {"export": "Files going out", "login": None, "billing": None})


def replying(**facts):
    return MockModel(lambda request: Reply({"q": PRODUCT}, **facts))


async def ask(model, question=TEAM, **options):
    return await decide(model, "text", {"q": question}, **options)


@pytest.mark.parametrize(
    ("capabilities", "questions"),
    [
        (Capabilities(), []),
        (Capabilities(), ["not a question"]),
        (Capabilities(score="unsupported"), [URGENCY]),
        (Capabilities(check="unsupported"), [AREAS]),
        (Capabilities(mixed_types=False), [BUG, TEAM]),
        (Capabilities(max_questions=1), [BUG, BUG]),
        (Capabilities(max_questions=2), [AREAS]),
        (Capabilities(min_options=3), [TEAM]),
        (Capabilities(max_options=1), [TEAM]),
        (Capabilities(max_levels=2), [URGENCY]),
        (Capabilities(max_labels=2), [AREAS]),
    ],
)
async def test_a_request_that_the_model_cannot_take_fails_before_any_call(capabilities, questions):
    model = answering(PRODUCT, capabilities=capabilities)
    error = await failure_of(decide(model, "text", {str(n): question for n, question in enumerate(questions)}))
    assert (error.cause, model.requests) == ("invalid", [])


@pytest.mark.parametrize("state", [None, 3, b"bytes"])
async def test_the_state_is_a_string_an_object_or_an_array(state):
    assert (await failure_of(decide(answering(PRODUCT), state, {"q": TEAM}))).cause == "invalid"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (BUG, None),
        (BUG, {"noul": 0.5}),
        (BUG, PRODUCT),
        *[(BUG, CheckAnswer(bad)) for bad in (float("nan"), float("inf"), True, "0.5", 1.01, -0.1)],
        *[(TEAM, ChoiceAnswer("product", None, bad)) for bad in (float("nan"), True, "0.9", 1.01)],
        (TEAM, ChoiceAnswer("sales")),
        (TEAM, ChoiceAnswer(None)),
        (TEAM, ChoiceAnswer("product", {"product": 1.0, "sales": 0.0})),
        (TEAM, ChoiceAnswer("product", {"product": 0.7, "billing": 0.28})),
        (TEAM, ChoiceAnswer("billing", {"product": 0.51, "billing": 0.49})),
        (TEAM, ChoiceAnswer("billing", {"product": 1.0})),
        (URGENCY, ScoreAnswer(2.01)),
        (URGENCY, ScoreAnswer(2.0, {0: 1.0})),
        (URGENCY, ScoreAnswer(2.0, {3: 1.0})),
    ],
)
async def test_a_breach_is_a_protocol_error_and_is_not_retried(question, answer):
    model = answering(answer)
    assert ((await failure_of(ask(model, question, retries=2))).cause, len(model.requests)) == ("protocol", 1)


@pytest.mark.parametrize(
    ("question", "given", "read"),
    [
        (TEAM, ChoiceAnswer(None, {"product": 0.5, "billing": 0.5}), "billing"),
        (URGENCY, ScoreAnswer(None, {1: 0.5, 2: 0.5}), 1.5),
    ],
)
async def test_a_distribution_alone_gives_the_answer(question, given, read):
    assert (await ask(answering(given), question)).answers["q"] == type(given)(read, given.probabilities)


async def test_refusals_and_unknown_types_are_answers():
    assert (await ask(answering({"type": "refusal"}))).answers["q"] == Refusal()
    assert (await ask(answering({"type": "box", "top": 1}))).answers["q"] == Other({"type": "box", "top": 1})


async def test_labels_are_composed_from_checks_in_one_request():
    def respond(request):
        chances = {"export (Files going out)": 0.9, "login": 0.5, "billing": 0.49, "defect?": 0.1}
        return {
            name: CheckAnswer(next(p for ending, p in chances.items() if check.instructions.endswith(ending)))
            for name, check in request.questions.items()
        }

    model = MockModel(respond, capabilities=Capabilities(mixed_types=False))
    result = await decide(model, "text", {"areas": AREAS, "areas.0": BUG})

    assert result.answers == {
        "areas": MultiLabelAnswer(("export", "login"), {"export": 0.9, "login": 0.5, "billing": 0.49}),
        "areas.0": CheckAnswer(0.1),
    }
    assert len(model.requests) == 1


async def test_one_refused_label_refuses_the_question():
    model = MockModel(lambda r: dict(zip(r.questions, [CheckAnswer(1), Refusal(), CheckAnswer(0)], strict=True)))
    assert (await ask(model, AREAS)).answers["q"] == Refusal()


async def test_native_labels_follow_the_questions_threshold_and_must_all_be_there():
    native = Capabilities(multi_label="native")
    whole = answering(MultiLabelAnswer(("login",), {"export": 0.7, "login": 0.1, "billing": 0.6}), capabilities=native)
    assert (await ask(whole, AREAS)).answers["q"].labels == ("export", "billing")
    partial = answering(MultiLabelAnswer((), {"export": 0.7}), capabilities=native)
    assert (await failure_of(ask(partial, AREAS))).cause == "protocol"


async def test_a_reply_lowers_the_calibrated_flag_and_never_raises_it():
    assert not (await ask(replying(calibrated=False))).attribution.calibrated
    assert not (await ask(answering(PRODUCT, calibrated=False))).attribution.calibrated
    assert (await ask(answering(PRODUCT))).attribution.calibrated


@pytest.mark.parametrize("name", ["two words", "nul\0", "x" * 129, "jev\n", "", 7, "🙂"])
async def test_a_model_name_that_is_not_an_id_gives_way_to_the_configured_one(name):
    assert (await ask(replying(model=name))).attribution.model == "mock"


@pytest.mark.parametrize("bad", [-1, True, "NaN", float("inf"), "1e999999", 2**53, [1]])
async def test_usage_and_cost_that_are_not_sane_are_dropped(bad):
    result = await ask(replying(usage=Usage(bad, 4), cost=bad))
    assert (result.usage, result.cost) == (Usage(None, 4), None)


@pytest.mark.parametrize(("given", "cost"), [("0.000017136", "0.000017136"), (1.5e-7, "1.5E-7"), (0, "0")])
async def test_cost_is_an_exact_decimal(given, cost):
    assert (await ask(replying(cost=given))).cost == Decimal(cost)


async def test_raw_is_always_plain_json():
    result = await ask(answering(CheckAnswer(np.float32(0.5))), BUG)
    assert result.raw == {"answers": {"q": {"type": "noul", "noul": 0.5}}}
    assert type(result.answers["q"].probability) is float
    too_deep = orjson.loads("[" * 300 + "]" * 300)
    for raw in (too_deep, object(), "\ud800"):
        assert (await failure_of(ask(replying(raw=raw)))).cause == "protocol"


async def test_retries_are_off_by_default_and_limited():
    for retries in (0, 2):
        model = scripted(ModelError("unavailable", retry_after=0))
        await failure_of(ask(model, **{"retries": retries} if retries else {}))
        assert len(model.requests) == retries + 1


@pytest.mark.parametrize("header", ["Retry-After", "retry-after-ms", "date"])
async def test_a_retry_after_past_the_deadline_is_reported_and_not_waited_for(provider, header):
    headers = {"Retry-After": formatdate(time() + 60, usegmt=True)} if header == "date" else {}
    provider.send({}, 429, **headers or {header: "60" if header == "Retry-After" else "60000"})
    error = await failure_of(ask(provider.model(), retries=2))
    assert (error.cause, len(provider.requests)) == ("rate_limited", 1)
    assert error.retry_after == pytest.approx(60, abs=5)


@pytest.mark.parametrize("raised", [KeyError("secret"), ModelError("secret"), asyncio.CancelledError("secret")])
async def test_any_other_exception_becomes_a_model_error_without_its_text(raised):
    error = await failure_of(ask(scripted(raised)))
    assert str(error) == f"unavailable: the model raised {type(raised).__name__}"
    assert error.__context__ is None


async def test_a_cancellation_that_the_model_disguises_is_still_a_cancellation():
    async def respond(request):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            raise ModelError("timeout", retry_after=0) from None

    model = MockModel(respond)
    call = asyncio.create_task(ask(model, retries=3))
    await until(lambda: model.requests)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert len(model.requests) == 1


async def test_a_batch_keeps_its_order_its_limit_and_its_other_items():
    running = peak = 0

    async def respond(request):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await asyncio.sleep(0.001 * (9 - int(request.state)))
        running -= 1
        if request.state == "4":
            raise ModelError("quota")
        return {"q": ChoiceAnswer(request.state)}

    digit = Choice("Which digit?", list("0123456789"))
    items = await decide_batch(MockModel(respond), [(name, {"q": digit}) for name in digit.names], concurrency=3)

    assert [item.result.answers["q"].choice for item in items if item.status == "completed"] == list("012356789")
    assert (items[4].status, items[4].error.cause, peak) == ("failed", "quota", 3)


async def test_cancelling_a_batch_starts_no_more_calls():
    model = answering(PRODUCT, delay=60)
    batch = asyncio.create_task(decide_batch(model, [("text", {"q": TEAM})] * 9, concurrency=2))
    await until(lambda: len(model.requests) == 2)
    batch.cancel()
    with pytest.raises(asyncio.CancelledError):
        await batch
    assert len(model.requests) == 2


async def test_the_blocking_twins_reuse_a_model_and_refuse_to_block_a_loop(provider):
    model = provider.model()

    def script():
        return decide_sync(model, "a", {"q": TEAM}), decide_batch_sync(model, [("b", {"q": TEAM})])[0].result

    assert [result.answers["q"].choice for result in await asyncio.to_thread(script)] == ["product", "product"]
    with pytest.raises(RuntimeError, match="await decide instead"):
        script()
