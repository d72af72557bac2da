"""Proofs that an entry is in the log, and that the log has only grown."""

from collections.abc import Iterable

import orjson

from decision_ledger.domain import ids
from decision_ledger.domain.errors import invalid, not_found
from decision_ledger.engine.context import Context
from decision_ledger.engine.notary import Notary
from decision_ledger.evidence.merkle import consistency_proof, inclusion_proof
from decision_ledger.evidence.notes import base64
from decision_ledger.projections import inspector
from decision_ledger.projections.paging import View
from decision_ledger.store.tables import Session
from decision_ledger.store.tree import Tree


def as_text(hashes: Iterable[bytes]) -> list[str]:
    return [base64(each) for each in hashes]


class Proofs:
    def __init__(self, context: Context, notary: Notary) -> None:
        self._store, self._notary = context.store, notary

    async def inclusion(self, tenant: str, sequence: int, size: int | None) -> View:
        size = await self._size(tenant, "size", size)
        if sequence > size:
            raise invalid("/sequence", f"must be at most the size, {size}")
        hashes = await self._store.read(lambda s: inclusion_proof(Tree(s, tenant).subtree, sequence - 1, size))
        return {"sequence": sequence, "size": size, "hashes": as_text(hashes)}

    async def consistency(self, tenant: str, old: int, new: int | None) -> View:
        new = await self._size(tenant, "new", new)
        if old > new:
            raise invalid("/old", f"must be at most the new size, {new}")
        hashes = await self._store.read(
            lambda s: consistency_proof(Tree(s, tenant).subtree, old, new) if old < new else []
        )
        return {"old": old, "new": new, "hashes": as_text(hashes)}

    async def receipt(self, tenant: str, id: str) -> View:
        ids.checked("decision", id)
        signed = await self._notary.checkpoint(tenant)
        size = signed.checkpoint.size

        def prove(session: Session) -> list[View]:
            tree = Tree(session, tenant)
            return [
                {
                    "sequence": row["sequence"],
                    "entry": row["state"].decode(),  # as a string, so that no JSON parser can change its bytes
                    "hashes": as_text(inclusion_proof(tree.subtree, row["sequence"] - 1, size)),
                }
                for row in inspector.entries_around(session, tenant, id, size)
                if orjson.loads(row["state"])["data"].get("decision_id") == id
            ]

        if entries := await self._store.read(prove):
            return {"decision_id": id, "checkpoint": signed.note, "entries": entries}
        raise not_found("decision")

    async def _size(self, tenant: str, name: str, wanted: int | None) -> int:
        size = (await self._notary.checkpoint(tenant)).checkpoint.size
        if wanted is not None and wanted > size:
            raise invalid(f"/{name}", f"is past the end of the log, which has {size} entries")
        return wanted or size
