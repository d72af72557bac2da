"""The FastAPI application."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from decision_ledger.api import (
    audit,
    calibration,
    console,
    decisions,
    erasure,
    escalations,
    events,
    evidence,
    health,
    keys,
    metrics,
    runs,
    settings,
    subscriptions,
    systemone,
    tasks,
    workflows,
)
from decision_ledger.api.front import Front
from decision_ledger.api.problems import problem_reply
from decision_ledger.api.routing import Access
from decision_ledger.store.database import StoreUnavailable
from decision_ledger.wiring import Ledger

_RESOURCES = (
    runs,
    tasks,
    decisions,
    escalations,
    workflows,
    audit,
    calibration,
    events,
    subscriptions,
    evidence,
    erasure,
    settings,
    keys,
    systemone,
    metrics,
)


def create_app(open_ledger: Callable[[], AbstractAsyncContextManager[Ledger]]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Ledger]]:
        async with open_ledger() as ledger:
            yield {"ledger": ledger}

    app = _Api(
        title="Decision Ledger",
        version=version("decision-ledger-service"),
        lifespan=lifespan,
        redoc_url=None,
        exception_handlers={HTTPException: _problem, StoreUnavailable: _problem},
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own telemetry would record request bodies and exception messages, which hold private text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "operation_spans": False},
    )
    for each in (*_RESOURCES, health):
        app.router.routes += each.routes.routes
    console.mount(app)
    return app


async def _problem(request: Request, error: Exception) -> Response:
    reply = problem_reply(error)
    if reply.status_code == 405:  # the router names the methods of only the first route with this path
        routes = (route for route in request.app.routes if route.matches(request.scope)[0] is not Match.NONE)
        reply.headers["Allow"] = ", ".join(sorted({method for route in routes for method in route.methods}))
    return reply


class _Api(FastAPI):
    @cached_property
    def _front(self) -> Front:
        return Front(super().__call__, self.routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._front(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        """Adds what `LedgerRoute` enforces out of FastAPI's sight."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for resource in _RESOURCES:
            for route in resource.routes.routes:
                for method in route.methods:
                    access = getattr(route.endpoint, "access", Access())
                    operation = document["paths"][route.path][method.lower()]
                    operation |= {"security": [{"key": []}], "x-roles": [*access.roles, "admin"]}
        return document
