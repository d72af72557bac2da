"""Routes for whatever runs the service. They need no key, and name no tenant."""

from fastapi import APIRouter, Request, Response

from decision_ledger.api.problems import reply
from decision_ledger.store.tables import Session
from decision_ledger.wiring import Ledger

routes = APIRouter(tags=["Health"])


@routes.get("/healthz")
async def is_alive(request: Request) -> Response:
    """The process answers. `feed` says whether it hears of commits, and for how long it has been unable to look."""
    feed = request.state.ledger.feed
    return reply({"status": "ok", "feed": {"listening": feed.is_listening, "lag_seconds": feed.blind_seconds}})


@routes.get("/readyz")
async def is_ready(request: Request) -> Response:
    """The database answers too, and is not read-only. `lag` is in entries, for each channel's slowest destination."""
    ledger: Ledger = request.state.ledger
    store = ledger.context.store

    def lag(session: Session) -> dict[str, int]:
        store.database.check_writable(session)
        return ledger.delivery_lag(session)

    return reply({"status": "ok", "lag": await store.read(lag)})
