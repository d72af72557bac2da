"""A hosted model, faked as a loopback server that speaks TypeSafe's format.

A run's input scripts it: `{"main": says("refund", 0.9)}` is what the adapter `main` answers. A list gives one answer
for each ask in turn. With no script, it is sure of the first option.
"""

import asyncio
import json
import threading
from collections import Counter

from aiohttp import web

from tests.support.loopback import Loopback

ADAPTERS = ("main", "second", "unsure", "pix-fast")


def says(pick, confidence, **more):
    return {"answer": {"type": "choice", "choice": pick, "confidence": confidence}, **more}


def refuses():
    return {"answer": {"type": "refusal"}}


def fails(status=500, body="{}"):
    return {"status": status, "body": body}


class Provider(Loopback):
    def __init__(self):
        self.requests = []
        self.flowing = threading.Event()
        self.flowing.set()
        self._asked = Counter()
        super().__init__(web.post("/v1/systemone", self._answer))

    @property
    def adapters(self):
        """The `[adapters.*]` tables that reach this server. `unsure` and `pix-fast` are uncalibrated."""
        table = {"kind": "systemone", "base_url": self.url, "retries": 0, "timeout_seconds": 60}
        return {name: table | {"model": name, "calibrated": name in ("main", "second")} for name in ADAPTERS}

    def close(self):
        self.flowing.set()
        super().close()

    async def _answer(self, request):
        body = await request.json()
        self.requests.append(body)
        model, state = body["model"], body["state"]
        script = state.get(model, {}) if isinstance(state, dict) else {}
        if isinstance(script, list):
            key = json.dumps([model, state])
            script = script[self._asked[key] % len(script)]
            self._asked[key] += 1
        while not self.flowing.is_set():
            await asyncio.sleep(0.005)
        await asyncio.sleep(script.get("delay", 0))
        if "status" in script:
            return web.Response(status=script["status"], text=script["body"], content_type="application/json")
        answers = script.get("answers") or {
            name: script.get("answer") or says(next(iter(question["criteria"])), 1.0)["answer"]
            for name, question in body["questions"].items()
        }
        usage = {"input_tokens": 7, "output_tokens": 1}
        return web.json_response(
            {"model": f"{model}-1.0", "usage": usage, "answers": answers, **script.get("reply", {})}
        )
