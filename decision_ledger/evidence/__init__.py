"""Checks evidence from a ledger without trusting it. It needs no server, and imports nothing else from the project."""

from decision_ledger.evidence.errors import NotVerified
from decision_ledger.evidence.verifier import VerifiedBundle, VerifiedReceipt, verify_bundle, verify_receipt

__all__ = ["NotVerified", "VerifiedBundle", "VerifiedReceipt", "verify_bundle", "verify_receipt"]
