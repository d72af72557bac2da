"""Signing in and out."""

import re

from starlette.responses import Response

from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import COOKIE, Visit
from decision_ledger.domain.errors import Refused

pages = Pages()

# Browsers read `//host` and `/\host` as another site, and skip tabs and newlines before they do.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@pages.get("/sign-in", needs=None)
async def ask_for_key(visit: Visit, refusal: Refused | None = None) -> Response:
    await visit.identify()
    return _with_cookie(visit, await visit.page("sign_in", refusal=refusal), visit.cookie)


@pages.post("/sign-in", needs=None)
async def sign_in(visit: Visit) -> Response:
    try:
        token = await visit.sign_ins.with_key(visit.typed.get("key", "").strip())
    except Refused as refusal:
        return await ask_for_key(visit, refusal)
    return await _enter(visit, token)


@pages.get("/sign-in/{link}", needs=None)
async def follow_link(visit: Visit, link: str) -> Response:
    try:
        token = await visit.sign_ins.with_link(link)
    except Refused as refusal:
        return visit.go("/") if await visit.identify() else await ask_for_key(visit, refusal)
    return await _enter(visit, token)


@pages.post("/sign-out", needs=None)
async def sign_out(visit: Visit) -> Response:
    await visit.sign_ins.end(visit.token)
    return _with_cookie(visit, visit.go("/sign-in"), visit.browser)


async def _enter(visit: Visit, token: str) -> Response:
    await visit.sign_ins.end(visit.token)  # whoever used this browser before
    wanted = visit.given.get("next", "/")
    return _with_cookie(visit, visit.go(wanted if _OWN_PATH.fullmatch(wanted) else "/"), f"{visit.browser}.{token}")


def _with_cookie(visit: Visit, response: Response, cookie: str) -> Response:
    if cookie != visit.cookies.get(COOKIE):
        visit.set_cookie(response, COOKIE, cookie)
    return response
