"""Where blocking calls to the database run, one at a time, while the event loop goes on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

T = TypeVar("T")


class Lane(Protocol):
    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        """The last call must have ended. Cancelling the future does not stop this one."""

    def close(self) -> None: ...


class ThreadLane:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, call)

    def close(self) -> None:
        self._thread.shutdown()
