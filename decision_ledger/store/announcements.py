"""Tells a process that there has been a commit, its own or another's.

An announcement only says when to look. One that is missed delays whoever waits for it, and loses nothing.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from contextlib import suppress

from decision_ledger.store.database import Database, StoreUnavailable
from decision_ledger.store.recorder import Recorder

_BACKSTOP_SECONDS = 1
_RECONNECT_SECONDS = 1


class Announcements:
    """It takes a connection only once somebody has waited. If the database cannot announce, a wait is a tick."""

    def __init__(self, database: Database, recorder: Recorder, tick_seconds: float) -> None:
        self._database, self._tick = database, tick_seconds
        self._followers: list[asyncio.Event] = []
        self._listening: asyncio.Task[None] | None = None
        self.is_listening = False
        recorder.on_commit.append(lambda _: self._announce())

    def follow(self) -> Callable[[], Awaitable[None]]:
        """Gives a function that waits until there may have been a commit since it last returned."""
        self._followers.append(announced := asyncio.Event())

        async def wait() -> None:
            self._listening = self._listening or asyncio.create_task(self._listen(), context=contextvars.Context())
            with suppress(TimeoutError):
                async with asyncio.timeout(_BACKSTOP_SECONDS if self.is_listening else self._tick):
                    await announced.wait()
            announced.clear()

        return wait

    async def close(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    def _announce(self) -> None:
        for follower in self._followers:
            follower.set()

    async def _listen(self) -> None:
        def heard() -> None:
            self.is_listening = True
            self._announce()

        while True:
            with suppress(StoreUnavailable):
                await self._database.listen(heard)
            self.is_listening = False
            self._announce()
            await asyncio.sleep(_RECONNECT_SECONDS)
