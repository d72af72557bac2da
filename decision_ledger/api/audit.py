from typing import Annotated, Any, Literal

from fastapi import Query, Response

from decision_ledger.api.problems import reply
from decision_ledger.api.queries import Filter, PeriodQuery
from decision_ledger.api.routing import Call, allow, router
from decision_ledger.client import records
from decision_ledger.projections import audit_log

routes = router("Audit")


class AuditQuery(PeriodQuery):
    kind: Filter = None
    actor: Filter = None
    run: Filter = None
    order: Literal["oldest", "newest"] = "oldest"


@routes.get("/audit", response_model=records.Page[records.AuditEntry])
@allow("auditor")
async def list_audit_log(call: Call, query: Annotated[AuditQuery, Query()]) -> Response:
    filters: dict[str, Any] = query.filters(but="order") | {"newest_first": query.order == "newest"}
    return reply(await call.show(lambda session: audit_log.page(session, call.tenant, query.window, **filters)))
