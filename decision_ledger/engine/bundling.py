"""Writes a bundle: decisions, with all that an outsider needs to check them."""

import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256

from decision_ledger.domain.events import ExportCreated
from decision_ledger.domain.times import time_of
from decision_ledger.engine.export_formats import Drain, Pages, as_csv
from decision_ledger.engine.notary import Signed
from decision_ledger.engine.proofs import as_text
from decision_ledger.evidence import bundle
from decision_ledger.evidence.merkle import consistency_proof
from decision_ledger.evidence.sheets import COLUMNS
from decision_ledger.projections.audit_log import lines_between
from decision_ledger.projections.paging import first_at, time_at
from decision_ledger.store.database import Database
from decision_ledger.store.entries import Entry
from decision_ledger.store.tables import Session
from decision_ledger.store.tree import Tree


def bundle_of(
    database: Database, entry: Entry, signed: Signed, since: datetime | None, extends: int | None, pages: Pages
) -> Iterator[bytes]:
    """`entry` is the export's own record, which is how the filters come to be signed."""
    record = entry.event
    assert isinstance(record, ExportCreated)
    tenant, size, decisions = record.tenant, signed.checkpoint.size, 0

    def survey(session: Session) -> tuple[int, bundle.Proof, list[str]]:
        # From the last entry before the period, which shows that nothing in it comes earlier.
        first = max(1, min(first_at(session, tenant, since, size) - 1, entry.sequence)) if since else 1
        tree, consistency = Tree(session, tenant), None
        if extends and extends < size:
            consistency = bundle.Consistency(
                old=extends, hashes=as_text(consistency_proof(tree.subtree, extends, size))
            )
        proof = bundle.Proof(before=as_text(tree.frontier(first - 1).hashes), consistency=consistency)
        return first, proof, [str(time_of(time_at(session, tenant, end))) for end in (first, size)]

    def counted() -> Pages:
        nonlocal decisions
        for page in pages:
            decisions += len(page)
            yield page

    first, proof, period = database.read(survey)
    drain, hashes = Drain(), {}
    with zipfile.ZipFile(drain, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as zip:

        def add(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
            digest = sha256()
            with zip.open(name, "w", force_zip64=name in (bundle.ENTRIES, bundle.DECISIONS)) as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                    yield drain.taken()
            hashes[name] = digest.hexdigest()

        yield from add(bundle.CHECKPOINT, [signed.note.encode()])
        yield from add(bundle.PROOF, [proof.model_dump_json(indent=2).encode()])
        yield from add(bundle.ENTRIES, lines_between(database, tenant, first - 1, size))
        yield from add(bundle.DECISIONS, as_csv(counted(), COLUMNS))
        manifest = bundle.Manifest(
            format=1,
            origin=signed.checkpoint.origin,
            export_id=record.export_id,
            filters=record.filters,
            sample=record.sample,
            first_sequence=first,
            position=size,
            counts=bundle.Counts(entries=size - first + 1, decisions=decisions),
            files={},
        )
        yield from add(bundle.SUMMARY, [bundle.summary(manifest, *period)])
        yield from add(
            bundle.MANIFEST, [manifest.model_copy(update={"files": hashes}).model_dump_json(indent=2).encode()]
        )
    yield drain.taken()
