"""Reads server-sent events, with the HTTP library's own parser."""

from contextlib import contextmanager

import httpx2


@contextmanager
def stream(api, last_event_id=None, **query):
    headers = {"Authorization": f"Bearer {api.key}"}
    if last_event_id is not None:
        headers["Last-Event-ID"] = str(last_event_id)
    with api.http.stream("GET", "/v1/events/stream", headers=headers, params=query) as reply:
        reply.raise_for_status()
        yield reply


def events_in(reply):
    return (event for event in httpx2.EventSource(reply) if event.data)
