"""JSON parsing within size and nesting limits, and validation of the parsed values."""

import json
import re
from itertools import accumulate
from typing import Any

import msgspec

from lexgan.errors import LexganError

type JsonObject = dict[str, Any]

MAX_MESSAGE_BYTES = 4_000_000
MAX_NESTING_DEPTH = 200
TOO_LARGE_REASON = f"the record is larger than {MAX_MESSAGE_BYTES:,} bytes"
INVALID_UTF8_REASON = "the record is not valid UTF-8"

# From this magnitude on, several integers round to the same float64.
_FLOAT_PRECISION_LIMIT = 2**53
_STRING_PATTERN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NON_BRACKETS = bytes(range(256)).translate(None, b"[]{}")
_BRACKET_TO_DEPTH_CHANGE = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes.
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class RejectedError(LexganError):
    """A record cannot be decoded. The reason never contains post text, so it is safe to log."""

    @property
    def reason(self) -> str:
        return str(self)


def check_message_limits(raw: bytes) -> None:
    """Raise `RejectedError` if `raw` exceeds `MAX_MESSAGE_BYTES` or `MAX_NESTING_DEPTH`."""
    if len(raw) > MAX_MESSAGE_BYTES:
        raise RejectedError(TOO_LARGE_REASON)
    if raw.count(b"{") + raw.count(b"[") > MAX_NESTING_DEPTH:
        depth_changes = _STRING_PATTERN.sub(b"", raw).translate(_BRACKET_TO_DEPTH_CHANGE, _NON_BRACKETS)
        if max(accumulate(memoryview(depth_changes).cast("b")), default=0) > MAX_NESTING_DEPTH:
            raise RejectedError(f"the record is nested more than {MAX_NESTING_DEPTH} levels deep")


def parse_json(raw: bytes) -> Any:
    """Parse `raw`, or raise `RejectedError`. Every string in the result can be encoded as UTF-8."""
    try:
        return msgspec.json.decode(raw)
    except msgspec.DecodeError, ValueError:
        return _parse_lenient_json(raw)


def _parse_lenient_json(raw: bytes) -> Any:
    """Accept what real producers write and strict JSON forbids: lone surrogates, NaN, a byte-order mark."""
    try:
        value = json.loads(raw.decode("utf-8-sig"), parse_constant=lambda _: None)
        strict_json = _SURROGATE_PATTERN.sub("\ufffd", json.dumps(value, ensure_ascii=False))
        return msgspec.json.decode(strict_json)
    except UnicodeDecodeError:
        raise RejectedError(INVALID_UTF8_REASON) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise RejectedError(f"the record is not valid JSON: {cause} at character {error.pos + 1}") from None
    except msgspec.DecodeError, ValueError:
        raise RejectedError("the record contains a number too large to parse") from None


def get_nested_value(value: Any, *keys: str) -> Any:
    """Return the value at the path `keys`, or None if it is absent. A decimal key also indexes a list."""
    for key in keys:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def get_object(value: Any, key: str) -> JsonObject:
    """Return the object under `key`, or an empty one if it is absent or of another type."""
    nested_value = value.get(key) if type(value) is dict else None
    return nested_value if type(nested_value) is dict else {}


def get_list(value: Any, *keys: str) -> list[Any]:
    """Return the list at the path `keys`, or an empty list if it is absent or of another type."""
    if len(keys) == 1 and type(value) is dict:  # The usual case, without the cost of another call.
        nested_value = value.get(keys[0])
    else:
        nested_value = get_nested_value(value, *keys)
    return nested_value if type(nested_value) is list else []


def get_nested_values(values: list[Any], *keys: str) -> list[Any]:
    """Return the value at the path `keys` in each of `values`."""
    return [get_nested_value(value, *keys) for value in values]


def has_any_key(json_object: JsonObject, keys: tuple[str, ...]) -> bool:
    """Return whether any of `keys` has a non-null value."""
    for key in keys:  # noqa: SIM110  # A generator takes three times as long.
        if key in json_object and json_object[key] is not None:
            return True
    return False


def validate_text(value: Any) -> str:
    """Return `value` if it is a string, and otherwise raise `RejectedError`."""
    if not isinstance(value, str):
        raise RejectedError("the text is missing" if value is None else "the text is not a string")
    return value


def normalize_id(value: Any) -> str:
    """Convert a JSON id to a string.

    Raises:
        RejectedError: `value` is null, empty, of another type, or a float that may have lost digits.
    """
    if type(value) is str and value:
        return value
    if isinstance(value, float):
        if not value.is_integer() or abs(value) >= _FLOAT_PRECISION_LIMIT:
            raise RejectedError("the id is a floating-point number, which loses digits: write it as a string")
        value = int(value)
    if value is None or value == "":
        raise RejectedError("the id is missing")
    if type(value) is not int:
        raise RejectedError("the id is neither a string nor a number")
    return str(value)
