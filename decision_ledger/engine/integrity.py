"""Checks a live database against its checkpoints, and its projections against its entries. It writes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from decision_ledger.evidence import NotVerified
from decision_ledger.evidence.merkle import Frontier, leaf_hash
from decision_ledger.evidence.notes import Checkpoint, VerifierKey
from decision_ledger.projections import TABLES, rebuild
from decision_ledger.projections.paging import head
from decision_ledger.store.database import Database
from decision_ledger.store.tables import Session
from decision_ledger.store.tree import DamagedLog, Tree, latest_checkpoint, origin_of

_TILE = 256


@dataclass(frozen=True, slots=True)
class Sound:
    tenant: str
    entries: int
    signed: int
    """Later entries were checked for form, but no checkpoint vouches for them."""


def tenants_in(database: Database) -> dict[str, int]:
    """With their numbers of entries. Every table is asked, since a tenant could have been removed from any."""
    tables = ("events", *(table.name for table in TABLES))
    sql = " UNION ".join(
        ["SELECT id FROM heads", "SELECT id FROM checkpoints", *(f"SELECT tenant FROM {t}" for t in tables)]
    )
    return database.read(
        lambda session: {row["id"]: head(session, row["id"]) for row in session.all(f"{sql} ORDER BY 1")}
    )


def check_tenant(
    database: Database,
    ledger_id: str,
    tenant: str,
    public_keys: Sequence[bytes],
    older: Checkpoint | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Sound:
    """Raises `DamagedLog`, naming the first bad entry. `older` is a checkpoint that was kept outside the database."""
    keys = [VerifierKey(origin_of(ledger_id, tenant), key) for key in public_keys]
    held, last, stray = database.read(partial(_survey, tenant=tenant, keys=keys))
    checkpoints = [each for each in (older, held) if each]
    tree, signed = Frontier(), held.size if held else 0
    wrong_row: str | None = None

    def check_stretch(session: Session, after: int, upto: int) -> tuple[Frontier, str | None]:
        rows, tiles, grown = (
            rebuild.checked_entries(session, tenant, after, upto),
            Tree(session, tenant),
            Frontier(tree.size, tree.hashes),
        )
        for row in rows:
            grown.append(leaf_hash(row["state"]))
            for checkpoint in checkpoints:
                if checkpoint.size == grown.size and checkpoint.root != grown.root:
                    which = "the given" if checkpoint is older else "the stored"
                    raise DamagedLog(
                        f"Entries 1 to {grown.size} of tenant '{tenant}' are not those in {which} checkpoint."
                    )
            if grown.size % _TILE == 0 and grown.size <= signed and tiles.frontier(grown.size).hashes != grown.hashes:
                raise DamagedLog(f"The Merkle tree of tenant '{tenant}' is wrong at entry {grown.size}.")
        return grown, wrong_row or rebuild.first_difference(session, tenant, rows)

    end = max([last, *(each.size for each in checkpoints)])
    for after in range(0, end, rebuild.STRETCH):
        upto = min(after + rebuild.STRETCH, end)
        tree, wrong_row = database.read(partial(check_stretch, after=after, upto=upto))
        advance(upto - after)
    if last < end:
        raise DamagedLog(f"The head of tenant '{tenant}' is at {last}, but a checkpoint was signed for {end}.")
    # A wrong row is told last, because a wrong entry is worse and may be its cause.
    if problem := stray or wrong_row:
        raise DamagedLog(problem)
    return Sound(tenant, last, max([0, *(each.size for each in checkpoints)]))


def _survey(session: Session, tenant: str, keys: list[VerifierKey]) -> tuple[Checkpoint | None, int, str | None]:
    stored, last = latest_checkpoint(session, tenant), head(session, tenant)
    try:
        held = Checkpoint.open(stored["note"], keys) if stored else None
    except NotVerified as error:
        raise DamagedLog(f"The stored checkpoint of tenant '{tenant}' fails. {error}") from None
    for table in ("events", *(table.name for table in TABLES)):
        outside = f"SELECT sequence FROM {table} WHERE tenant = ? AND sequence {{}} ? LIMIT 1"
        if rows := session.all(outside.format(">"), tenant, last) + session.all(outside.format("<"), tenant, 1):
            return held, last, f"Tenant '{tenant}' has {last} entries, but {table} has a row at {rows[0]['sequence']}."
    return held, last, None
