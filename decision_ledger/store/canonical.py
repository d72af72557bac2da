"""RFC 8785 canonical JSON, with one extension: integers up to 64 bits keep every digit."""

from typing import Any

import orjson
import rfc8785

_SAFE = 2**53
_PLAIN = (str, int, bool, type(None))


def _is_plain(value: Any) -> bool:
    """orjson differs from the RFC only in how it writes floats, and in how it sorts keys beyond the basic plane."""
    kind = type(value)
    if kind is dict:
        return all(map(str.isascii, value)) and all(map(_is_plain, value.values()))
    return all(map(_is_plain, value)) if kind is list else kind in _PLAIN


def canonical(value: Any) -> bytes:
    if _is_plain(value):
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    try:
        return rfc8785.dumps(value)
    except rfc8785.IntegerDomainError:
        return _with_long_integers(value)


def _with_long_integers(value: Any) -> bytes:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16be"))
        return b"{" + b",".join(rfc8785.dumps(key) + b":" + _with_long_integers(value[key]) for key in keys) + b"}"
    if isinstance(value, list):
        return b"[" + b",".join(map(_with_long_integers, value)) + b"]"
    if isinstance(value, int) and abs(value) >= _SAFE:
        return str(value).encode()
    return rfc8785.dumps(value)
