"""Follows the feed in a terminal."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from decision_ledger.cli.output import AsJson, complain, connect, emit, facts, printable, say
from decision_ledger.client import Client, Event

_RECENT = 20


def tail(
    after: Annotated[
        int | None, typer.Option(min=0, help=f"A sequence; 0 is the start. By default, {_RECENT} before the end.")
    ] = None,
    types: Annotated[str | None, typer.Option(help="Such as decision.finalized,override.*")] = None,
    workflow: str | None = None,
    follow: Annotated[bool, typer.Option(help="Wait for more, until Ctrl-C.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print entries as they are committed."""
    with connect() as client, suppress(KeyboardInterrupt):
        # This call fails at once if the server is not there, where following would wait for it.
        head = client.events(limit=1).sequence
        start = max(0, head - _RECENT) if after is None else after
        if after is None and start:
            complain(f"From entry {start + 1}. For earlier ones, use --after 0.")
        if follow:
            events = client.subscribe(start, types=types, workflow=workflow)
        else:
            events = _up_to(head, client, start, types, workflow)
        for event in events:
            emit(event) if as_json else say(_line(event))


def _up_to(head: int, client: Client, after: int, types: str | None, workflow: str | None) -> Iterator[Event]:
    while True:
        page = client.events(after, types=types, workflow=workflow, limit=1000)
        yield from page.items
        if (after := page.next) >= head:
            return


def _line(event: Event) -> str:
    what = event.type.removeprefix("ledger.")
    about = f"{event.data['adapter']} as {event.data['model']}" if what == "model.changed" else event.subject
    return f"{event.sequence:>8}  {printable(event.time)}  {what:<22}{about}  {facts(event.data)}".rstrip()
