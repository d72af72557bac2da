"""The whole service inside the test's process, on a real database, with a clock that the test moves."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from starlette.testclient import TestClient

from decision_ledger.api.app import create_app
from decision_ledger.projections import TABLES
from decision_ledger.projections.rebuild import rebuild
from decision_ledger.wiring import open_ledger
from tests.support.api import Api


class Clock:
    def __init__(self):
        self.time = datetime(2030, 1, 15, 12, tzinfo=UTC)

    def __call__(self):
        return self.time


class Service:
    def __init__(self, http, clock):
        self.http, self.clock = http, clock
        self.ledger = http.app_state["ledger"]
        self.database = self.ledger.context.store.database

    def call(self, function, *arguments):
        """Awaits a function on the service's event loop."""
        return self.http.portal.call(function, *arguments)

    def admin(self, tenant="acme"):
        key = self.call(self.ledger.administration.create_key, tenant, "admin", "the admin")
        api = Api(self.http, key.token)
        api.id = key.id
        return api

    def wait(self, **duration):
        """Moves the clock on, and fires the timers that fall due."""
        self.clock.time += timedelta(**duration)
        self.call(self.ledger.timers.fire_due)

    def rows(self, sql, *parameters):
        return self.database.read(lambda session: session.all(sql, *parameters))

    def execute(self, sql, *parameters):
        self.database.write(lambda session: session.execute(sql, *parameters))

    def lift_guards(self):
        """As the database's owner can."""
        if self.database.dialect == "postgres":
            return self.execute("DROP TRIGGER events_refuse_change ON entries")
        for name in ("update", "delete", "replace"):
            self.execute(f"DROP TRIGGER events_refuse_{name}")
        return None

    def projections(self):
        return projections(self.database)

    def trust(self):
        return self.database.read(self.ledger.notary.trust)

    def rebuild(self, stretch=7):
        return sum(rebuild(self.database, self.trust(), stretch))


def projections(database):
    return database.read(
        lambda session: {table.name: session.all(f"SELECT * FROM {table.name} ORDER BY id") for table in TABLES}
    )


@contextmanager
def running(config, clock, **options):
    with TestClient(create_app(lambda: open_ledger(config, clock=clock, **options))) as http:
        yield Service(http, clock)
