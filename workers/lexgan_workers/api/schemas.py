"""Request and response bodies: their types, JSON encoding and OpenAPI schemas.

The docstring of a body type is its description in the OpenAPI document, so it uses the JSON keys.
"""

import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from fastapi import HTTPException, Request, Response
from msgspec import Meta, Raw, Struct, field

from lexgan.feeds.metadata import create_metadata
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan_workers.api.review_schemas import PostId
from lexgan_workers.messages import DECODE_ERRORS

SCHEMA_REFERENCE_TEMPLATE = "#/components/schemas/{name}"

# The escape of a high surrogate that no low surrogate follows, or of a low one that follows no high one.
_LONE_SURROGATE_PATTERN = re.compile(
    rb"\\u[dD](?:[89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])"
    rb"|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F][0-9a-fA-F]{2})"
)
_scalar_decoder: msgspec.json.Decoder[str | int] = msgspec.json.Decoder(str | int)
_referenced_types: dict[type, None] = {}  # An ordered set.

# A value of another type is neither an error nor worth building: it could be a list of a million objects.
RawMetadata = Annotated[Raw, Meta(extra_json_schema={"type": "string"})]
ABSENT = field(default_factory=Raw)


class SubmittedPost(Struct, gc=False):
    """The optional fields are copied to the verdict. As in a file, an invalid value is omitted."""

    id: PostId
    text: str
    platform: RawMetadata = ABSENT
    author: RawMetadata = ABSENT
    author_id: RawMetadata = ABSENT
    created_at: RawMetadata = ABSENT
    url: RawMetadata = ABSENT

    def to_post(self) -> Post:
        raw_values = (self.platform, self.author, self.author_id, self.created_at, self.url)
        if not any(raw_values):
            return Post(str(self.id), self.text)
        return Post(str(self.id), self.text, None, None, *create_metadata(*map(_decode_scalar, raw_values)))


class ModerateRequest(Struct):
    posts: list[SubmittedPost]


class ModerateResponse(Struct):
    verdicts: list[Verdict]


async def read_json_body[T](request: Request, body_type: type[T]) -> T:
    """Decode the request body as `body_type`, or raise HTTP 422. A lone surrogate is read as U+FFFD."""
    # Unlike `request.body`, this keeps no copy of the body for the rest of the request.
    body = b"".join([chunk async for chunk in request.stream()])
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(body, type=body_type)
        return msgspec.json.decode(_replace_lone_surrogates(body), type=body_type)
    except DECODE_ERRORS as error:
        raise HTTPException(422, f"the request body can't be decoded: {error}") from None


def read_query[T](request: Request, query_type: type[T]) -> T:
    """Convert the query parameters to `query_type`, or raise HTTP 422. An empty value is omitted."""
    parameters = {name: value for name, value in request.query_params.items() if value}
    try:
        return msgspec.convert(parameters, query_type, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(422, f"the query is invalid: {error}") from None


def _decode_scalar(raw_value: Raw) -> Any:
    """Return the string or integer in `raw_value`, or None."""
    try:
        return _scalar_decoder.decode(raw_value) if raw_value else None
    except DECODE_ERRORS:
        return None


def _replace_lone_surrogates(body: bytes) -> bytes:
    """Edit the escapes in `body`. `parse_json` would build an object for every value, even an unused one."""
    # Once escaped backslashes are replaced by a byte that UTF-8 lacks, each backslash starts an escape.
    if b"\xff" in body:
        return body
    masked_body = body.replace(rb"\\", b"\xff")
    return _LONE_SURROGATE_PATTERN.sub("\ufffd".encode(), masked_body).replace(b"\xff", rb"\\")


def create_json_response(body: Struct | bytes) -> Response:
    """Return a response with `body`, which is either a struct or already encoded JSON."""
    content = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return Response(content, media_type="application/json")


def build_openapi_spec(
    response_type: type, request_type: type | None = None, query_type: type[Struct] | None = None
) -> dict[str, Any]:
    """Return a route's `openapi_extra`, which FastAPI cannot derive from msgspec types."""
    spec: dict[str, Any] = {}
    if query_type:
        spec["parameters"] = [
            {"name": parameter.encode_name, "in": "query", "schema": msgspec.json.schema(parameter.type)}
            for parameter in msgspec.structs.fields(query_type)
        ]
    if request_type:
        spec["requestBody"] = {"required": True, "content": _build_content_spec(request_type)}
    spec["responses"] = {"200": {"content": _build_content_spec(response_type)}}
    return spec


def build_component_schemas() -> dict[str, Any]:
    """Return the JSON schemas of the types that `build_openapi_spec` has referenced, by name."""
    _, schemas = msgspec.json.schema_components(_referenced_types, ref_template=SCHEMA_REFERENCE_TEMPLATE)
    return schemas


def _build_content_spec(body_type: type) -> dict[str, Any]:
    _referenced_types[body_type] = None
    reference = SCHEMA_REFERENCE_TEMPLATE.format(name=body_type.__name__)
    return {"application/json": {"schema": {"$ref": reference}}}
