"""JSON over pooled HTTP connections, for every hosted model."""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping
from functools import lru_cache
from typing import Any

import aiohttp
import orjson
from yarl import URL

from ..errors import ModelError
from ..text import encode
from .failures import failure, reports_failure

MAX_REPLY_BYTES = 4 * 1024 * 1024
_MEDIA_TYPE = re.compile(r"(text|application)/[a-z+.-]{1,24}")
_parsed = lru_cache(maxsize=256)(URL)


class Transport:
    """One pool of connections for each event loop that uses it, closed by `aclose` or when that loop shuts down."""

    def __init__(self) -> None:
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[object]]] = {}

    async def post(self, url: str, headers: Mapping[str, str], payload: object) -> Any:
        """The JSON reply to one POST. It follows no redirect, sets no deadline, and fails with `ModelError`."""
        data = aiohttp.BytesPayload(encode(payload))
        session = await self._session()
        try:
            async with session.post(_parsed(url), data=data, headers=headers, allow_redirects=False) as response:
                content = await read_capped(response.content)
        except aiohttp.ClientResponseError:
            raise ModelError("protocol", f"{url} does not speak HTTP") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ModelError("unavailable", f"the connection to {url} failed ({type(error).__name__})") from None
        body = None if content is None else parse(content)
        if response.status >= 300 or reports_failure(body):
            raise failure(response.status, response.headers, body)
        if content is None:
            raise ModelError("protocol", f"the reply is over {MAX_REPLY_BYTES} bytes", response.status)
        if body is None:
            kind = response.content_type if _MEDIA_TYPE.fullmatch(response.content_type) else "unknown"
            detail = f"{url} sent a reply (type {kind}) that is not valid JSON: check base_url"
            raise ModelError("protocol", detail, response.status)
        return body

    async def aclose(self) -> None:
        """Closes the running loop's connections. A later call opens new ones."""
        if opened := self._sessions.get(asyncio.get_running_loop()):
            await opened[1].aclose()

    async def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if opened := self._sessions.get(loop):
            return opened[0]
        lifetime = self._lifetime(loop)
        session = await anext(lifetime)
        self._sessions[loop] = session, lifetime
        return session

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[aiohttp.ClientSession]:
        # A generator, because a loop closes those as it shuts down: a script need not close its models.
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # Callers limit their own concurrency.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )
        try:
            yield session
        finally:
            self._sessions.pop(loop, None)
            await session.close()


async def read_capped(stream: aiohttp.StreamReader | asyncio.StreamReader) -> bytes | None:
    """Everything in the stream, or None as soon as it is over the cap. HTTP bodies count after decompression."""
    chunks = []
    size = 0
    while chunk := await stream.read(65536):
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            return None
        chunks.append(chunk)
    return b"".join(chunks)


def parse(content: bytes) -> Any:
    """The JSON value, or None if it is not JSON."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
