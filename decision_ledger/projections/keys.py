"""The list of API keys. Signing in reads the key's own stream, never this."""

from decision_ledger.domain import events as ev
from decision_ledger.domain.times import time_of
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.entries import Entry, data_in
from decision_ledger.store.tables import Changes, Row, Session, Table, one

KEYS = Table("api_keys", {"id": "text", "tenant": "text", "sequence": "bigint", "revoked_at": "bigint"})

_SELECT = "SELECT t.*, e.time, e.state FROM api_keys t JOIN events e ON e.tenant = t.tenant AND e.sequence = t.sequence"


def project(entry: Entry, changes: Changes) -> None:
    match event := entry.event:
        case ev.KeyCreated():
            row = {"id": event.key_id, "tenant": event.tenant, "sequence": entry.sequence, "revoked_at": None}
            changes.put(KEYS, row)
        case ev.KeyRevoked():
            changes.update(KEYS, event.key_id, revoked_at=entry.time)


def _view(row: Row) -> View:
    created = data_in(row["state"])
    times = {"created_at": time_of(row["time"]), "revoked_at": time_of(row["revoked_at"])}
    terms = {name: created.get(name) for name in ("role", "queues", "requests_per_second", "issuer")}
    return {"id": row["id"], **terms, **times}


def get(session: Session, tenant: str, id: str) -> View | None:
    row = one(session, f"{_SELECT} WHERE t.id = ? AND t.tenant = ?", id, tenant)
    return row and _view(row)


def page(session: Session, tenant: str, window: Window) -> View:
    return Listing(_SELECT, tenant).page(session, window, lambda rows: [_view(row) for row in rows], newest_first=False)


def ids(session: Session, tenant: str) -> list[str]:
    return [row["id"] for row in session.all("SELECT id FROM api_keys WHERE tenant = ?", tenant)]
