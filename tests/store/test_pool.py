"""PostgreSQL calls on pooled connections, against a server of the test's own."""

from contextlib import closing

import psycopg
import pytest
from eventsourcing.persistence import PersistenceError

from decision_ledger.store.postgres.database import PostgresDatabase
from tests.support.postgres import OwnServer


def test_any_error_on_a_lost_connection_is_tried_again_and_no_other_is():
    with OwnServer() as server, closing(PostgresDatabase(server.url)) as database:
        backends = []

        def query(session):
            backends.append(session.all("SELECT pg_backend_pid() AS pid")[0]["pid"])
            if len(backends) == 1:
                with psycopg.connect(server.url) as other:
                    other.execute("SELECT pg_terminate_backend(%s, 10000)", backends)
                # As psycopg does when the cut falls between two results of a pipeline.
                raise psycopg.ProgrammingError("the last operation didn't produce records")
            return session.all("SELECT 1 AS one")

        assert database.read(query) == [{"one": 1}]
        assert len(set(backends)) == 2
        with pytest.raises(PersistenceError, match="nonesuch"):
            database.read(lambda session: query(session) + session.all("SELECT nonesuch"))
        assert len(backends) == 3
