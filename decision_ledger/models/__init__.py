"""Ask any decision model a closed question, and get a validated, attributed answer."""

from .answers import Answer, CheckAnswer, ChoiceAnswer, MultiLabelAnswer, Other, Refusal, ScoreAnswer
from .asking import decide
from .capabilities import Capabilities
from .errors import ModelError
from .mock import MockModel
from .protocol import DecisionModel, Reply, Request, Result, Usage
from .questions import Check, Choice, MultiLabel, Option, Question, Score
from .registry import load_model

__all__ = [
    "Answer",
    "Capabilities",
    "Check",
    "CheckAnswer",
    "Choice",
    "ChoiceAnswer",
    "DecisionModel",
    "MockModel",
    "ModelError",
    "MultiLabel",
    "MultiLabelAnswer",
    "Option",
    "Other",
    "Question",
    "Refusal",
    "Reply",
    "Request",
    "Result",
    "Score",
    "ScoreAnswer",
    "Usage",
    "decide",
    "load_model",
]
