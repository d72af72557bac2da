"""Serving under a path, such as `/ledger`, behind a proxy that may or may not take that path off."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from decision_ledger.config import BadConfig

LEADS_ELSEWHERE = "leads_elsewhere"
"""A route sets this in the scope if its `Location` is on another site, and so must stay as it is."""

_ROOT = re.compile(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*")


def check_root_path(root: str, routes: Iterable[str]) -> None:
    if not _ROOT.fullmatch(root):
        raise BadConfig("The root path must look like /ledger, in letters, digits and '-', '_', '.' or '~'.")
    if root and (first := root.split("/")[1]) in {route.split("/")[1] for route in routes}:
        raise BadConfig(f"The root path cannot begin with /{first}, as the ledger's own routes do. Try /ledger.")


class RootPath:
    """Inside it, a request's path and a reply's `Location` are written as if there were no root."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (root := scope["state"]["ledger"].config.root_path):
            return await self._app(scope, receive, send)
        # Every repeat goes too. The router would take off one more, and then see another path than the limits did.
        scope["path"] = re.sub(f"^({re.escape(root)})+(?![^/])", "", scope["path"]) or "/"
        scope["root_path"] = root

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start" and not scope.get(LEADS_ELSEWHERE):
                headers = MutableHeaders(scope=message)
                if location := headers.get("location"):  # the router's own name a host, which may be an inner one
                    headers["location"] = root + urlsplit(location)._replace(scheme="", netloc="").geturl()
            await send(message)

        return await self._app(scope, receive, sending)
