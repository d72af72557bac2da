from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel

from decision_ledger.api.problems import reply
from decision_ledger.api.queries import Filter, PageQuery
from decision_ledger.api.routing import Call, allow, router
from decision_ledger.client import records
from decision_ledger.engine.erasure import Target
from decision_ledger.projections import legal_holds
from decision_ledger.projections.paging import View
from decision_ledger.store.tables import Session

routes = router("Erasure")


class TargetQuery(BaseModel):
    subject: Filter = None
    run_id: Filter = None
    decision_id: Filter = None
    key_id: Filter = None

    @property
    def given(self) -> dict[str, str]:
        return self.model_dump(include=set(TargetQuery.model_fields), exclude_none=True)


class HoldQuery(PageQuery, TargetQuery):
    pass


@routes.post("/erasures", response_model=records.Erased)
async def erase(call: Call, body: Target) -> Response:
    """Removes texts, notes, subject and salt, and cancels live runs. The decisions stay on record."""
    return reply(await call.ledger.erasure.erase(call.caller, body))


@routes.post("/legal-holds", response_model=records.Covered)
async def place_legal_hold(call: Call, body: Target) -> Response:
    """Suspends expiry and erasure."""
    return reply(await call.ledger.erasure.hold(call.caller, body))


@routes.get("/legal-holds", response_model=records.Page[records.LegalHold])
@allow("auditor")
async def list_legal_holds(call: Call, query: Annotated[HoldQuery, Query()]) -> Response:
    """Those that stand, oldest first; or only those placed on one target."""
    handle = await call.ledger.erasure.handle_of(call.caller, Target.read(query.given)) if query.given else None

    def page(session: Session) -> View:
        found = legal_holds.page(session, call.tenant, query.window, handle)
        vaults = call.ledger.context.private.open_all(session, [hold["id"] for hold in found["items"]])
        for hold in found["items"]:
            hold["subject"] = vaults[hold["id"]].subject if hold["id"] in vaults else None
        return found

    return reply(await call.show(page))


@routes.delete("/legal-holds", response_model=records.Released)
async def release_legal_holds(
    call: Call, query: Annotated[TargetQuery, Query()], body: Target | None = None
) -> Response:
    """Releases every hold that was placed on exactly this target. It can be in the body or the query."""
    target = Target.read(query.given | (body.model_dump(exclude_none=True) if body else {}))
    return reply(await call.ledger.erasure.release(call.caller, target))


@routes.delete("/legal-holds/{id}", response_model=records.Released)
async def release_legal_hold(call: Call, id: str) -> Response:
    return reply(await call.ledger.erasure.release(call.caller, id))
