"""The suite has a short form, which fits in CI, and a long one: LEDGER_TEST_LONG=1."""

import os

LONG = bool(os.environ.get("LEDGER_TEST_LONG"))
