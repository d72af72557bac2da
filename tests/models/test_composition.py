from decimal import Decimal

import pytest

from decision_ledger.models import (
    All,
    Any,
    AtLeast,
    Capabilities,
    Chain,
    CheckAnswer,
    ChoiceAnswer,
    ConfidenceBelow,
    Fallback,
    MockModel,
    ModelError,
    MultiLabel,
    ProbabilityBetween,
    Refusal,
    Reply,
    ScoreAnswer,
    Usage,
    decide,
)
from decision_ledger.models.conditions import read_condition
from tests.models.support import BUG, PRODUCT, TEAM, URGENCY, answering, failure_of, scripted

QUESTIONS = {"bug": BUG, "team": TEAM, "urgency": URGENCY}
ANSWERS = {"bug": CheckAnswer(0.6), "team": PRODUCT, "urgency": ScoreAnswer(1.0, None, 0.9)}
HOLDS, FAILS = ProbabilityBetween(0.4, 0.6), ConfidenceBelow(0.8)


def model(name, answers=ANSWERS, **settings):
    return MockModel(lambda request: Reply(answers, usage=Usage(10), cost="0.1"), model_id=name, **settings)


@pytest.mark.parametrize(
    ("when", "changed", "triggers"),
    [
        (FAILS, {}, []),
        (ConfidenceBelow(0.81), {}, [("team", "confidence_below")]),
        (ConfidenceBelow(0.81, "urgency"), {}, []),
        (FAILS, {"team": ChoiceAnswer("product", {"product": 1.0})}, [("team", "confidence_unavailable")]),
        (FAILS, {"urgency": Refusal()}, [("urgency", "refused")]),
        (FAILS, {"bug": Refusal()}, []),
        (HOLDS, {}, [("bug", "probability_between")]),
        (ProbabilityBetween(0.6, 0.7, "bug"), {}, [("bug", "probability_between")]),
        (ProbabilityBetween(0, 0.59), {}, []),
        (ProbabilityBetween(0, 0), {"bug": Refusal()}, [("bug", "refused")]),
        (Any(FAILS, HOLDS), {}, [("bug", "probability_between")]),
        (All(FAILS, HOLDS), {}, []),
        (AtLeast(2, HOLDS, FAILS, Any(HOLDS)), {}, [("bug", "probability_between")]),
        (AtLeast(2, HOLDS, FAILS, FAILS), {}, []),
    ],
)
async def test_the_fallback_answers_when_the_condition_holds(when, changed, triggers):
    result = await decide(Fallback(model("first", ANSWERS | changed), model("second"), when), "text", QUESTIONS)
    assert [(trigger.question, trigger.reason) for trigger in result.triggers] == triggers
    assert result.attribution.model == ("second" if triggers else "first")
    assert (result.usage, result.cost) == ((Usage(20), Decimal("0.2")) if triggers else (Usage(10), Decimal("0.1")))


@pytest.mark.parametrize(("when", "calibrated"), [(FAILS, True), (HOLDS, False)])
async def test_a_fallback_is_as_calibrated_as_the_model_that_answered(when, calibrated):
    result = await decide(Fallback(model("first"), model("second", calibrated=False), when), "text", QUESTIONS)
    assert result.attribution.calibrated is calibrated


async def test_a_failed_fallback_fails_the_request():
    pair = Fallback(model("first"), scripted(ModelError("quota")), HOLDS)
    assert (await failure_of(decide(pair, "text", QUESTIONS))).cause == "quota"


@pytest.mark.parametrize(
    ("second", "when"),
    [
        (model("second"), ConfidenceBelow(0.5, "bug")),
        (model("second"), Any(HOLDS, ProbabilityBetween(0, 1, "absent"))),
        (model("second", capabilities=Capabilities(max_questions=2)), HOLDS),
    ],
)
async def test_a_request_that_suits_only_the_primary_is_refused_before_any_call(second, when):
    first = model("first")
    assert (await failure_of(decide(Fallback(first, second, when), "text", QUESTIONS))).cause == "invalid"
    assert not first.requests


def test_conditions_go_to_the_gateways_shape_and_back():
    when = Any(ConfidenceBelow(0.7, "team"), All(HOLDS), AtLeast(1, FAILS))
    assert when.to_gateway() == {
        "any": [
            {"question": "team", "confidenceBelow": 0.7},
            {"all": [{"probabilityBetween": [0.4, 0.6]}]},
            {"atLeast": {"count": 1, "conditions": [{"confidenceBelow": 0.8}]}},
        ]
    }
    assert read_condition(when.to_gateway()).to_gateway() == when.to_gateway()


@pytest.mark.parametrize(
    "build",
    [
        lambda: ConfidenceBelow(1.5),
        lambda: ConfidenceBelow(0.5, ""),
        lambda: ProbabilityBetween(0.6, 0.4),
        Any,
        lambda: Any([HOLDS]),
        lambda: All(*[HOLDS] * 21),
        lambda: AtLeast(2, HOLDS),
        lambda: Any(Any(Any(Any(Any(HOLDS))))),
        Chain,
    ],
)
def test_a_broken_composition_fails_when_built(build):
    with pytest.raises(ValueError):
        build()


@pytest.mark.parametrize("first", [scripted(ModelError("auth")), answering(None), answering(PRODUCT, delay=60)])
async def test_a_chain_moves_on_after_a_failure_a_bad_reply_or_silence(first):
    chain = Chain(first, answering(PRODUCT, provider="spare", model_id="second"))
    result = await decide(chain, "text", {"q": TEAM}, timeout=1)
    assert (result.attribution.provider, result.attribution.model) == ("spare", "second")


async def test_a_chain_stops_at_an_invalid_request_or_a_refusal():
    spare = answering(PRODUCT)
    assert (
        await failure_of(decide(Chain(scripted(ModelError("invalid")), spare), "x", {"q": TEAM}))
    ).cause == "invalid"
    assert (await decide(Chain(answering(Refusal()), spare), "x", {"q": TEAM})).answers["q"] == Refusal()
    assert not spare.requests


async def test_a_chain_raises_its_last_failure():
    chain = Chain(scripted(ModelError("auth")), scripted(ModelError("quota")))
    assert (await failure_of(decide(chain, "text", {"q": TEAM}))).cause == "quota"


async def test_a_chain_is_calibrated_only_if_all_its_models_are():
    chain = Chain(answering(PRODUCT), answering(PRODUCT, calibrated=False))
    assert not (await decide(chain, "text", {"q": TEAM})).attribution.calibrated


async def test_compositions_nest_and_their_members_compose_labels():
    nested = Chain(scripted(ModelError("quota")), Fallback(answering(CheckAnswer(0.7)), model("unused"), FAILS))
    result = await decide(nested, "text", {"q": MultiLabel("Which?", ["a", "b"])}, timeout=None)
    assert result.answers["q"].labels == ("a", "b")
