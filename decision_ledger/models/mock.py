"""A model for tests."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from .capabilities import Capabilities
from .protocol import Reply, Request

Response = Mapping[str, Any] | Reply


class MockModel:
    """Answers from a function, after `delay` seconds, and keeps what it was asked in `requests`.

    `respond` takes the `Request` and returns answers by question name, or a whole `Reply`. It may be async, and may
    raise `ModelError`. Its answers are validated like any model's.
    """

    backend = "mock"

    def __init__(
        self,
        respond: Callable[[Request], Response | Awaitable[Response]],
        *,
        delay: float = 0,
        provider: str = "mock",
        model_id: str = "mock",
        calibrated: bool = True,
        capabilities: Capabilities | None = None,
    ) -> None:
        self.respond = respond
        self.delay = delay
        self.provider = provider
        self.model_id = model_id
        self.calibrated = calibrated
        self.capabilities = capabilities or Capabilities()
        self.requests: list[Request] = []

    async def call(self, request: Request) -> Reply:
        self.requests.append(request)
        if self.delay:
            await asyncio.sleep(self.delay)
        response = self.respond(request)
        if inspect.isawaitable(response):
            response = await response
        return response if isinstance(response, Reply) else Reply(response)
