"""The pause switch, the tenant's defaults, and its keys."""

from typing import Any

from starlette.responses import Response

from decision_ledger.api.console.formats import Json
from decision_ledger.api.console.routing import Pages
from decision_ledger.api.console.visit import Visit, parsed
from decision_ledger.api.keys import KeyRequest, create_key, list_keys, revoke_key
from decision_ledger.api.queries import PageQuery
from decision_ledger.api.settings import change_settings, get_settings
from decision_ledger.domain.access.settings import Settings
from decision_ledger.domain.errors import Refused

pages = Pages()


@pages.get("/settings", needs=get_settings)
async def show_settings(visit: Visit, refusal: Refused | None = None, new_key: Json | None = None) -> Response:
    keys = await visit.use(list_keys, parsed(PageQuery, visit.given)) if visit.may(list_keys) else None
    adapters = visit.ledger.registry.names()
    return await visit.page("settings", refusal=refusal, keys=keys, new_key=new_key, adapters=adapters)


@pages.post("/settings", needs=change_settings)
async def save_settings(visit: Visit) -> Response:
    """Each form sends its own settings, so that saving the defaults cannot undo somebody's pause."""
    typed = {key: visit.typed[key].strip() or None for key in visit.settings.flat() if key in visit.typed}
    try:
        wanted: Any = {key: value for key, value in parsed(Settings, typed).flat().items() if key in typed}
        changed = await visit.use(change_settings, wanted)
    except Refused as refusal:
        return await show_settings(visit, refusal)
    return visit.go("/settings", done="proposed" if "proposal_id" in changed else "settings")


@pages.post("/settings/keys", needs=create_key)
async def add_key(visit: Visit) -> Response:
    """No redirect, because the key exists only in this reply."""
    try:
        wanted = KeyRequest.read({name: visit.typed.get(name, "").strip() for name in ("name", "role")})
        created = await visit.use(create_key, wanted)
    except Refused as refusal:
        return await show_settings(visit, refusal)
    visit.mark_taken()
    return await show_settings(visit, new_key=created)


@pages.post("/settings/keys/{id}/revoke", needs=revoke_key)
async def remove_key(visit: Visit, id: str) -> Response:
    await visit.use(revoke_key, id)
    return visit.go("/settings", done="revoked")
