"""Checks a live database against its checkpoints, and its projections against its entries. It writes nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from decision_ledger.domain.events import LegalHoldPlaced, LegalHoldReleased
from decision_ledger.domain.ids import stem
from decision_ledger.evidence.merkle import Frontier, leaf_hash
from decision_ledger.evidence.notes import Checkpoint
from decision_ledger.projections import TABLES, rebuild
from decision_ledger.projections.audit_log import of_kind
from decision_ledger.projections.paging import head, time_at
from decision_ledger.store.database import Database
from decision_ledger.store.entries import event_in
from decision_ledger.store.tables import Session, one
from decision_ledger.store.tree import DamagedLog, Trust, as_bytes

_OF_TENANTS = ("events", *(table.name for table in TABLES))


@dataclass(frozen=True, slots=True)
class Sound:
    tenant: str
    entries: int
    signed: int
    """Later entries were checked for form, but no checkpoint vouches for them."""
    root: bytes | None


def tenants_in(database: Database) -> dict[str, int]:
    """With their numbers of entries. Every table is asked, since a tenant could have been removed from any."""
    sql = " UNION ".join(
        ["SELECT id FROM heads", "SELECT id FROM checkpoints", *(f"SELECT tenant FROM {t}" for t in _OF_TENANTS)]
    )
    return database.read(
        lambda session: {row["id"]: head(session, row["id"]) for row in session.all(f"{sql} ORDER BY 1")}
    )


def check_tenant(
    database: Database,
    trust: Trust,
    tenant: str,
    older: Checkpoint | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Sound:
    """Raises `DamagedLog`, naming the first bad entry. `older` is a checkpoint that was kept outside the database."""
    held, last, problem = database.read(
        lambda session: (
            rebuild.signed_checkpoint(session, tenant, trust),
            head(session, tenant),
            _stray(session, tenant),
        )
    )
    signed, tree = max((each.size for each in (older, held) if each), default=0), Frontier()

    def check_stretch(session: Session, after: int, upto: int) -> tuple[Frontier, str | None]:
        rows, grown = rebuild.checked_entries(session, tenant, after, upto), Frontier(tree.size, tree.hashes)
        for row in rows[: max(0, older.size - after)] if older else ():
            grown.append(leaf_hash(row["state"]))
        return grown, problem or rebuild.first_difference(session, tenant, rows)

    end = max(last, signed)
    for after in range(0, end, rebuild.STRETCH):
        upto = min(after + rebuild.STRETCH, end)
        tree, problem = database.read(partial(check_stretch, after=after, upto=upto))
        advance(upto - after)
    if older and tree.root != older.root:
        raise DamagedLog(f"Entries 1 to {older.size} of tenant '{tenant}' are not those in the given checkpoint.")
    if last < end:
        raise DamagedLog(f"The head of tenant '{tenant}' is at {last}, but a checkpoint was signed for {end}.")
    # A wrong row is told last, because a wrong entry is worse and may be its cause.
    if problem := problem or database.read(partial(_wrong_state, tenant=tenant)):
        raise DamagedLog(problem)
    return Sound(
        tenant, last, signed, next((each.root for each in (held, older) if each and each.size == signed), None)
    )


def _stray(session: Session, tenant: str) -> str | None:
    last = head(session, tenant)
    for table in _OF_TENANTS:
        outside = f"SELECT sequence FROM {table} WHERE tenant = ? AND sequence {{}} ? LIMIT 1"
        if rows := session.all(outside.format(">"), tenant, last) + session.all(outside.format("<"), tenant, 1):
            return f"Tenant '{tenant}' has {last} entries, but {table} has a row at {rows[0]['sequence']}."
    return None


def _wrong_state(session: Session, tenant: str) -> str | None:
    """The plain tables that entries can vouch for."""
    top = one(session, "SELECT sequence, time FROM heads WHERE id = ?", tenant)
    if top and top["time"] != time_at(session, tenant, top["sequence"]):
        return f"The head of tenant '{tenant}' does not have its last entry's time."
    standing: dict[str, str | None] = {}
    sql = f"SELECT state FROM events WHERE tenant = ? AND {of_kind('legal_hold')} ORDER BY sequence"
    for row in session.all(sql, tenant):
        match event_in(as_bytes(row["state"])):
            case LegalHoldPlaced(hold_id=id, target_id=target):
                standing[id] = target and stem(target)
            case LegalHoldReleased(hold_id=id):
                standing.pop(id, None)
    stored = {row["id"]: row["handle"] for row in session.all("SELECT * FROM legal_holds WHERE tenant = ?", tenant)}
    for id in sorted(standing.keys() | stored.keys()):
        if id not in standing or id not in stored or standing[id] not in (None, stored[id]):
            return f"The legal hold {id} of tenant '{tenant}' is not stored as its entries say."
    return None
