"""One kept-alive HTTP/1.1 connection. llhttp reads the replies, and asyncio does the TLS."""

import asyncio
import socket
import ssl
import time
import zlib
from functools import cache
from typing import NamedTuple, cast

import aiohappyeyeballs
import httptools

MAX_REPLY_BYTES = 4 * 1024 * 1024
IDLE_SECONDS = 15  # under what servers usually allow, so that this end closes first

_MAX_WIRE_BYTES = 2 * MAX_REPLY_BYTES  # with the headers and the chunks' framing
_NEXT_ADDRESS_SECONDS = 0.25
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class NotHttp(Exception):
    pass


class Origin(NamedTuple):
    host: str
    port: int
    is_secure: bool


class Response(NamedTuple):
    status: int
    headers: dict[bytes, bytes]
    """By their names in lower case."""
    content: bytes | None
    """Decompressed. None if it is over the cap."""


@cache
def _tls() -> ssl.SSLContext:
    """Blocks, to read the system's certificates."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


class Connection(asyncio.Protocol):
    """It takes one request at a time, and closes itself when it cannot take another."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(  # small local servers are often careless
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._response: asyncio.Future[Response] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._status = self._received = 0
        self._idle_since = time.monotonic()

    @classmethod
    async def open(cls, origin: Origin) -> "Connection":
        """Raises `OSError`."""
        loop = asyncio.get_running_loop()
        if origin.is_secure and not _tls.cache_info().currsize:
            await asyncio.to_thread(_tls)
        tls = _tls() if origin.is_secure else None
        addresses = await loop.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
        connected = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        name = origin.host.rstrip(".") if tls else None
        try:
            return (await loop.create_connection(cls, sock=connected, ssl=tls, server_hostname=name))[1]
        except BaseException:
            connected.close()
            raise

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def send(self, request: bytes) -> asyncio.Future[Response]:
        """Fails with `OSError` or `NotHttp`. Close the connection if you stop waiting."""
        self._response, self._received = self._loop.create_future(), 0
        # With the other requests of this turn of the loop: a server on this host is then woken once for all of them.
        self._loop.call_soon(self._write, request)
        return self._response

    def close(self) -> None:
        self._transport.abort()

    def _write(self, request: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(request)

    def _end(self, outcome: Response | Exception, *, reusable: bool = False) -> None:
        response, self._response, self._idle_since = self._response, None, time.monotonic()
        self._headers, self._chunks, self._status = {}, [], 0
        if not reusable:
            self.close()
        if response is None or response.done():
            return
        if isinstance(outcome, Exception):
            response.set_exception(outcome)
        else:
            response.set_result(outcome)

    def _close_if_idle(self) -> None:
        left = IDLE_SECONDS if self._response else self._idle_since + IDLE_SECONDS - time.monotonic()
        if left > 0:
            self._idle_check = self._loop.call_later(left, self._close_if_idle)
        else:
            self.close()

    def _whole(self) -> Response | Exception:
        content = b"".join(self._chunks)
        if self._headers.get(b"content-encoding", b"").lower() in (b"gzip", b"deflate"):
            try:
                content = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, MAX_REPLY_BYTES + 1)
            except zlib.error:
                return ConnectionError()
        return Response(self._status, self._headers, content if len(content) <= MAX_REPLY_BYTES else None)

    # The event loop's calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._idle_check = self._loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end(NotHttp())
        if self._received > _MAX_WIRE_BYTES and self._response:
            self._end(Response(self._status, self._headers, None) if self._status else NotHttp())

    def connection_lost(self, error: Exception | None) -> None:
        self._idle_check.cancel()
        is_framed = b"content-length" in self._headers or b"transfer-encoding" in self._headers
        self._end(self._whole() if self._status and not (error or is_framed) else ConnectionResetError())

    # The parser's calls

    def on_message_begin(self) -> None:
        if self._response is None:  # unasked for, so it must never pass for the reply to a later request
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._status < 200:  # the real reply follows
            self._headers, self._status = {}, 0
        else:
            # An early refusal can come while the request is still being sent.
            reusable = self._parser.should_keep_alive() and not self._transport.get_write_buffer_size()
            self._end(self._whole(), reusable=reusable)
