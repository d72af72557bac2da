"""Blocking twins, for scripts."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from .asking import decide
from .batch import decide_batch

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    name = function.__name__

    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        if _loop_is_running():
            raise RuntimeError(f"{name}_sync would block the running event loop: await {name} instead")
        # Unlike asyncio.run, this leaves the thread's own event loop as it was.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(function(*args, **kwargs))

    twin.__name__ = twin.__qualname__ = f"{name}_sync"
    twin.__doc__ = f"`{name}` on an event loop of its own, whose connections close before it returns."
    return twin


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


decide_sync = _blocking(decide)
decide_batch_sync = _blocking(decide_batch)
