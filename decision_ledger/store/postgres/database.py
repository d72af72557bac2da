"""Connections and transactions."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from eventsourcing.persistence import OperationalError, PersistenceError, StoredEvent
from eventsourcing.postgres import ConnectionPool, PostgresAggregateRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg.sql import SQL, Identifier
from psycopg_pool import PoolTimeout

from decision_ledger.evidence.merkle import HASH_BYTES
from decision_ledger.store.database import LOCK_WAIT_SECONDS, Database, StoreUnavailable
from decision_ledger.store.lanes import Lane
from decision_ledger.store.postgres.loop_lane import LoopLane
from decision_ledger.store.postgres.statements import ADAPTERS, arguments, numbered, writing
from decision_ledger.store.recorder import LedgerRecorder, Project
from decision_ledger.store.tables import Changes, Row, Session

_CONNECT_SECONDS = 2
# An advisory lock rather than the library's table lock, which autovacuum would have to wait for.
# A write's statements look rows up by key, so planning each one afresh would gain nothing. Listeners are told
# when it commits.
_LOCK = """
    SELECT pg_advisory_xact_lock(1818584167, hashtext(current_schema())),
    set_config('plan_cache_mode', 'force_generic_plan', true), pg_notify(current_schema(), '')
"""
_LEAVES = r"""
    SELECT string_agg(sha256('\x00'::bytea || state), '' ORDER BY sequence) AS leaves
    FROM events WHERE tenant = ? AND sequence > ? AND sequence <= ?
"""
# So that a connection to a vanished host fails rather than hangs. The URL's own options win.
_LIBPQ = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 2}
_SETTINGS = (
    f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s';"
    # A frozen process must not keep the write lock from the others.
    "SET idle_in_transaction_session_timeout = '30s';"
    # Statements are prepared while a new ledger's tables are tiny, and a plan that scans them would be kept.
    "SET enable_seqscan = off; SET jit = off;"
    # Every join here fetches by key. A merge join would walk the log from its end to reach a deep page.
    "SET enable_mergejoin = off; SET enable_hashjoin = off;"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
).encode()


def _options(url: str) -> dict[str, Any]:
    given = conninfo_to_dict(url)
    ours = {option: value for option, value in _LIBPQ.items() if option not in given}
    return {"autocommit": True, "row_factory": dict_row, "client_encoding": "UTF8", "context": ADAPTERS} | ours


class _Datastore(PostgresDatastore):
    """Takes a URL, so that `sslmode` and every other option reach libpq."""

    def __init__(self, url: str) -> None:
        super().__init__("", "", "", "", "", originator_id_type="text")
        self.pool = ConnectionPool(
            url,
            kwargs=_options(url),
            configure=lambda connection: connection.execute(_SETTINGS).close(),
            min_size=1,
            max_size=8,
            open=False,
            timeout=_CONNECT_SECONDS,
            # The pool's back-off doubles. Giving up early lets the next call reconnect at once after a long outage.
            reconnect_timeout=_CONNECT_SECONDS,
        )

    def register_type_adapters(self) -> None:
        """Only the library's insert needs its composite type."""


class _Session:
    def __init__(self, connection: psycopg.Connection[DictRow]) -> None:
        self._cursor = psycopg.RawCursor(connection)

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        self.execute(sql, *parameters)
        return self._cursor.fetchall()

    def execute(self, sql: str, *parameters: Any) -> None:
        # A page is planned for its own values: a plan kept from a common one would walk the whole list for a rare one.
        prepare = False if sql.endswith("LIMIT ?") else None
        self._cursor.execute(numbered(sql), arguments(parameters), prepare=prepare, binary=True)

    def write(self, changes: Changes) -> None:
        if statement := writing(changes):
            self.execute(statement[0], *statement[1])


@contextmanager
def _sorting_errors() -> Iterator[None]:
    """An operational error means an outage here. psycopg draws the line elsewhere."""
    try:
        yield
    except (psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.IdleInTransactionSessionTimeout) as error:
        raise OperationalError(str(error)) from error  # as after a failover
    except psycopg.errors.ProgramLimitExceeded as error:
        raise PersistenceError(str(error)) from error
    except (psycopg.OperationalError, psycopg.InterfaceError) as error:
        raise OperationalError(str(error)) from error
    except psycopg.Error as error:
        raise PersistenceError(str(error)) from error


