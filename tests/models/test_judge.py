import pytest

from decision_ledger.models import (
    Capabilities,
    CheckAnswer,
    ChoiceAnswer,
    Judge,
    MockModel,
    ModelError,
    Refusal,
    load_model,
)
from tests.models.support import answering, scripted


def judging(answer_for, **settings):
    """A model that answers each question from the item that the question names."""

    def respond(request):
        assert all(f"`{name}`" in question.instructions for name, question in request.questions.items())
        return {name: answer_for(request.state[name]) for name in request.questions}

    return MockModel(respond, **settings)


def by_numbers(item):
    """Evidence is its own probability of support, and a draft is its own probability of being sound."""
    number = item["draft"] if isinstance(item["evidence"], list) else item["evidence"]
    return Refusal() if number == "refused" else CheckAnswer(float(number))


def summary(report):
    return [(verdict.index, verdict.stage, verdict.recommendation) for verdict in report.verdicts]


DRAFTS = [("0.75", ["0.1", "0.75"]), ("0.74", ["0.9"]), ("1", ["0.7"]), ("1", []), ("1", ["0.1", "refused"])]


async def test_a_draft_must_be_grounded_and_then_sound():
    model = judging(by_numbers)
    report = await Judge(model).ground_and_verify(DRAFTS)

    assert summary(report) == [(0, "verify", "keep"), (1, "verify", "drop"), (2, "ground", "drop")]
    assert report.verdicts[0].probabilities == {"evidence_0": 0.1, "evidence_1": 0.75, "sound": 0.75}
    assert model.requests[1].state["item_0"]["evidence"] == ["0.75"]
    assert (report.calls, report.failed_calls, report.verdicts[0].attribution.model) == (2, 0, "mock")


async def test_an_uncalibrated_model_orders_but_proposes_nothing():
    report = await Judge(judging(by_numbers, calibrated=False)).ground_and_verify(DRAFTS[2::-1])
    assert [(verdict.index, verdict.recommendation) for verdict in report.ranked] == [(2, None), (1, None), (0, None)]
    pairs = await Judge(answering(CheckAnswer(1), calibrated=False)).pairs([("a", "a")])
    assert summary(pairs) == [(0, "pairs", None)]


async def test_a_failed_verification_drops_no_draft():
    report = await Judge(scripted(CheckAnswer(1), ModelError("quota"))).ground_and_verify([("draft", ["evidence"])])
    assert (report.verdicts, report.calls, report.failed_calls, report.last_error.cause) == ([], 2, 1, "quota")


@pytest.mark.parametrize(("find", "index"), [("duplicate", 0), ("contradiction", 2)])
async def test_a_finding_in_a_pair_needs_three_quarters(find, index):
    model = judging(lambda pair: CheckAnswer(float(pair["first"])))
    report = await Judge(model).pairs([("0.75", "x"), ("0.5", "x"), ("0.25", "x")], find)
    assert [(v.index, v.recommendation, v.strength) for v in report.verdicts if v.recommendation] == [
        (index, find, 0.75)
    ]


async def test_a_pass_takes_200_items_16_at_a_time_and_loses_only_a_failed_request():
    model = scripted(ModelError("timeout"), CheckAnswer(1))
    report = await Judge(model).pairs([("a", "b")] * 203)
    assert [len(request.questions) for request in model.requests] == [16] * 12 + [8]
    assert [verdict.index for verdict in report.verdicts] == list(range(16, 200))
    assert (report.calls, report.failed_calls, report.skipped) == (13, 1, 3)


async def test_requests_fit_a_models_own_limit():
    report = await Judge(answering(CheckAnswer(1), capabilities=Capabilities(max_questions=1))).pairs([("a", "b")] * 3)
    assert (report.calls, len(report.verdicts)) == (3, 3)


async def test_classifying_asks_a_text_once_and_needs_the_top_option_at_three_fifths():
    model = judging(lambda text: ChoiceAnswer("timeout", {"timeout": float(text), "unknown": 1 - float(text)}, 0.1))
    report = await Judge(model).classify(["0.6", "0.59", "0.6"])
    assert [verdict.recommendation for verdict in report.verdicts] == ["timeout", None, "timeout"]
    assert list(model.requests[0].state.values()) == ["0.6", "0.59"]


async def test_a_text_whose_ask_failed_is_not_asked_again():
    report = await Judge(scripted(ModelError("unavailable"))).classify(["same"] * 300)
    assert (report.calls, report.failed_calls, report.verdicts, report.skipped) == (1, 1, [], 0)


async def test_a_model_that_ignores_instructions_sees_one_text_at_a_time():
    report = await Judge(load_model("keywords", calibrated=True)).classify(["a cat", "a dog"], ["dog", "cat"])
    assert [verdict.recommendation for verdict in report.verdicts] == ["cat", "dog"]
