"""A webhook's receiver."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tests.support.loopback import Loopback

HANG = "hang"


@dataclass
class Delivery:
    headers: dict
    body: bytes
    target: str


class Receiver(Loopback):
    """Each path answers 204 unless `answers` has a status for it, a status and headers, or `HANG`."""

    def __init__(self):
        self.answers, self.got = {}, defaultdict(list)
        super().__init__(web.post("/{path}", self._receive))

    def bodies(self, path="hook"):
        return [delivery.body for delivery in self.got[path]]

    async def _receive(self, request):
        path, body = request.match_info["path"], await request.read()
        answer = self.answers.get(path, 204)
        self.got[path].append(Delivery(dict(request.headers), body, request.raw_path))
        while answer == HANG:
            await asyncio.sleep(0.01)
            answer = self.answers.get(path, 204)
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        return web.Response(status=status, headers=headers, text=None if status == 204 else "what the receiver said")
