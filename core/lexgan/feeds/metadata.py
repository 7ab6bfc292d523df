"""Validation of a post's platform, author, time and link. An invalid value is dropped, never rejected."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from lexgan.feeds.json_parsing import JsonObject

MAX_NAME_LENGTH = 256
MAX_URL_LENGTH = 2048
PLATFORM_ALIASES = {"twitter": "x"}

_WEB_URL_PATTERN = re.compile(r"(?ai:https?)://[^\s\0-\x1f\x7f/\\][^\s\0-\x1f\x7f]*+")
_MAX_TIME_LENGTH = 40
_RFC_3339_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)")
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH_NUMBERS = {name: f"{number:02}" for number, name in enumerate(_MONTH_NAMES, 1)}
# Matches, for example, "Tue Jan 05 10:00:00 +0000 2027".
_TWITTER_TIME_PATTERN = re.compile(rf"\w+ ({'|'.join(_MONTH_NAMES)}) (\d\d) (\S+) ([+-]\d+) (\d+)")


class Metadata(NamedTuple):
    """The attributes of `Post` that follow `source`, in the same order."""

    platform: str | None = None
    author: str | None = None
    author_id: str | None = None
    created_at: str | None = None
    url: str | None = None


METADATA_KEYS = Metadata._fields


def create_metadata(platform: Any, author: Any, author_id: Any, created_at: Any, url: Any) -> Metadata:
    """Return the valid ones of these JSON values. `author` defaults to `author_id`."""
    valid_author_id = _filter_name(str(author_id) if type(author_id) is int else author_id)
    return Metadata(
        _filter_name(platform),
        _filter_name(author) or valid_author_id,
        valid_author_id,
        _normalize_time(created_at),
        url if is_web_url(url) else None,
    )


def extract_plain_metadata(json_object: JsonObject) -> Metadata:
    """Return the valid values that `json_object` has under `METADATA_KEYS`."""
    return create_metadata(*map(json_object.get, METADATA_KEYS))


def normalize_platform(platform: str | None) -> str:
    """Return the name by which platforms are compared, which is empty if `platform` is None."""
    name = (platform or "").casefold()
    return PLATFORM_ALIASES.get(name, name)


def is_web_url(value: Any) -> bool:
    """Return whether `value` is an http or https URL within `MAX_URL_LENGTH`, without spaces or controls."""
    return isinstance(value, str) and len(value) <= MAX_URL_LENGTH and bool(_WEB_URL_PATTERN.fullmatch(value))


def _filter_name(value: Any) -> str | None:
    """Return `value` if it is a string of 1 to `MAX_NAME_LENGTH` characters. Truncation could merge names."""
    return value if isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH else None


def _normalize_time(value: Any) -> str | None:
    """Convert a string in ISO 8601 or Twitter's format to RFC 3339. A time without an offset is in UTC."""
    if type(value) is not str or len(value) > _MAX_TIME_LENGTH:
        return None
    iso_time = value
    if value[:1].isalpha() and (twitter_time := _TWITTER_TIME_PATTERN.fullmatch(value)):
        month_name, day, time_of_day, offset, year = twitter_time.groups()
        zone = "Z" if offset == "+0000" else offset
        iso_time = f"{year}-{_MONTH_NUMBERS[month_name]}-{day}T{time_of_day}{zone}"
    try:
        time = datetime.fromisoformat(iso_time)
        if _RFC_3339_PATTERN.fullmatch(iso_time):
            return iso_time
        utc_time = time.astimezone(UTC) if time.tzinfo else time
    except ValueError, OverflowError:
        return None
    return f"{utc_time.replace(tzinfo=None).isoformat()}Z"
