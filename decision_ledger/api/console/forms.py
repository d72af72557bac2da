"""Reads what a browser sends, which is all text, and says what is wrong with it in a person's words."""

import re
from collections.abc import AsyncGenerator
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from decision_ledger.api.bodies import read_body
from decision_ledger.domain.errors import invalid
from decision_ledger.domain.validation import misshapen

Model = TypeVar("Model", bound=BaseModel)

_MOST_FIELDS = 1000
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([, \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}][0-9]{3})+(\.[0-9]+)?")
_DECIMAL = re.compile(r"[+-]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})")
_NOT_A_NUMBER = {"int_parsing": "must be a whole number", "float_parsing": "must be a number"}


class Upload(NamedTuple):
    name: str
    content: bytes


@dataclass(frozen=True, slots=True)
class Form:
    fields: list[tuple[str, str]] = field(default_factory=list)
    files: dict[str, Upload] = field(default_factory=dict)


async def read_form(request: Request, most_bytes: int) -> Form:
    body = await read_body(request, most_bytes)
    try:
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            form = await _with_files(request, body)
        else:
            form = Form(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS))
    except (ValueError, MultiPartException):
        raise invalid("", "This is not a form in UTF-8.") from None
    return Form([(name, value.replace("\r\n", "\n")) for name, value in form.fields], form.files)


async def _with_files(request: Request, body: bytes) -> Form:
    async def whole() -> AsyncGenerator[bytes]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_fields=_MOST_FIELDS, max_part_size=len(body))
    parser.spool_max_size = len(body)  # A file can hold private text, so it never reaches the disk.
    form, parts = Form(), await parser.parse()
    for name, part in parts.multi_items():
        if isinstance(part, str):
            form.fields.append((name, part))
        elif part.filename:
            form.files[name] = Upload(part.filename, await part.read())
    await parts.close()
    return form


def parsed(shape: type[Model], fields: dict[str, Any]) -> Model:
    """Reads numbers and switches from text. Where a number belongs, "1,000", "0,85" and "5%" are numbers too."""
    fields = deepcopy(fields)
    while True:
        try:
            return shape.model_validate(fields, strict=False)
        except ValidationError as error:
            errors = error.errors(include_url=False)
        mended = [each for each in errors if each["type"] in _NOT_A_NUMBER and _mend(fields, each["loc"], each["type"])]
        if not mended:
            raise misshapen({**each, "msg": _NOT_A_NUMBER.get(each["type"], each["msg"])} for each in errors)


def _mend(fields: Any, path: tuple[str | int, ...], kind: str) -> bool:
    """Rewrites the text at this path as a plain number, and says whether that changed it."""
    try:
        for step in path[:-1]:
            fields = fields[step]
        text = fields[path[-1]]
    except (LookupError, TypeError):
        return False
    if not isinstance(text, str):
        return False
    fields[path[-1]] = plain = _plain_number(text, may_be_percent=kind == "float_parsing")
    return plain != text


def _plain_number(text: str, *, may_be_percent: bool) -> str:
    """Gives a number as a program writes it. Any other text comes back as it is."""
    is_percent = may_be_percent and text.strip().endswith("%")
    digits = text.strip().removesuffix("%" if is_percent else "").strip()
    digits = re.sub(r"[,\s]", "", digits) if _GROUPED.fullmatch(digits) else digits.replace(",", ".")
    if not _DECIMAL.fullmatch(digits):
        return text
    return f"{Decimal(digits) / (100 if is_percent else 1):f}"


def as_field(value: object) -> str:
    """Writes a value as a form's field holds it."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def items_in(text: str, separator: str = ",") -> list[str]:
    """Reads a field that holds a list."""
    return [item for part in text.split(separator) if (item := part.strip())]
