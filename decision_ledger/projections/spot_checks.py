"""Spot checks that a person can answer now."""

from dataclasses import replace
from datetime import datetime

from decision_ledger.client.records import Page, SpotCheck
from decision_ledger.domain.runs.decision import SPOT_CHECK_LIFE
from decision_ledger.projections import decisions
from decision_ledger.projections.paging import Listing, Window
from decision_ledger.projections.run_filters import Filters
from decision_ledger.store.tables import Session


async def page(
    session: Session, tenant: str, window: Window, now: datetime, filters: Filters, *, newest_first: bool = False
) -> Page[SpotCheck]:
    """One whose input has expired or been erased is left out, since nobody could judge it."""
    listing = await _listing(session, tenant, filters)
    listed = await listing.page(session, _unexpired(window, now), newest_first=newest_first)
    made = map(decisions.view, listed.rows)
    return listed.shown_as(
        [SpotCheck(**dict(each), decision_id=each.id, expires_at=each.created_at + SPOT_CHECK_LIFE) for each in made]
    )


async def count(session: Session, tenant: str, window: Window, now: datetime, filters: Filters, most: int) -> int:
    return await (await _listing(session, tenant, filters)).count(session, "decisions", _unexpired(window, now), most)


async def _listing(session: Session, tenant: str, filters: Filters) -> Listing:
    listing = await decisions.listing(session, tenant, filters)
    listing.where("t.spot_check AND t.verdict IS NULL AND t.final")
    return listing.where("EXISTS (SELECT 1 FROM vaults v WHERE v.id = t.stem)")


def _unexpired(window: Window, now: datetime) -> Window:
    oldest = now - SPOT_CHECK_LIFE
    return replace(window, since=max(window.since or oldest, oldest))
