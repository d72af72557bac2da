"""Entries: events as CloudEvent bytes, fixed at commit. The view `events` gives them whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson
from eventsourcing.persistence import Mapper, StoredEvent, Transcoder

from decision_ledger.domain.events import EVENT_TYPES, Event

IN_ENVELOPE = [name for name, field in Event.model_fields.items() if field.exclude]


@dataclass(slots=True)
class Entry:
    sequence: int
    time: int
    """Microseconds since 1970."""
    event: Event


class EventTranscoder(Transcoder):
    def encode(self, obj: Any) -> bytes:
        data: bytes = obj.__pydantic_serializer__.to_json(obj, exclude_defaults=True)
        return data

    def decode(self, data: bytes) -> Any:
        return orjson.loads(data)


class _Mapped(StoredEvent):
    def __init__(self, event: Event, data: bytes) -> None:
        """A frozen dataclass's own takes longer than encoding the event."""
        fields = vars(self)
        fields["originator_id"], fields["originator_version"] = event.originator_id, event.originator_version
        fields["topic"], fields["state"] = event.TOPIC, data


class EntryMapper(Mapper[str]):
    """Maps an event to its `data` alone: the envelope needs a sequence, which the recorder assigns under the lock."""

    def __init__(self) -> None:
        super().__init__(EventTranscoder())

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        return _Mapped(domain_event, self.transcoder.encode(domain_event))

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        return event_in(stored_event.state)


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
    return Entry(row["sequence"], row["time"], event_in(row["state"]))


def data_in(line: bytes) -> dict[str, Any]:
    data: dict[str, Any] = orjson.loads(line)["data"]
    return data