class PostgresDatabase(Database):
    dialect = "postgres"

    def __init__(self, url: str) -> None:
        self._url = url
        self.datastore = _Datastore(url)
        self._lanes: list[LoopLane] = []

    def lane(self, name: str) -> Lane:
        if sys.platform == "win32":  # its event loop cannot watch a socket
            return super().lane(name)
        self._lanes.append(lane := LoopLane(self._connect))
        return lane

    def _renew_connections(self) -> None:
        """All of them: after a failover, one that only reads would go on reading the old primary without an error."""
        self.datastore.pool.drain()
        for lane in self._lanes:
            lane.expire()

    def _connect(self) -> psycopg.Connection[DictRow]:
        try:
            connection = psycopg.Connection[DictRow].connect(self._url, **_options(self._url))
            connection.execute(_SETTINGS)
        except psycopg.Error as error:
            raise self._unavailable(error) from error
        return connection

    def fetch(self, sql: str, *parameters: Any) -> list[Row]:
        def attempt() -> list[Row]:
            with self._transaction() as session:
                return session.all(sql, *parameters)

        return self.persevere(attempt)

    def _reading(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def _writing(self) -> AbstractContextManager[Session]:
        # Read committed, so that what is read after the lock includes the last holder's commit.
        return self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", _LOCK)

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Session]:
        """With no `opening`, each statement stands alone."""
        lane = LoopLane.current()
        with _sorting_errors(), lane.session() if lane else self._pooled(bool(opening)) as session:
            for statement in opening:
                session.execute(statement)
            yield session
            if opening:
                session.execute("COMMIT")

    @contextmanager
    def _pooled(self, pipelined: bool) -> Iterator[Session]:
        with self.datastore.get_connection() as connection:
            try:
                # Sorted here, before the library sorts them its own way.
                with _sorting_errors(), connection.pipeline() if pipelined else nullcontext():
                    yield _Session(connection)
            except Exception as error:
                # Cut between two results, a pipeline gives the earlier one as the query's, which can fail in any way.
                if connection.broken and not isinstance(error, OperationalError):
                    raise OperationalError("the connection is lost") from error
                raise

    def leaves_between(self, session: Session, tenant: str, after: int, upto: int) -> bytes:
        """Hashed by the server, so that entries need not travel back."""
        leaves: bytes = session.all(_LEAVES, tenant, after, upto)[0]["leaves"] or b""
        is_whole = len(leaves) == (upto - after) * HASH_BYTES
        return leaves if is_whole else super().leaves_between(session, tenant, after, upto)

    def check_writable(self, session: Session) -> None:
        if session.all("SELECT 1 WHERE pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool"):
            self._renew_connections()
            raise StoreUnavailable("The database is read-only.")

    async def listen(self, heard: Callable[[], None]) -> None:
        try:
            async with await psycopg.AsyncConnection[DictRow].connect(self._url, **_options(self._url)) as connection:
                [schema] = await (await connection.execute(b"SELECT current_schema() AS name")).fetchall()
                await connection.execute(SQL("LISTEN {}").format(Identifier(schema["name"])))
                heard()
                async for _ in connection.notifies():
                    heard()
        except psycopg.Error as error:
            raise self._unavailable(error) from error

    def _recover(self, error: Exception) -> bool:
        if isinstance(error.__cause__, PoolTimeout | psycopg.errors.LockNotAvailable):
            return False
        self._renew_connections()  # whatever cut one connection has probably cut the idle ones too
        return True

    def _explain(self, error: Exception) -> str:
        """The pool only says that it timed out. One direct try finds out why."""
        if isinstance(error.__cause__, PoolTimeout):
            try:
                psycopg.connect(self._url, connect_timeout=_CONNECT_SECONDS).close()
            except psycopg.Error as reason:
                error = reason
        return super()._explain(error)

    def has_table(self, session: Session, name: str) -> bool:
        return bool(session.all("SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?", name))

    def recorder(self, project: Project) -> LedgerRecorder:
        return PostgresRecorder(self, project)

    def close(self) -> None:
        self.datastore.close()


class PostgresRecorder(LedgerRecorder, PostgresAggregateRecorder):
    # The library retries a read ten times, which would hold a 503 back for many seconds.
    _select_once = inspect.unwrap(PostgresAggregateRecorder.select_events)

    def __init__(self, database: PostgresDatabase, project: Project) -> None:
        PostgresAggregateRecorder.__init__(self, database.datastore, events_table_name="events")
        LedgerRecorder.__init__(self, database, project)
        # With no schema, so that the URL's search_path applies as it does to every other query.
        self.select_events_statement = SQL("SELECT * FROM {} WHERE originator_id = %s").format(Identifier("events"))

    def select_events(self, originator_id: Any, **bounds: Any) -> Sequence[StoredEvent]:
        stored: Sequence[StoredEvent] = self._select_once(originator_id, **bounds)
        return stored
