"""JSON over pooled HTTP connections, for every hosted model."""

import asyncio
import re
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Mapping
from functools import lru_cache
from typing import Any

import orjson
from yarl import URL

from ..errors import ModelError
from ..text import encode
from .connection import MAX_REPLY_BYTES, Connection, NotHttp, Origin, Response
from .failures import failure, reports_failure

_MEDIA_TYPE = re.compile(r"(text|application)/[a-z+.-]{1,24}")
_HEADERS = {"User-Agent": "decision-ledger", "Accept-Encoding": "gzip"}


@lru_cache(maxsize=256)
def _prepared(url: str, *headers: tuple[str, str]) -> tuple[Origin, bytes]:
    """Where a request goes, and its head up to the value of its length. No header may hold a line break."""
    parsed = URL(url)
    fields = [("Host", parsed.host_port_subcomponent), *_HEADERS.items(), *headers, ("Content-Length", "")]
    head = "\r\n".join([f"POST {parsed.raw_path_qs} HTTP/1.1", *(f"{name}: {value}" for name, value in fields)])
    return Origin(parsed.raw_host or "", parsed.port or 0, parsed.scheme == "https"), head.encode()


class _Pool:
    """Callers limit their own concurrency."""

    def __init__(self) -> None:
        self._idle: defaultdict[Origin, deque[Connection]] = defaultdict(deque)
        self._is_closed = False

    def take(self, origin: Origin) -> Connection | None:
        """The last one used, so that after a burst the rest grow idle and close."""
        idle = self._idle[origin]
        while idle and not idle[0].is_open:
            idle.popleft()
        while idle:
            if (connection := idle.pop()).is_open:
                return connection
        return None

    def keep(self, origin: Origin, connection: Connection) -> None:
        if self._is_closed:
            connection.close()
        else:
            self._idle[origin].append(connection)

    def close(self) -> None:
        self._is_closed = True
        for idle in self._idle.values():
            while idle:
                idle.pop().close()


class Transport:
    """One pool of connections for each event loop that uses it, closed by `aclose` or when that loop shuts down."""

    def __init__(self) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, tuple[_Pool, AsyncGenerator[object]]] = {}

    async def post(self, url: str, headers: Mapping[str, str], payload: object) -> Any:
        """The JSON reply to one POST. It follows no redirect, sets no deadline, and fails with `ModelError`."""
        data, loop = encode(payload), asyncio.get_running_loop()
        pool = opened[0] if (opened := self._pools.get(loop)) else await self._open(loop)
        try:
            origin, head = _prepared(url, *headers.items())
            connection = pool.take(origin) or await Connection.open(origin)
            try:
                response = await connection.send(b"%b%d\r\n\r\n%b" % (head, len(data), data))
            except BaseException:
                connection.close()
                raise
        except NotHttp:
            raise ModelError("protocol", f"{url} does not speak HTTP") from None
        except (OSError, ValueError) as error:  # the second is a name that cannot be looked up
            raise ModelError("unavailable", f"the connection to {url} failed ({type(error).__name__})") from None
        pool.keep(origin, connection)
        body = parse(response.content or b"")
        if response.status >= 300 or body is None or reports_failure(body):
            raise _error(url, response, body)
        return body

    async def aclose(self) -> None:
        """Closes the running loop's connections. A later call opens new ones."""
        if opened := self._pools.get(asyncio.get_running_loop()):
            await opened[1].aclose()

    async def _open(self, loop: asyncio.AbstractEventLoop) -> _Pool:
        lifetime = self._lifetime(loop)
        self._pools[loop] = (pool := await anext(lifetime)), lifetime
        return pool

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[_Pool]:
        # A generator, because a loop closes those as it shuts down: a script need not close its models.
        try:
            yield (pool := _Pool())
        finally:
            self._pools.pop(loop, None)
            pool.close()
            await asyncio.sleep(0)  # a socket closes in the loop's next turn


def _error(url: str, response: Response, body: Any) -> ModelError:
    headers = {name.decode("latin-1"): value.decode("latin-1").strip() for name, value in response.headers.items()}
    if response.status >= 300 or reports_failure(body):
        return failure(response.status, headers, body)
    if response.content is None:
        return ModelError("protocol", f"the reply is over {MAX_REPLY_BYTES} bytes", response.status)
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    kind = kind if _MEDIA_TYPE.fullmatch(kind) else "unknown"
    detail = f"{url} sent a reply (type {kind}) that is not valid JSON: check base_url"
    return ModelError("protocol", detail, response.status)


def parse(content: bytes) -> Any:
    """The JSON value, or None if it is not JSON."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
