import pytest

from tests.support.processes import Installation
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """One server on SQLite for a module whose subject is a client rather than the store."""
    provider = Provider()
    with Installation(tmp_path_factory.mktemp("ledger") / "home", None, provider.adapters) as installation:
        yield installation, installation.serve(), provider
    provider.close()
