"""Replies that are files."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse


def streamed(
    chunks: AsyncIterator[bytes], media_type: str, position: int, name: str | None = None, **headers: str
) -> Response:
    """A failure on the way breaks the connection, so that a short file is never taken for a whole one."""
    headers |= {"Ledger-Sequence": str(position), "Cache-Control": "no-store"}
    if name:
        headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return StreamingResponse((chunk async for chunk in chunks if chunk), headers=headers, media_type=media_type)


def file_of(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """Documents a route's reply."""
    return {200: {"content": {each.partition(";")[0]: {} for each in media_types}}}
