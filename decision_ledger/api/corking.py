"""Sends the replies of one turn of the event loop together, and each in one piece.

uvicorn writes a reply's head and its body at once, apart. Each write wakes the reader, which on the same host may then
take the server's core in the middle of its work.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HELD_BYTES = 16 * 1024  # more goes at once, so that a slow reader still holds its writer back


class CorkedHttp(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport)))


class _Corked:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop, self._held = transport, asyncio.get_running_loop(), b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held += data
        if len(self._held) > _MOST_HELD_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)
