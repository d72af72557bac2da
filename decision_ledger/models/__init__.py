"""Ask any decision model a closed question, and get a validated, attributed answer."""

from .answers import Answer, CheckAnswer, ChoiceAnswer, MultiLabelAnswer, Other, Refusal, ScoreAnswer
from .asking import decide
from .batch import decide_batch
from .blocking import decide_batch_sync, decide_sync
from .capabilities import Capabilities
from .composition import Chain, Fallback
from .conditions import All, Any, AtLeast, ConfidenceBelow, ProbabilityBetween
from .errors import ModelError
from .guards import Conversation, Guard
from .judge import Judge
from .mock import MockModel
from .protocol import DecisionModel, Reply, Request, Result, Usage
from .questions import Check, Choice, MultiLabel, Option, Question, Score
from .registry import load_model

__all__ = [
    "All",
    "Answer",
    "Any",
    "AtLeast",
    "Capabilities",
    "Chain",
    "Check",
    "CheckAnswer",
    "Choice",
    "ChoiceAnswer",
    "ConfidenceBelow",
    "Conversation",
    "DecisionModel",
    "Fallback",
    "Guard",
    "Judge",
    "MockModel",
    "ModelError",
    "MultiLabel",
    "MultiLabelAnswer",
    "Option",
    "Other",
    "ProbabilityBetween",
    "Question",
    "Refusal",
    "Reply",
    "Request",
    "Result",
    "Score",
    "ScoreAnswer",
    "Usage",
    "decide",
    "decide_batch",
    "decide_batch_sync",
    "decide_sync",
    "load_model",
]
