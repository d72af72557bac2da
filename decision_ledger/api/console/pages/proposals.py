"""Changes that wait for a second admin."""

import asyncio

from starlette.responses import Response

from decision_ledger.api.bodies import Answer
from decision_ledger.api.console import step_changes
from decision_ledger.api.console.formats import Json
from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import ApiRoute, Visit
from decision_ledger.api.proposals import ProposalQuery, approve_proposal, get_proposal, list_proposals, reject_proposal
from decision_ledger.api.workflows import get_workflow
from decision_ledger.domain.errors import Refused

pages = Pages()

_ROWS = 50


@pages.get("/proposals", needs=list_proposals)
async def show_proposals(visit: Visit) -> Response:
    query = visit.asked(ProposalQuery).model_copy(update={"limit": _ROWS})
    listed = await visit.use(list_proposals, query)
    return await visit.page("proposals", proposals=listed["items"], next=listed["next"], wanted=query.status)


@pages.get("/proposals/{id}", needs=get_proposal)
async def show_proposal(visit: Visit, id: str, refusal: Refused | None = None) -> Response:
    proposal = await visit.use(get_proposal, id)
    workflow = await visit.use(get_workflow, proposal["workflow"]) if proposal["workflow"] else None
    changes = await asyncio.to_thread(
        step_changes.by_step, proposal["changes"], workflow["document"] if workflow else {}
    )
    return await visit.page(
        "proposal",
        refusal=refusal,
        proposal=proposal,
        workflow=workflow,
        changes=changes,
        is_overtaken=proposal["status"] == "pending" and _is_overtaken(visit, proposal, workflow),
    )


@pages.post("/proposals/{id}/approve", needs=approve_proposal)
async def approve(visit: Visit, id: str) -> Response:
    return await _answer(visit, id, approve_proposal, "Approved. The change has been made.")


@pages.post("/proposals/{id}/reject", needs=reject_proposal)
async def decline(visit: Visit, id: str) -> Response:
    return await _answer(visit, id, reject_proposal, "Declined. Nothing has changed.")


async def pending_for(visit: Visit, name: str) -> list[Json]:
    waiting = await visit.use(list_proposals, ProposalQuery(status="pending"))
    return [each for each in waiting["items"] if each["workflow"] == name]


def to_proposal(visit: Visit, proposed: Json) -> Response:
    done = "Proposed. Nothing changes until another admin approves it."
    return visit.go(f"/proposals/{proposed['proposal_id']}", done=done)


async def _answer(visit: Visit, id: str, route: ApiRoute[str, Answer | None], done: str) -> Response:
    try:
        await visit.use(route, id, Answer(note=visit.typed.get("note", "").strip() or None))
    except Refused as refusal:
        return await show_proposal(visit, id, refusal)
    return visit.go(f"/proposals/{id}", done=done)


def _is_overtaken(visit: Visit, proposal: Json, workflow: Json | None) -> bool:
    """Says whether approving is sure to be refused, because what it would change has changed since."""
    if workflow is None:
        settings = visit.settings.flat()
        return any(settings[each["pointer"].removeprefix("/")] != each["from"] for each in proposal["changes"])
    if proposal["kind"] == "release":
        return all(each["node"] != proposal["changes"][0]["node"] for each in workflow["braked"])
    return bool(proposal["version"] != (workflow["version"] or 0) + 1)
