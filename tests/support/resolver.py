"""Names that resolve to what a test says, and to nothing else."""

import socket

from aiohttp.abc import AbstractResolver


class Names(AbstractResolver):
    def __init__(self, **addresses):
        self.addresses = addresses

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host not in self.addresses:
            raise OSError("no such name")
        found = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [found | {"host": address} for address in self.addresses[host]]

    async def close(self):
        pass
