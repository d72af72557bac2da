"""The embedded store."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
from eventsourcing.persistence import OperationalError
from eventsourcing.sqlite import SQLiteAggregateRecorder, SQLiteConnection, SQLiteConnectionPool, SQLiteDatastore

from decision_ledger.store.database import LOCK_WAIT_SECONDS, Database, StoreUnavailable
from decision_ledger.store.recorder import LedgerRecorder, Project
from decision_ledger.store.tables import Changes, Row, Session, Table

# SQLite's own wait backs off to 100 ms a try, which would lose to a busy process every time. Short waits are repeated.
_BUSY_SECONDS = 0.02
_SCRUB_TRIES = 10


class _Pool(SQLiteConnectionPool):
    def _create_connection(self) -> SQLiteConnection:
        connection = sqlite3.connect(self.db_name, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            _when_free(connection, f"PRAGMA {pragma}")
        return SQLiteConnection(connection, max_age=None)


def _when_free(connection: sqlite3.Connection | sqlite3.Cursor, sql: str) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute(sql)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.001)


@lru_cache(maxsize=1024)
def _translated(sql: str) -> str:
    return sql.replace("= ANY(?)", "IN (SELECT value FROM json_each(?))")


@lru_cache
def _upsert(table: Table) -> str:
    values = ", ".join(f":{column}" for column in table.columns)
    return f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES ({values}) {table.on_conflict}"


class _Session:
    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._cursor = cursor

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        self.execute(sql, *parameters)
        return [dict(row) for row in self._cursor.fetchall()]

    def execute(self, sql: str, *parameters: Any) -> None:
        self._cursor.execute(
            _translated(sql), [orjson.dumps(p).decode() if isinstance(p, list) else p for p in parameters]
        )

    def write(self, changes: Changes) -> None:
        for table, ids in changes.deleted.items():
            self.execute(f"DELETE FROM {table.name} WHERE id = ANY(?)", list(ids))
        for table, rows in changes.rows.items():
            self._cursor.executemany(_upsert(table), rows.values())


class SQLiteDatabase(Database):
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its journal files the same mode
        self._writers = threading.Lock()
        self.datastore = SQLiteDatastore(str(path), originator_id_type="text")
        self.datastore.pool = _Pool(db_name=str(path), pool_size=10, pool_timeout=LOCK_WAIT_SECONDS)

    def _reading(self) -> AbstractContextManager[Session]:
        return self._transaction(writes=False)

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        # Writers queue here, because one that waits inside the library's pool keeps readers out of it too.
        with self._writers, self._transaction(writes=True) as session:
            yield session

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Session]:
        try:
            with self.datastore.get_connection(commit=writes) as connection, connection.cursor() as cursor:
                try:
                    # The library's BEGIN is deferred: it would check versions before it held the lock.
                    _when_free(cursor, "BEGIN IMMEDIATE" if writes else "BEGIN")
                    if not writes:
                        _when_free(cursor, "PRAGMA schema_version")  # takes the snapshot
                    yield _Session(cursor)
                    connection.commit()
                finally:
                    connection.rollback()
        except sqlite3.DatabaseError as error:
            # A plain DatabaseError is a damaged file. Its other subclasses, and the plain code, are faults in the SQL.
            is_fault = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
            if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError) and not is_fault:
                raise OperationalError(str(error)) from error
            raise

    def scrub(self) -> None:
        """`secure_delete` has cleared the pages. Their older copies are in the write-ahead log until it is emptied."""
        with (
            suppress(sqlite3.Error, OperationalError),
            self._writers,
            self.datastore.get_connection(commit=True) as connection,
            connection.cursor() as cursor,
        ):
            for _ in range(_SCRUB_TRIES):  # a reader in the way makes a try fail
                if not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0]["busy"]:
                    break

    def copy_to(self, path: Path) -> None:
        """One snapshot, compacted. Writers go on meanwhile. The file must be empty or absent."""
        try:
            with self.datastore.get_connection(commit=False) as connection, connection.cursor() as cursor:
                cursor.execute("VACUUM INTO ?", [str(path)])
        except sqlite3.Error as error:
            raise StoreUnavailable(f"The copy failed: {error}.") from error

    def has_table(self, session: Session, name: str) -> bool:
        return bool(session.all("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", name))

    def recorder(self, project: Project) -> LedgerRecorder:
        return SQLiteRecorder(self, project)

    def close(self) -> None:
        self.datastore.close()


class SQLiteRecorder(LedgerRecorder, SQLiteAggregateRecorder):
    def __init__(self, database: SQLiteDatabase, project: Project) -> None:
        SQLiteAggregateRecorder.__init__(self, database.datastore, "events")
        LedgerRecorder.__init__(self, database, project)
