"""A real witness. It needs Python 3.12 or later, so it is installed in an environment of its own."""

import os
import re
import socket
import subprocess
import sys

from tests.support.api import eventually
from tests.support.loopback import free_port


class Witness:
    """It follows the one log whose key it is given."""

    def __init__(self, folder, log_key):
        uv, environment, port = [sys.executable, "-m", "uv", "--quiet"], folder / "venv", free_port()
        subprocess.run([*uv, "venv", "--no-project", "--python", ">=3.12", environment], check=True)
        subprocess.run([*uv, "pip", "install", "--python", environment, "aics-witness==0.1.0"], check=True)
        program, env = (
            environment / "bin/aics-witness",
            os.environ | {"AICS_WITNESS_CONFIG": str(folder / "witness.json")},
        )
        said = subprocess.check_output([program, "init", "--name", "witness.test"], env=env, text=True)
        self.url, self.vkey = f"http://127.0.0.1:{port}", re.search(r"witness\.test\+\S+", said)[0]
        subprocess.run(
            [program, "add-log", "--origin", log_key.partition("+")[0], "--vkey", log_key], env=env, check=True
        )
        self._process = subprocess.Popen([program, "serve", "--listen", f"127.0.0.1:{port}"], env=env)
        self._address = "127.0.0.1", port

    def __enter__(self):
        eventually(self._listens)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(self._address) == 0
