import orjson
import pytest
import typesafe_sdk

from decision_ledger.models import (
    Check,
    CheckAnswer,
    Choice,
    ChoiceAnswer,
    MultiLabel,
    Option,
    Refusal,
    Score,
    ScoreAnswer,
)
from decision_ledger.models.wire import read_question, write_answer, write_question
from tests.models.support import BUG, PRODUCT, TEAM, URGENCY


@pytest.mark.parametrize(
    "build",
    [
        lambda: Check(" \n"),
        lambda: Check({}),
        lambda: Check(None),
        lambda: Check("secret \ud800"),
        lambda: Check({"secret": object()}),
        lambda: Check("secret", true=1),
        lambda: Choice("secret", []),
        lambda: Choice("secret", "secret"),
        lambda: Choice("secret", ["secret", "secret"]),
        lambda: Choice("secret", [""]),
        lambda: Choice("secret", [["secret"]]),
        lambda: Choice("secret", [f"secret {n}" for n in range(256)]),
        lambda: Option("secret", examples="secret"),
        lambda: Score("secret", ["secret"]),
        lambda: Score("secret", ["secret"] * 11),
        lambda: Score("secret", ["secret", None]),
        lambda: MultiLabel("secret", []),
        lambda: MultiLabel("secret", ["secret"], 1.1),
        lambda: MultiLabel("secret", ["secret"], float("nan")),
    ],
)
def test_a_broken_question_fails_when_built_without_quoting_itself(build):
    with pytest.raises(ValueError) as raised:
        build()
    assert "secret" not in str(raised.value) and raised.value.__context__ is None


def test_the_limits_are_inclusive():
    assert [len(Choice("Which?", map(str, range(n))).options) for n in (1, 255)] == [1, 255]
    assert [len(Score("How much?", ["level"] * n).levels) for n in (2, 10)] == [2, 10]


def test_examples_are_folded_into_the_description():
    options = [Option("a", "First", ["one"]), Option("b", None, ["two"]), Option("c", {"k": 1}, ["three"]), "d"]
    assert write_question(Choice("Which?", options))["criteria"] == {
        "a": "First\nExamples:\n- one",
        "b": "b\nExamples:\n- two",
        "c": {"description": {"k": 1}, "examples": ["three"]},
        "d": None,
    }


@pytest.mark.parametrize(
    ("answer", "certainty"),
    [
        (ChoiceAnswer("a", {"a": 0.9, "b": 0.1}, 0.0), 0.0),
        (ChoiceAnswer("a", {"a": 0.9, "b": 0.1}), 0.9),
        (ChoiceAnswer("a"), None),
        (ScoreAnswer(0.5, {0: 0.7, 1: 0.1, 2: 0.2}, 0.3), 0.8),
        (ScoreAnswer(1.0, {0: 0.2, 1: 0.6, 2: 0.2}), 0.6),
        (ScoreAnswer(1.0, {0: 0.2, 1: 0.6, 2: 0.2}, 0.7), 0.7),
        (ScoreAnswer(0.5, {0: 0.51, 1: 0.5}), 1.0),
        (ScoreAnswer(1.0), None),
    ],
)
def test_certainty(answer, certainty):
    assert answer.certainty == certainty


@pytest.mark.parametrize("question", [BUG, Check({"ask": "Broken?"}, false=["fine"]), TEAM, URGENCY])
def test_a_question_survives_the_wire(question):
    assert read_question(orjson.loads(orjson.dumps(write_question(question)))) == question


def test_criteria_can_stand_without_instructions_on_the_wire():
    assert read_question({"type": "choice", "criteria": {"a": None}}).names == ["a"]
    assert read_question({"type": "noul", "instructions": None, "criteria": {"true": "Spam"}}).true == "Spam"


@pytest.mark.parametrize(
    "fields",
    [
        "secret",
        {"type": "secret", "instructions": "secret"},
        {"type": ["secret"]},
        {"type": "box", "instructions": "secret"},
        {"type": "noul"},
        {"type": "noul", "instructions": "secret", "criteria": ["secret"]},
        {"type": "choice", "instructions": "secret"},
        {"type": "choice", "instructions": "secret", "criteria": {"secret": 3}},
        {"type": "score", "instructions": "secret", "criteria": {"secret": "secret"}},
    ],
)
def test_a_bad_question_on_the_wire_is_refused_without_quoting_it(fields):
    with pytest.raises(ValueError) as raised:
        read_question(fields)
    assert "secret" not in str(raised.value)


def test_the_official_sdk_parses_written_answers():
    def parsed(sdk_type, question, answer):
        return sdk_type.model_validate_json(orjson.dumps(write_answer(question, answer)))

    assert parsed(typesafe_sdk.NoulAnswer, BUG, CheckAnswer(0.25)).noul == 0.25
    choice = parsed(typesafe_sdk.ChoiceAnswer, TEAM, PRODUCT)
    assert (choice.choice, choice.confidence, choice.probabilities) == ("product", 0.8, PRODUCT.probabilities)
    bare = parsed(typesafe_sdk.ChoiceAnswer, TEAM, ChoiceAnswer("billing"))
    assert (bare.confidence, bare.probabilities) == (0, {})
    score = parsed(typesafe_sdk.ScoreAnswer, URGENCY, ScoreAnswer(1.0, {0: 0.1, 1: 0.8, 2: 0.1}))
    assert (score.score, score.confidence, score.legend[2], score.probabilities[1]) == (1.0, 0.8, "Today", 0.8)
    assert write_answer(TEAM, Refusal()) == {"type": "refusal"}
