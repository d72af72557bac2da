"""Turns pages of decisions into the chunks of a file."""

import asyncio
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

import orjson

from decision_ledger.domain.errors import invalid
from decision_ledger.evidence.sheets import COLUMNS, csv_header, csv_line
from decision_ledger.projections.paging import View

Pages = Iterable[list[View]]

_WITH_PRIVATE_TEXT = {**COLUMNS, **dict.fromkeys(("actor_name", "note", "review_note", "question_name"), str)}
_ROW_GROUP = 5000


def flat(decision: View, columns: Iterable[str]) -> list[Any]:
    actor, threshold = decision["actor"] or {}, decision["threshold"]
    row = decision | {"actor": actor.get("id"), "actor_name": actor.get("name")}
    row["threshold"] = threshold and threshold["value"]
    return [row[name] for name in columns]


class Drain(io.RawIOBase):
    """A file that cannot seek, for a library to write to while its bytes are sent on."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._written = 0

    def writable(self) -> bool:
        return True

    def write(self, chunk: Any) -> int:
        self._chunks.append(bytes(chunk))
        self._written += len(self._chunks[-1])
        return len(self._chunks[-1])

    def tell(self) -> int:
        return self._written

    def taken(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def as_csv(pages: Pages, columns: Iterable[str] = _WITH_PRIVATE_TEXT) -> Iterator[bytes]:
    yield csv_header(columns)
    for page in pages:
        yield b"".join(csv_line(flat(decision, columns)) for decision in page)


def as_json_lines(pages: Pages) -> Iterator[bytes]:
    for page in pages:
        yield b"".join(orjson.dumps(decision, option=orjson.OPT_APPEND_NEWLINE) for decision in page)


async def require_parquet() -> None:
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own allocator holds on to what it frees
    try:
        await asyncio.to_thread(import_module, "pyarrow.parquet")
    except ImportError:
        raise invalid("/format", "parquet needs the server to be installed with its `parquet` extra") from None


def as_parquet(pages: Pages) -> Iterator[bytes]:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[kind] for name, kind in _WITH_PRIVATE_TEXT.items()})
    drain, batches = Drain(), []
    with ParquetWriter(drain, schema, compression="zstd") as writer:
        for page in filter(None, pages):
            columns = zip(*(flat(decision, _WITH_PRIVATE_TEXT) for decision in page), strict=True)
            batches.append(pyarrow.record_batch(list(columns), schema=schema))
            if sum(map(len, batches)) >= _ROW_GROUP:
                writer.write_table(pyarrow.Table.from_batches(batches))
                batches.clear()
            yield drain.taken()
        writer.write_table(pyarrow.Table.from_batches(batches, schema))
    yield drain.taken()


WRITERS: Mapping[str, Callable[[Pages], Iterator[bytes]]] = {
    "csv": as_csv,
    "jsonl": as_json_lines,
    "parquet": as_parquet,
}
