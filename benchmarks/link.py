"""A distant database: `python benchmarks/link.py PORT MILLISECONDS` passes bytes on with that round trip."""

import asyncio
import sys
from collections import deque

import psycopg
import uvloop
from harness import POSTGRES


class End(asyncio.Protocol):
    def __init__(self, seconds, other=None):
        self.seconds, self.other, self._under_way = seconds, other, deque()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._under_way.append(data)  # Timers that fall due together can fire in any order.
        asyncio.get_running_loop().call_later(self.seconds, self._deliver)

    def _deliver(self):
        if self.other is None:
            asyncio.get_running_loop().call_later(0.001, self._deliver)
        elif not self.other.transport.is_closing():
            self.other.transport.write(self._under_way.popleft())

    def connection_lost(self, _):
        if self.other:
            self.other.transport.close()


async def serve(port, milliseconds):
    loop, seconds, joining = asyncio.get_running_loop(), milliseconds / 2000, set()
    with psycopg.connect(POSTGRES) as connection:
        host, far_port = connection.info.host, connection.info.port

    async def join(near):
        if host.startswith("/"):
            _, near.other = await loop.create_unix_connection(lambda: End(seconds, near), f"{host}/.s.PGSQL.{far_port}")
        else:
            _, near.other = await loop.create_connection(lambda: End(seconds, near), host, far_port)

    def accept():
        joining.add(loop.create_task(join(near := End(seconds))))
        return near

    await (await loop.create_server(accept, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
