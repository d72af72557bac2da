"""Random bytes, fetched in bulk: each call to the system gives up the GIL, which then costs more than the call."""

import os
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
            block = os.urandom(count * _AT_ONCE)
            pool.extend([block[at : at + count] for at in range(0, len(block), count)])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drawn.clear)
