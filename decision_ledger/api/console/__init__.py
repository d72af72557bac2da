"""The web console: pages for people, rendered on the server.

A page calls the JSON routes' own handlers, through `Visit.use`. So the API alone says who may do what, what is
recorded, and what is refused.
"""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import FastAPI
from fastapi.routing import APIRoute

from decision_ledger.api.console import assets, pages
from decision_ledger.api.console.routing import Pages

_PARTS = [import_module(f"{pages.__name__}.{each.name}") for each in iter_modules(pages.__path__)]
"""Each module in `pages` has its own, under that name."""


def routes() -> list[APIRoute]:
    return [route for part in _PARTS for route in part.pages.router.routes if isinstance(route, APIRoute)]


def mount(app: FastAPI) -> None:
    for part in _PARTS:
        app.include_router(part.pages.router)
    app.state.pages = {path: needs for part in _PARTS for path, needs in part.pages.needs.items()}
    forms = Pages()
    for part in _PARTS:
        for path in part.pages.forms.keys() - app.state.pages.keys():
            forms.lead_back(path, part.pages.forms[path])
    app.include_router(forms.router)
    app.add_api_route("/static/{name}", assets.serve, methods=["GET", "HEAD"], include_in_schema=False)
