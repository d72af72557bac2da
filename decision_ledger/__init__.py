"""Decision Ledger: accountable decisions from fast classifier models."""
