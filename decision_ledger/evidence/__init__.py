"""Checks evidence from a ledger without trusting it. It needs no server, and imports nothing else from the project."""

from decision_ledger.evidence.archives import VerifiedArchive, verify_archive
from decision_ledger.evidence.errors import NotVerified
from decision_ledger.evidence.notes import Cosignature
from decision_ledger.evidence.receipts import VerifiedReceipt, verify_receipt
from decision_ledger.evidence.verifier import VerifiedBundle, verify_bundle

__all__ = [
    "Cosignature",
    "NotVerified",
    "VerifiedArchive",
    "VerifiedBundle",
    "VerifiedReceipt",
    "verify_archive",
    "verify_bundle",
    "verify_receipt",
]
