"""Public data sets that sit beside the checkout."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_file(name):
    """The path of a data file. Skips the test without it, or fails it in CI."""
    path = DATA / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"the data file {name} is not present")
    return path
