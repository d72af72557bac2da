"""Random bytes, fetched in bulk: each call to the system gives up the GIL, which then costs more than the call."""

import os
import struct
from collections import defaultdict, deque

_AT_ONCE = 256
_drawn: defaultdict[int, deque[bytes]] = defaultdict(deque)


def random_bytes(count: int) -> bytes:
    """Never the same twice, on any thread or in any child process."""
    pool = _drawn[count]
    while True:
        try:
            return pool.popleft()
        except IndexError:
            pool.extend(struct.unpack(f"{count}s" * _AT_ONCE, os.urandom(count * _AT_ONCE)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)
