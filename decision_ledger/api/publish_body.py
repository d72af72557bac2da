"""The body of a publish. Programs may send any, since it was once ignored, so what means nothing only warns."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any, NamedTuple

from fastapi import Request
from pydantic import ConfigDict, Field

from decision_ledger.api.bodies import Body
from decision_ledger.documents import from_json
from decision_ledger.domain.errors import Issue, Refused, invalid
from decision_ledger.domain.validation import MOST_ISSUES, Shape, pointer_to, shortened, unknown


class PublishRequest(Shape):
    model_config = ConfigDict(json_schema_extra={"additionalProperties": True})

    note: Annotated[str, Field(description="Why. It is private text.")] | None = None
    from_version: Annotated[int, Field(ge=1, description="Publish this version again, and leave the draft")] | None = (
        None
    )
    replaces: (
        Annotated[int, Field(ge=0, description="The version that must still be the latest; 0 for none")] | None
    ) = None


class Publishing(NamedTuple):
    request: PublishRequest = PublishRequest()
    warnings: Sequence[Issue] = ()


THE_DRAFT = Publishing()


class PublishBody(Body):
    def documented(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"anyOf": [schema, {"type": ["null", "array", "string", "number", "boolean"]}]}

    async def __call__(self, request: Request) -> Publishing:
        raw = await self.read(request, request.scope["state"]["ledger"].context.limits.request_bytes)
        try:
            given = from_json(raw.strip() or b"null")
        except Refused:
            if b"version" in raw:  # Whoever meant to roll back must not publish the draft.
                raise
            given = raw
        if not isinstance(given, dict):
            return Publishing(
                warnings=[] if given is None else [Issue("ignored", "", "The body is not a JSON object.")]
            )
        if "version" in given:
            raise invalid("/version", "would be ignored; to publish an earlier version again, give from_version")
        known = PublishRequest.model_fields
        others = islice((key for key in given if key not in known), MOST_ISSUES)
        warnings = [Issue("unknown_key", pointer_to(shortened(key)), unknown("key", key, known)) for key in others]
        return Publishing(PublishRequest.read({key: given[key] for key in known if key in given}), warnings)
