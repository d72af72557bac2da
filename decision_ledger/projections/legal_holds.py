"""The list of legal holds. Their table is the private store's, which must not depend on a rebuild."""

from decision_ledger.domain.times import time_of
from decision_ledger.projections.paging import Listing, View, Window
from decision_ledger.store.entries import data_in
from decision_ledger.store.tables import Row, Session


def _view(row: Row) -> View:
    placed = data_in(row["state"])
    targets = {
        f"{kind}_id": placed["target_id"] if placed["target"] == kind else None for kind in ("run", "decision", "key")
    }
    return {"id": placed["hold_id"], **targets, "actor": placed["actor"], "placed_at": time_of(row["time"])}


def page(session: Session, tenant: str, window: Window, handle: str | None) -> View:
    listing = Listing("SELECT t.* FROM legal_holds h JOIN events t ON t.originator_id = h.id", tenant)
    listing.narrow("h.tenant = ?", tenant).where("h.handle = ?", handle)
    return listing.page(session, window, lambda rows: [_view(row) for row in rows], newest_first=False)
