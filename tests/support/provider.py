"""A hosted model, faked as a loopback server that speaks TypeSafe's format.

A run's input scripts it: `{"main": says("refund", 0.9)}` is what the adapter `main` answers. A list gives one answer
for each ask in turn. With no script, it is sure of the first option.
"""

import asyncio
import json
import socket
import threading
from collections import Counter

from aiohttp import web

ADAPTERS = ("main", "second", "unsure", "pix-fast")


def says(pick, confidence, **more):
    return {"answer": {"type": "choice", "choice": pick, "confidence": confidence}, **more}


def refuses():
    return {"answer": {"type": "refusal"}}


def fails(status=500, body="{}"):
    return {"status": status, "body": body}


class Provider:
    def __init__(self):
        self.requests = []
        self.flowing = threading.Event()
        self.flowing.set()
        self._asked = Counter()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())

    @property
    def adapters(self):
        """The `[adapters.*]` tables that reach this server. `unsure` and `pix-fast` are uncalibrated."""
        table = {"kind": "systemone", "base_url": self.url, "retries": 0, "timeout_seconds": 60}
        return {name: table | {"model": name, "calibrated": name in ("main", "second")} for name in ADAPTERS}

    def close(self):
        self.flowing.set()
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/systemone", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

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
