"""A real NATS server of the test's own."""

import asyncio
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import nats
import pytest
from nats.js.errors import NotFoundError

from tests.support.api import eventually
from tests.support.loopback import free_port


class Broker:
    def __init__(self, folder, settings=""):
        self._program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            (pytest.fail if os.environ.get("LEDGER_TEST_REQUIRE_NATS") else pytest.skip)("nats-server is not installed")
        self._folder, self._port = folder, free_port()
        self.url = f"nats://127.0.0.1:{self._port}"
        folder.mkdir()
        self.configure(settings)

    def configure(self, settings):
        (self._folder / "conf").write_text(f"listen: 127.0.0.1:{self._port}\n{settings}\n")

    def start(self):
        command = [self._program, "-c", "conf", "-js", "-sd", ".", "-l", "log"]
        self._process = subprocess.Popen(command, cwd=self._folder)
        eventually(self._accepts)

    def _accepts(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as connection:
            return connection.recv(4) == b"INFO"
        return False

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def do(self, work):
        async def connected():
            connection = await nats.connect(self.url)
            try:
                return await work(connection.jetstream())
            finally:
                await connection.close()

        return asyncio.run(connected())

    def count(self, stream="LEDGER"):
        with suppress(NotFoundError):
            return self.do(lambda js: js.stream_info(stream)).state.messages
        return 0

    def messages(self, subject="ledger.>"):
        async def read(js):
            consumer = await js.subscribe(subject, ordered_consumer=True)
            found = [await consumer.next_msg(30)]
            while found[-1].metadata.num_pending:
                found.append(await consumer.next_msg(30))
            return found

        return self.do(read)
