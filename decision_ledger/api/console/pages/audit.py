"""The audit log, and the files that an auditor takes away."""

from collections.abc import AsyncIterator
from functools import partial

import orjson
from starlette.responses import Response, StreamingResponse

from decision_ledger.api.audit import AuditQuery, list_audit_log
from decision_ledger.api.console.formats import Json
from decision_ledger.api.console.listing import Listed, checkpoint
from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import Visit, as_file, parsed
from decision_ledger.api.evidence import ExportRequest, export_decisions, get_checkpoint, stream_entries
from decision_ledger.api.queries import AsOf
from decision_ledger.domain.errors import Refused
from decision_ledger.projections import audit_log, history
from decision_ledger.projections.paging import Window

pages = Pages()

_AT_ONCE = 1000
_BUNDLE_FILTERS = ("run", "since", "until", "as_of")


class LogQuery(AuditQuery):
    as_of: AsOf = None


async def _newest_first(visit: Visit, query: LogQuery) -> Json:
    """Entries never change, so the log as of a position is the list from that position back."""
    update: Json = {"order": "newest"}
    if query.as_of is not None:
        after = await visit.read(history.position, query.as_of) + 1
        update["cursor"] = str(min(after, int(query.cursor or after)))
    wanted = AuditQuery.model_construct(**query.model_dump(exclude={"as_of"}) | update)
    page: Json = await visit.use(list_audit_log, wanted)
    return page


@pages.get("/audit", needs=list_audit_log)
async def show_audit_log(visit: Visit, refusal: Refused | None = None) -> Response:
    listed = await Listed.by(visit, LogQuery, partial(_newest_first, visit))
    signed = await checkpoint(visit)
    return await visit.page("audit", listed=listed, refusal=refusal, kinds=audit_log.KINDS, checkpoint=signed)


@pages.post("/audit", needs=export_decisions)
async def export_log(visit: Visit) -> Response:
    try:
        query = visit.asked(LogQuery)
        if visit.typed.get("format") != "bundle":
            return await _entries(visit, query)
        filters = {name: value for name, value in visit.given.items() if name in _BUNDLE_FILTERS}
        return await visit.forward(export_decisions, parsed(ExportRequest, {"format": "bundle", "filters": filters}))
    except Refused as refusal:
        return await show_audit_log(visit, refusal)


async def _entries(visit: Visit, query: LogQuery) -> Response:
    """Sends those that the filters match, oldest first, each line exactly as it is stored."""
    visit.require(stream_entries)
    newest = await _newest_first(visit, query.model_copy(update={"limit": 1, "cursor": None}))
    last = newest["items"][0]["sequence"] if newest["items"] else 0
    matching = partial(audit_log.page, kind=query.kind, run=query.run, actor=(await visit.filters(query))["actor"])

    async def lines() -> AsyncIterator[bytes]:
        after = 0
        while after < last:
            window = Window(_AT_ONCE, after, query.since, query.until)
            items = (await visit.read(matching, window)).items
            yield b"".join(orjson.dumps(item.event) + b"\n" for item in items if item.sequence <= last)
            after = items[-1].sequence

    return as_file(StreamingResponse(lines(), media_type="application/x-ndjson"), "entries.jsonl")


@pages.get("/audit/checkpoint", needs=get_checkpoint)
async def download_checkpoint(visit: Visit) -> Response:
    return as_file(await visit.forward(get_checkpoint), "checkpoint.txt")
