"""Questions and small helpers that the model tests share."""

import asyncio

import pytest

from decision_ledger.models import Check, Choice, ChoiceAnswer, MockModel, ModelError, Score

BUG = Check("Is this a defect?")
TEAM = Choice("Who takes it?", {"product": "Features", "billing": None})
URGENCY = Score("How soon?", ["Can wait", "This week", "Today"])
PRODUCT = ChoiceAnswer("product", {"product": 0.9, "billing": 0.1}, 0.8)
KEY = "key-that-must-not-leak"


def answering(answer, **settings):
    """A model that gives every question the same answer."""
    return MockModel(lambda request: dict.fromkeys(request.questions, answer), **settings)


def scripted(*steps, **settings):
    """A model that raises or answers each step in turn, and then repeats the last."""

    def respond(request):
        step = steps[min(len(model.requests), len(steps)) - 1]
        if isinstance(step, BaseException):
            raise step
        return dict.fromkeys(request.questions, step)

    model = MockModel(respond, **settings)
    return model


async def failure_of(call):
    with pytest.raises(ModelError) as raised:
        await call
    return raised.value


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)
