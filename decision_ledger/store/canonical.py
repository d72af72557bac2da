"""RFC 8785 canonical JSON, with one extension: integers up to 64 bits keep every digit."""

from typing import Any

import rfc8785

_SAFE = 2**53


def canonical(value: Any) -> bytes:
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
