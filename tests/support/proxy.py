"""Proxies on loopback. Each leads only to a port on loopback that the test gives it, whatever it is asked for."""

import asyncio
import socket
import threading
from contextlib import suppress


class _Server:
    def __init__(self, tls=None):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener, tls), daemon=True)
        self._thread.start()

    def _run(self, listener, tls):
        async def connected(reader, writer):
            with suppress(OSError, EOFError, asyncio.CancelledError):
                await self._serve(reader, writer)
            writer.close()

        async def serve():
            server = await asyncio.start_server(connected, sock=listener, ssl=tls)
            await self._stop.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()


async def _join(reader, writer, port, first=b""):
    async def pipe(source, sink):
        try:
            while chunk := await source.read(65536):
                sink.write(chunk)
                await sink.drain()
        finally:
            sink.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    far_writer.write(first)
    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)


async def _head(reader):
    line, *headers = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    return *line.split()[:2], dict(header.split(": ", 1) for header in headers)


def _single_request(method, target, headers):
    """The connection is closed after it, so that every request's head passes through the proxy's hands."""
    lines = [f"{name}: {value}" for name, value in (headers | {"Connection": "close"}).items()]
    return "\r\n".join([f"{method} {target} HTTP/1.1", *lines, "", ""]).encode("latin-1")


def _reply(status):
    return f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


class TlsFront(_Server):
    """Ends TLS in front of a plain server, as a load balancer does."""

    def __init__(self, tls, port):
        self._to = port
        super().__init__(tls)

    async def _serve(self, reader, writer):
        await _join(reader, writer, self._to)


class ForwardProxy(_Server):
    """`asked` has each request's method, target and headers. With a `refusal`, it answers with that status."""

    def __init__(self, port=None):
        self.to, self.asked, self.refusal = port, [], None if port else 502
        super().__init__()

    async def _serve(self, reader, writer):
        method, target, headers = request = await _head(reader)
        self.asked.append(request)
        if self.refusal:
            writer.write(_reply(self.refusal))
        elif method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await _join(reader, writer, self.to)
        else:
            await _join(reader, writer, self.to, _single_request(method, "/" + target.split("/", 3)[3], headers))


class ReverseProxy(_Server):
    """Serves a port under a prefix, which it takes off if it `strips`. `strays` has the targets outside the prefix."""

    def __init__(self, port, prefix, strips=True):
        self._to, self._prefix, self._strips, self.strays = port, prefix, strips, []
        super().__init__()

    async def _serve(self, reader, writer):
        method, target, headers = await _head(reader)
        if target.startswith(f"{self._prefix}/"):
            target = target.removeprefix(self._prefix) if self._strips else target
            await self._forward(reader, writer, method, target, headers)
        else:
            self.strays.append(target)
            writer.write(_reply(404))

    async def _forward(self, reader, writer, method, target, headers):
        await _join(reader, writer, self._to, _single_request(method, target, headers))


class Balancer(ReverseProxy):
    """Takes turns among `ports`, as a proxy that ended TLS. `served` has each request's method, target and port."""

    def __init__(self, prefix):
        self.ports, self.served = [], []
        super().__init__(None, prefix)

    async def _forward(self, reader, writer, method, target, headers):
        pages = sum("/static/" not in each[1] for each in self.served)
        port = self.ports[pages % len(self.ports)]
        self.served.append((method, target, port))
        try:
            await _join(reader, writer, port, _single_request(method, target, headers | {"X-Forwarded-Proto": "https"}))
        except ConnectionRefusedError:
            writer.write(b"HTTP/1.1 502 No\r\nContent-Type: text/html\r\nConnection: close\r\n\r\n")
            writer.write(b'<link rel="icon" href="data:,">Bad gateway')
