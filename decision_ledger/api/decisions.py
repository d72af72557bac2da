from typing import Annotated, Any

from fastapi import Header, Query, Response
from pydantic import Field

from decision_ledger.api.problems import reply
from decision_ledger.api.queries import Filter, PeriodQuery
from decision_ledger.api.revealing import with_notes
from decision_ledger.api.routing import Call, allow, etag, revisions_in, router
from decision_ledger.client import records
from decision_ledger.domain.shapes import Shape, Text
from decision_ledger.domain.words import Action, Cause, DecidedBy
from decision_ledger.projections import decisions, inspector
from decision_ledger.projections.paging import View
from decision_ledger.store.tables import Session

routes = router("Decisions")

Confidence = Annotated[float, Field(ge=0, le=1)] | None


class DecisionQuery(PeriodQuery):
    run: Filter = None
    workflow: Filter = None
    node: Filter = None
    outcome: Filter = None
    action: Action | None = None
    adapter: Filter = None
    model: Filter = None
    cause: Cause | None = None
    decided_by: DecidedBy | None = None
    actor: Filter = Field(None, description="The key id or name of the last person to approve, reject or override")
    final: bool | None = None
    min_confidence: Confidence = None
    max_confidence: Confidence = None
    subject: Filter = None


class Correction(Shape):
    outcome: Text
    note: str | None = None


class Candidate(Shape):
    input: Any


@routes.get("/decisions", response_model=records.Page[records.Decision])
@allow("reviewer", "auditor")
async def list_decisions(call: Call, query: Annotated[DecisionQuery, Query()]) -> Response:
    """Newest first."""
    filters: dict[str, Any] = query.filters(but="subject") | {"subject_hash": call.subject_hash(query.subject)}
    filters["actor"] = await call.actor_ids(query.actor)
    return reply(await call.show(lambda session: decisions.page(session, call.tenant, query.window, **filters)))


@routes.get("/decisions/{id}", response_model=records.InspectedDecision)
@allow("reviewer", "auditor")
async def inspect_decision(call: Call, id: str) -> Response:
    context = call.ledger.context

    def inspect(session: Session, tenant: str, id: str) -> View | None:
        found = inspector.inspect(session, tenant, id, context.now())
        return found and with_notes(context.private, session, found)

    inspected = await call.find("decision", id, inspect)
    return reply(inspected, headers=etag(inspected["revision"]))


@routes.get("/decisions/{id}/input", response_model=records.DecisionInput)
@allow("reviewer")
async def read_input(call: Call, id: str) -> Response:
    """There while the run is live. Each read is recorded."""
    return reply(await call.ledger.oversight.input(call.caller, id))


@routes.get("/decisions/{id}/rationale", response_model=records.Rationale)
@allow("reviewer", "auditor")
async def read_rationale(call: Call, id: str) -> Response:
    """Each model's untouched reply. Each read is recorded."""
    return reply(await call.ledger.oversight.rationale(call.caller, id))


@routes.post("/decisions/{id}/override", response_model=records.InspectedDecision)
@allow("reviewer")
async def override_decision(
    call: Call, id: str, body: Correction, if_match: Annotated[str | None, Header()] = None
) -> Response:
    """Changes the outcome, unless a later step has started or the run has ended."""
    await call.ledger.oversight.override(call.caller, id, body.outcome, body.note, revisions_in(if_match))
    return await inspect_decision(call, id)


@routes.post("/decisions/{id}/review", response_model=records.InspectedDecision)
@allow("reviewer")
async def review_decision(call: Call, id: str, body: Correction) -> Response:
    """States a final decision's right outcome, for the record."""
    await call.ledger.oversight.review(call.caller, id, body.outcome, body.note)
    return await inspect_decision(call, id)


@routes.post("/decisions/{id}/check-input", response_model=records.InputCheck)
@allow("auditor")
async def check_input(call: Call, id: str, body: Candidate) -> Response:
    """Whether this is the input that was decided on."""
    return reply({"matches": await call.ledger.oversight.check_input(call.caller, id, body.input)})
