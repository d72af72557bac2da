import asyncio
from collections import Counter
from typing import Annotated

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric

from decision_ledger.api.calls import Call, allow, router
from decision_ledger.monitoring.metrics import gauge
from decision_ledger.projections import backlog
from decision_ledger.store.tables import Session

routes = router("Health", prefix="")


@routes.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(call: Annotated[Call, allow("auditor", "subscriber")]) -> Response:
    """For Prometheus. The figures are over all tenants, and name none."""
    ledger = call.ledger

    async def standing(session: Session) -> list[Metric]:
        waiting = await backlog.of_all_tenants(session, ledger.context.now())
        lag = await ledger.delivery_lag(session)
        oldest, unwitnessed = await backlog.oldest_escalation_seconds(session, ledger.context.now()), Counter[str]()
        for each in await ledger.witnesses.standing(session):
            unwitnessed[each.name] += each.lag
        return [
            gauge("oldest_escalation_seconds", "The age of the oldest pending escalation.", oldest),
            gauge("witness_lag_entries", "Entries that each witness has not cosigned.", unwitnessed, "witness"),
            gauge("waiting", "Pending escalations, ready tasks, due timers and unsigned entries.", waiting, "what"),
            gauge("delivery_lag_entries", "How far each channel's slowest destination is behind.", lag, "channel"),
        ]

    text = await asyncio.to_thread(ledger.metrics.text, await ledger.database.read(standing))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
