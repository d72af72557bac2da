"""One form for a time in an entry, and one for a time in a column. Neither depends on a time zone."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def rfc3339(time: datetime) -> str:
    """Always UTC with six decimals, so that times sort as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return EPOCH + micros * _MICROSECOND
