"""The web console: pages for people, rendered on the server.

A page calls the JSON routes' own handlers, through `Visit.use`. So the API alone says who may do what, what is
recorded, and what is refused.
"""

from fastapi import FastAPI
from starlette.routing import Route

from decision_ledger.api.console import assets
from decision_ledger.api.console.pages import (
    audit,
    calibration,
    decisions,
    drafts,
    inspector,
    live,
    overview,
    queue,
    runs,
    settings,
    sign_in,
    workflows,
)

_PARTS = (sign_in, overview, queue, live, decisions, inspector, runs, audit, workflows, drafts, calibration, settings)


def routes() -> list[Route]:
    return [route for part in _PARTS for route in part.pages.routes]


def mount(app: FastAPI) -> None:
    """Call it last: routes are tried in order, and the API's are the busy ones."""
    app.router.routes += [*routes(), Route("/static/{name}", assets.serve)]
