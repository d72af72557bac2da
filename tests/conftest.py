import pytest

pytest.register_assert_rewrite("tests.support")

from decision_ledger.config import Config  # noqa: E402
from decision_ledger.options import WebhookOptions  # noqa: E402
from tests.support import postgres  # noqa: E402
from tests.support.processes import Installation  # noqa: E402
from tests.support.provider import Provider  # noqa: E402
from tests.support.service import Clock, running  # noqa: E402


@pytest.fixture(scope="session")
def postgres_database():
    with postgres.scratch_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """A test that uses this, however indirectly, runs once on each database."""
    return postgres.new_schema(request.getfixturevalue("postgres_database")) if request.param == "postgres" else None


@pytest.fixture
def hosted():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def config(tmp_path, database_url, hosted):
    return Config(
        tmp_path / "home",
        database_url,
        adapters=hosted.adapters,
        webhooks=WebhookOptions(allow_networks=["127.0.0.0/8"]),
    )


@pytest.fixture
def service(config):
    with running(config, Clock()) as service:
        yield service


@pytest.fixture
def api(service):
    return service.admin()


@pytest.fixture
def installation(tmp_path, database_url, hosted):
    with Installation(tmp_path / "home", database_url, hosted.adapters, engine={"takeover_seconds": 1}) as installed:
        yield installed
