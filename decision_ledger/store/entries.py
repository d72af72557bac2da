"""Entries: events as CloudEvent bytes, fixed at commit and never serialised again."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import orjson
from eventsourcing.persistence import Mapper, StoredEvent, Transcoder
from pydantic import BaseModel

from decision_ledger.domain.events import EVENT_TYPES, Event
from decision_ledger.domain.times import rfc3339

IN_ENVELOPE = ("originator_id", "originator_version", "timestamp", "tenant")


@dataclass(frozen=True, slots=True)
class Entry:
    sequence: int
    time: int
    """Microseconds since 1970."""
    event: Event
    line: bytes


@cache
def _fields(model: type[BaseModel]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, field.default) for name, field in model.model_fields.items() if name not in IN_ENVELOPE)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return rfc3339(value)
    # Straight from the instance, because `model_dump` is slow.
    held, model = value.__dict__, value.__class__
    return {name: held[name] for name, default in _fields(model) if held[name] != default}


class OrjsonTranscoder(Transcoder):
    def encode(self, obj: Any) -> bytes:
        return orjson.dumps(obj, default=_plain, option=orjson.OPT_PASSTHROUGH_DATETIME)

    def decode(self, data: bytes) -> Any:
        return orjson.loads(data)


class EntryMapper(Mapper[str]):
    """Maps an event to its `data` alone: the envelope needs a sequence, which the recorder assigns under the lock."""

    def __init__(self) -> None:
        super().__init__(OrjsonTranscoder())

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        event: Event = domain_event
        return StoredEvent(event.originator_id, event.originator_version, event.TOPIC, self.transcoder.encode(event))

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        return event_in(stored_event.state)


def sealed(stored: StoredEvent, id: str, source: str, sequence: int, time: str) -> bytes:
    envelope = {
        "specversion": "1.0",
        "id": id,
        "source": source,
        "type": stored.topic,
        "subject": stored.originator_id,
        "streamversion": stored.originator_version,
        "sequence": f"{sequence:020}",
        "time": time,
        "data": orjson.Fragment(stored.state),
    }
    return orjson.dumps(envelope)


def source_of(ledger_id: str, tenant: str) -> str:
    return f"urn:ledger:{ledger_id}:{tenant}"


def event_in(line: bytes) -> Event:
    entry = orjson.loads(line)
    fields = entry["data"] | {
        "originator_id": entry["subject"],
        "originator_version": entry["streamversion"],
        "timestamp": entry["time"],
        "tenant": entry["source"].rpartition(":")[2],
    }
    return EVENT_TYPES[entry["type"]].stored(fields)


def entry_of(row: Mapping[str, Any]) -> Entry:
    return Entry(row["sequence"], row["time"], event_in(row["state"]), row["state"])


def data_in(line: bytes) -> dict[str, Any]:
    data: dict[str, Any] = orjson.loads(line)["data"]
    return data
