"""How much waits. The count is of an index alone, so no decision's row is read."""

from collections.abc import Sequence

from decision_ledger.store.tables import Session


async def pending(session: Session, tenant: str, workflows: Sequence[str] | None = None) -> int:
    only, named = ("", []) if workflows is None else (" AND workflow = ANY(?)", [list(workflows)])
    sql = f"SELECT count(*) AS n FROM escalations WHERE tenant = ? AND status = 'pending'{only}"
    return int((await session.all(sql, tenant, *named))[0]["n"])
