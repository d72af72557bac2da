"""Finds a file's encoding from all of its bytes, since the first one that tells may be the last."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from decision_ledger.rows.results import UnreadableFile

_CHUNK = 256 * 1024
_RESAVE = "save it as UTF-8, or name its encoding with --encoding"

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "it is a workbook (.xlsx, .ods) or a zip archive; save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "it is an Excel workbook (.xls) or another Office file; save the sheet as CSV",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"%PDF-": "it is a PDF; export the data as CSV or JSON",
    b"PAR1\x15": "it is a Parquet file; export the data as CSV or JSON",
    b"SQLite format 3\0": "it is a SQLite database; export the table as CSV or JSON",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")
_INVALID = re.compile(r"[\udc80-\udcff]")
# Windows-1252 can be valid UTF-8 by chance (the end of a quoted "Gruß"), so only likely characters count.
_LIKELY_UTF8 = re.compile(r"[\x80-\u017f\u2000-\u27ff\ufeff\U0001f000-\U0001ffff]|[^\x00-\x7f\udc80-\udcff]{2}")
# Nearly any bytes decode as Windows-1252. These show that they were written in something else.
_UNLIKELY_1252 = re.compile(
    r"[\udc80-\udcff]"  # a byte that it leaves undefined
    r"|[À-ÖØ-öø-ÿ]{4}|[^\x00-\x7f\xa0\u2013-\u2026€£·]{5}"  # a word in another script
    r"|[\u201aƒ][^\x00-\x7f]"  # kana in Shift JIS
    r"|[a-z][À-ÖØ-ÞŠŒŽŸ]"  # a capital inside a word: Mac Roman
    r"|[a-z][\u201aƒ„†‡\u02c6‰³¹¿][a-z]"  # a sign inside a word: DOS and Central European code pages
)


def find_encoding(path: Path, named: str | None, notes: list[str]) -> str:
    """A codec that decodes the whole file. It leaves any byte-order mark in the text."""
    with path.open("rb") as file:
        head = file.read(4096)
    for signature, problem in _NOT_TEXT.items():
        if head.startswith(signature):
            raise UnreadableFile(problem)

    marked = next((codec for mark, codec in _MARKS.items() if head.startswith(mark)), None)
    codec = marked or _unmarked_utf16(head)
    if named is not None:
        codec = _named(named, marked, codec)
    if codec is None:
        return _utf8_or_1252(path, notes)
    _check(path, codec)
    return codec


def _named(name: str, marked: str | None, found: str | None) -> str:
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise UnreadableFile(f"--encoding {name!r} is not known; try utf-8, utf-16 or windows-1252") from None
    codec = codecs.lookup(name).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec = found if found and found.startswith(codec) else f"{codec}-le"
    if marked and marked != codec:
        raise UnreadableFile(f"its byte-order mark says {marked}, not {codec}; leave out --encoding")
    return codec


def _unmarked_utf16(head: bytes) -> str | None:
    """Delimiters, digits and Latin letters all have a zero byte on the same side."""
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(head) // 40):
        return None
    codec = "utf-16-be" if even > odd else "utf-16-le"
    return None if _CONTROLS.search(head.decode(codec, "replace")) else codec


def _check(path: Path, codec: str) -> None:
    try:
        for _ in _decoded(path, codec, "strict"):
            pass
    except UnicodeError:
        line = _first_line(path, codec, re.compile("\ufffd"), "replace")
        raise UnreadableFile(
            f"line {line} is not valid {codec}, so the file is damaged or has another encoding; {_RESAVE}"
        ) from None


def _utf8_or_1252(path: Path, notes: list[str]) -> str:
    if line := _first_line(path, "latin-1", re.compile("\0")):
        raise UnreadableFile(f"line {line} has a zero byte, so the file is binary or mixes encodings; {_RESAVE}")
    invalid = _first_line(path, "utf-8", _INVALID)
    if invalid is None:
        return "utf-8"
    if line := _first_line(path, "utf-8", _LIKELY_UTF8):
        raise UnreadableFile(
            f"it seems to mix encodings: line {line} has UTF-8, and line {invalid} has bytes that are not; {_RESAVE}"
        )
    if line := _first_line(path, "cp1252", _UNLIKELY_1252) or _first_line(path, "cp1252", _CONTROLS):
        raise UnreadableFile(f"it is not UTF-8, and line {line} does not look like Windows-1252 text; {_RESAVE}")
    notes.append("The file is not UTF-8, so it is read as Windows-1252; --encoding names another encoding.")
    return "cp1252"


def _first_line(path: Path, codec: str, pattern: re.Pattern[str], errors: str = "surrogateescape") -> int | None:
    line = 1
    for text in _decoded(path, codec, errors):
        if match := pattern.search(text):
            return line + text.count("\n", 0, match.start())
        line += text.count("\n")
    return None


def _decoded(path: Path, codec: str, errors: str) -> Iterator[str]:
    with path.open(encoding=codec, errors=errors) as file:
        while text := file.read(_CHUNK):
            yield text
