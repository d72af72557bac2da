"""A lane on the event loop's own thread.

Handing each batch to another thread, and the GIL back and forth, costs more than the batch's own work. So a call runs
in a greenlet, which gives way to the loop whenever it would wait for the server. The code that it runs stays plain
blocking code, the same that SQLite runs on a thread.
"""

import asyncio
import os
import select
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from greenlet import getcurrent, greenlet
from psycopg import abc, errors, pq
from psycopg.adapt import PyFormat, Transformer

from decision_ledger.store.postgres.statements import arguments, numbered, writing
from decision_ledger.store.tables import Changes, Row

T = TypeVar("T")

_MOST_PREPARED = 200
_LIFETIME_SECONDS = 3600  # as in the pool


class LoopLane:
    """It keeps a connection of its own. `connect` blocks, and is called on a thread."""

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._pipeline: _Pipeline | None = None
        self._errand: _Errand | None = None
        self._good_until = 0.0

    @staticmethod
    def current() -> "LoopLane | None":
        """The lane that the caller is running in."""
        errand = getcurrent()
        return errand.lane if isinstance(errand, _Errand) else None

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def errand() -> None:
            try:
                result = call()
            except Exception as error:
                if not future.cancelled():
                    future.set_exception(error)
            else:
                if not future.cancelled():
                    future.set_result(result)

        self._errand = _Errand(errand)
        self._errand.lane = self
        self._errand.switch()
        return future

    @contextmanager
    def session(self) -> Iterator["_Pipeline"]:
        """Returns once all its statements have run. Any error drops the connection, and so rolls back."""
        if self._pipeline is None or self._good_until < time.monotonic():
            self.close()
            self._good_until = time.monotonic() + _LIFETIME_SECONDS
            thread = ThreadPoolExecutor(1, "connect")  # the loop's own can be busy with reports
            connecting = asyncio.get_running_loop().run_in_executor(thread, self._connect)
            thread.shutdown(wait=False)
            connecting.add_done_callback(lambda _: self._resume())
            _give_way()
            self._pipeline = _Pipeline(connecting.result(), self._resume)
        try:
            yield self._pipeline
            self._pipeline.settle()
        except BaseException:
            self.close()
            raise
        if len(self._pipeline.prepared) > _MOST_PREPARED:  # each holds memory on the server
            self.close()

    def expire(self) -> None:
        """Its next session connects afresh. Any thread may call this."""
        self._good_until = 0

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            pipeline.close()

    def _resume(self) -> None:
        if self._errand:
            self._errand.switch()
        else:  # an idle connection is readable only when the server is closing it
            self.close()


class _Errand(greenlet):
    """True while its call has not ended."""

    lane: LoopLane


def _give_way() -> None:
    loop = getcurrent().parent
    assert loop
    loop.switch()


class _Pipeline:
    """A `Session` in libpq's pipeline mode, where only a statement whose rows are needed costs a round trip.

    It goes without psycopg's cursors, which take longer to send a statement than the server takes to run it.
    """

    def __init__(self, connection: psycopg.Connection[Any], resume: Callable[[], None]) -> None:
        self._connection, self._libpq, self._resume = connection, connection.pgconn, resume
        self.prepared: dict[tuple[str, object], tuple[bytes, abc.Transformer]] = {}
        self._dumper = Transformer(connection)
        self._is_settled, self._was_read_only = True, self._is_read_only()
        self._libpq.enter_pipeline_mode()
        # A copy, because libpq closes its own when the connection fails, while the loop would still be watching it.
        self._socket, self._loop = os.dup(self._libpq.socket), asyncio.get_running_loop()
        self._loop.add_reader(self._socket, resume)
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        loader = self._send(sql, arguments(parameters))
        result = self.settle()
        assert result
        if not result.ntuples:
            return []
        names = [(result.fname(index) or b"").decode() for index in range(result.nfields)]
        loader.set_pgresult(result, set_loaders=loader.pgresult is None)
        return loader.load_rows(0, result.ntuples, lambda values: dict(zip(names, values, strict=True)))

    def execute(self, sql: str, *parameters: Any) -> None:
        self._send(sql, arguments(parameters))

    def write(self, changes: Changes) -> None:
        if statement := writing(changes):
            self._send(*statement)

    def _send(self, sql: str, parameters: list[Any]) -> abc.Transformer:
        dumper = self._dumper
        values = dumper.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        if (key := (sql, dumper.types)) not in self.prepared:
            name = b"s%d" % len(self.prepared)
            self._libpq.send_prepare(name, numbered(sql), dumper.types)
            self.prepared[key] = name, Transformer(self._connection)
        name, loader = self.prepared[key]
        self._libpq.send_query_prepared(name, values, dumper.formats, pq.Format.BINARY)
        self._is_settled = False
        return loader

    def settle(self) -> pq.abc.PGresult | None:
        """Waits for all that was sent, and gives the last result."""
        if self._is_settled:
            return None
        libpq, last = self._libpq, None
        libpq.pipeline_sync()
        while libpq.flush():
            self._loop.add_writer(self._socket, self._resume)
            _give_way()
            self._loop.remove_writer(self._socket)
            libpq.consume_input()
        while not self._is_settled:
            if libpq.is_busy():
                if not self._readable.poll(0):  # uvloop tells of a reset only once, even if there is data before it
                    _give_way()
                libpq.consume_input()
            elif (result := libpq.get_result()) is None:  # between two statements
                if libpq.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == pq.ExecStatus.FATAL_ERROR:
                raise _error_in(result)
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                self._is_settled = True
            else:
                last = result
        if self._is_read_only() and not self._was_read_only:  # what it gave may already be out of date
            raise psycopg.OperationalError("the server has become read-only")
        return last

    def _is_read_only(self) -> bool:
        return self._libpq.parameter_status(b"default_transaction_read_only") == b"on"

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        os.close(self._socket)
        self._connection.close()


def _error_in(result: pq.abc.PGresult) -> psycopg.Error:
    """Without the detail, which can quote a row."""
    message = (result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message).decode(errors="replace")
    try:
        return errors.lookup((result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode())(message)
    except KeyError:  # libpq's own errors have no code
        return psycopg.OperationalError(message)
