"""The PostgreSQL store."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

import orjson
import psycopg
from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import ConnectionPool, PostgresAggregateRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg.sql import SQL, Identifier
from psycopg_pool import PoolTimeout

from decision_ledger.store.database import LOCK_WAIT_SECONDS, Database, StoreUnavailable
from decision_ledger.store.recorder import LOG, LedgerRecorder, Projections
from decision_ledger.store.tables import Changes, Row, Session, Table

_CONNECT_SECONDS = 2
# An advisory lock rather than the library's table lock, which autovacuum would have to wait for.
# A write's statements look rows up by key, so planning each one afresh would gain nothing. Listeners are told
# when it commits.
_LOCK = """
    SELECT pg_advisory_xact_lock(1818584167, hashtext(current_schema())),
    set_config('plan_cache_mode', 'force_generic_plan', true), pg_notify(current_schema(), '')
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
    return {"autocommit": True, "row_factory": dict_row, "client_encoding": "UTF8"} | ours


class _Datastore(PostgresDatastore):
    """Takes a URL, so that `sslmode` and every other option reach libpq."""

    def __init__(self, url: str) -> None:
        super().__init__("", "", "", "", "", originator_id_type="text")
        self.pool = ConnectionPool(
            url,
            kwargs=_options(url),
            configure=lambda connection: connection.execute(_SETTINGS).close(),
            min_size=1,
            max_size=10,
            open=False,
            timeout=_CONNECT_SECONDS,
            # The pool's back-off doubles. Giving up early lets the next call reconnect at once after a long outage.
            reconnect_timeout=_CONNECT_SECONDS,
        )

    def register_type_adapters(self) -> None:
        """Only the library's insert needs its composite type."""


@lru_cache(maxsize=1024)
def _translated(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%s").encode()


def _upsert(table: Table) -> str:
    values = ", ".join(
        f"decode(r->>'{column}', 'hex')" if kind == "bytea" else f"(r->>'{column}')::{kind}"
        for column, kind in table.columns.items()
    )
    rows = f"SELECT {values} FROM jsonb_array_elements(?::jsonb) r"
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}) {rows} {table.on_conflict}"


@lru_cache(maxsize=1024)
def _one_statement(deleting: tuple[Table, ...], putting: tuple[Table, ...]) -> str:
    parts = [f"DELETE FROM {table.name} WHERE id = ANY(?)" for table in deleting] + [_upsert(t) for t in putting]
    return "WITH " + ", ".join(f"part{index} AS ({part})" for index, part in enumerate(parts)) + " SELECT"


def _arguments(parameters: tuple[Any, ...]) -> list[Any]:
    """A list of text goes as an array's literal, because psycopg's adapter looks at each item in Python."""
    return [_array(each) if type(each) is list else each for each in parameters]


def _array(texts: list[str]) -> str:
    return "{" + ",".join(['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts]) + "}"


class _Session:
    def __init__(self, connection: psycopg.Connection[DictRow]) -> None:
        self._cursor = connection.cursor(binary=True)  # so that entries do not travel as hex

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        return self._cursor.execute(_translated(sql), _arguments(parameters)).fetchall()

    def execute(self, sql: str, *parameters: Any) -> None:
        self._cursor.execute(_translated(sql), _arguments(parameters))

    def write(self, changes: Changes) -> None:
        """Each table's rows go as one JSON parameter, which is faster than COPY, unnest or executemany."""
        deleted = {table: list(ids) for table, ids in changes.deleted.items() if ids}
        put = {
            table: orjson.dumps(list(rows.values()), default=bytes.hex).decode()
            for table, rows in sorted(changes.rows.items(), key=lambda item: item[0].name)
            if rows
        }
        if deleted or put:
            self.execute(_one_statement(tuple(deleted), tuple(put)), *deleted.values(), *put.values())


@contextmanager
def _sorting_errors() -> Iterator[None]:
    """An operational error means an outage here. psycopg draws the line elsewhere."""
    try:
        yield
    except (psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.IdleInTransactionSessionTimeout) as error:
        raise psycopg.OperationalError(str(error)) from error  # as after a failover
    except psycopg.errors.ProgramLimitExceeded as error:
        raise psycopg.DataError(str(error)) from error


class PostgresDatabase(Database):
    dialect = "postgres"

    def __init__(self, url: str) -> None:
        self._url = url
        self.datastore = _Datastore(url)

    def fetch(self, sql: str, *parameters: Any) -> list[Row]:
        def attempt() -> list[Row]:
            with self.datastore.get_connection() as connection:
                return _Session(connection).all(sql, *parameters)

        return self.persevere(attempt)

    def _reading(self) -> AbstractContextManager[Session]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def _writing(self) -> AbstractContextManager[Session]:
        # Read committed, so that what is read after the lock includes the last holder's commit.
        return self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED", _LOCK)

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Session]:
        # In a pipeline only a statement whose rows are needed costs a round trip.
        with self.datastore.get_connection() as connection, _sorting_errors(), connection.pipeline():
            session = _Session(connection)
            for statement in opening:
                session.execute(statement)
            yield session
            session.execute("COMMIT")

    def check_writable(self, session: Session) -> None:
        if session.all("SELECT 1 WHERE pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool"):
            self.datastore.pool.drain()  # after a failover, a new connection may find the primary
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
            raise StoreUnavailable(f"The database is unavailable: {super()._explain(error)}") from error

    def _recover(self, error: Exception) -> bool:
        if isinstance(error.__cause__, PoolTimeout | psycopg.errors.LockNotAvailable):
            return False
        self.datastore.pool.drain()  # whatever cut one connection has probably cut the idle ones too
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

    def recorder(self, ledger_id: str, projections: Projections) -> LedgerRecorder:
        return PostgresRecorder(self, ledger_id, projections)

    def close(self) -> None:
        self.datastore.close()


class PostgresRecorder(LedgerRecorder, PostgresAggregateRecorder):
    # The library retries a read ten times, which would hold a 503 back for many seconds.
    _select_once = inspect.unwrap(PostgresAggregateRecorder.select_events)

    def __init__(self, database: PostgresDatabase, ledger_id: str, projections: Projections) -> None:
        PostgresAggregateRecorder.__init__(self, database.datastore, events_table_name=LOG.name)
        LedgerRecorder.__init__(self, database, ledger_id, projections)
        # With no schema, so that the URL's search_path applies as it does to every other query.
        self.select_events_statement = SQL("SELECT * FROM {} WHERE originator_id = %s").format(Identifier(LOG.name))

    def select_events(self, originator_id: Any, **bounds: Any) -> Sequence[StoredEvent]:
        stored: Sequence[StoredEvent] = self._select_once(originator_id, **bounds)
        return stored
