"""Publishing the draft, or an earlier version again, after seeing what that would change."""

import asyncio
from typing import Annotated

from pydantic import BaseModel, Field
from starlette.responses import Response

from decision_ledger.api.console import step_changes
from decision_ledger.api.console.checking import as_published
from decision_ledger.api.console.diagram import Diagram
from decision_ledger.api.console.pages.proposals import pending_for, to_proposal
from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import Visit, parsed
from decision_ledger.api.publish_body import Publishing, PublishRequest
from decision_ledger.api.queries import Version
from decision_ledger.api.workflows import get_workflow, get_workflow_version, publish_workflow
from decision_ledger.domain.errors import Refused
from decision_ledger.domain.workflows.graph import Graph
from decision_ledger.evidence.differences import differences

pages = Pages()


class Source(BaseModel):
    from_version: Version = None


class Seen(BaseModel):
    """The form says what it compared: this revision of the draft, with this version."""

    revision: int
    replaces: Annotated[int, Field(ge=0)]


@pages.get("/workflows/{name}/publish", needs=publish_workflow)
async def show_publishing(visit: Visit, name: str, refusal: Refused | None = None) -> Response:
    """The differences are of the very documents that the form names, whatever is saved meanwhile."""
    workflow, earlier = await visit.use(get_workflow, name), visit.asked(Source).from_version
    document = (await visit.use(get_workflow_version, name, earlier) if earlier else workflow)["document"]
    live = (await visit.use(get_workflow_version, name, workflow["version"]))["document"] if workflow["version"] else {}
    values = {"workflow": workflow, "earlier": earlier, "refusal": refusal}
    try:
        result = await asyncio.to_thread(as_published, visit, document)
    except Refused as problems:
        return await visit.page("publish", problems=problems.facts["issues"], **values)
    new = document if earlier else result.document
    changes = await asyncio.to_thread(
        lambda: step_changes.by_step((each.plain() for each in differences(live, new)), live, new)
    )
    return await visit.page(
        "publish",
        problems=[],
        warnings=result.warnings,
        document=new,
        changes=changes,
        diagram=Diagram.of(Graph.of(name, None, new)),
        proposals=await pending_for(visit, name),
        **values,
    )


@pages.post("/workflows/{name}/publish", needs=publish_workflow)
async def publish(visit: Visit, name: str) -> Response:
    earlier, note = visit.asked(Source).from_version, visit.typed.get("note", "").strip() or None
    try:
        seen = parsed(Seen, {field: visit.typed.get(field) for field in Seen.model_fields})
        body = Publishing(PublishRequest(note=note, from_version=earlier, replaces=seen.replaces))
        published = await visit.use(publish_workflow, name, body, if_match=None if earlier else str(seen.revision))
    except Refused as refusal:
        return await show_publishing(visit, name, refusal)
    if "proposal_id" in published:
        return to_proposal(visit, published)
    return visit.go(f"/workflows/{name}", done=f"Published. New runs use version {published['version']}.")
