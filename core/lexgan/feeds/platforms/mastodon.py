"""Mastodon and compatible servers: statuses, pages of statuses, and streaming and webhook events."""

import re
from typing import Any

from lexgan.feeds.json_parsing import (
    JsonObject,
    RejectedError,
    check_message_limits,
    get_list,
    get_nested_value,
    get_nested_values,
    get_object,
    normalize_id,
    parse_json,
    validate_text,
)
from lexgan.feeds.metadata import Metadata, create_metadata
from lexgan.feeds.platforms.extracted_post import ExtractedPost, Extraction, get_post_id
from lexgan.feeds.platforms.post_text import (
    append_parts,
    decode_html_entities,
    is_shortened_url,
    join_poll_options,
)
from lexgan.feeds.post import Deletion

PLATFORM = "mastodon"
# A status has a non-null value under one of these keys, even if it also has its source under `text`.
STATUS_KEYS = ("content", "spoiler_text")

# Any other visibility restricts the audience. `local` is Pleroma's and Akkoma's.
_PUBLIC_VISIBILITIES = (None, "public", "unlisted", "local")
_STATUS_EVENTS = ("update", "status.update")
_WEBHOOK_EVENTS = ("status.created", "status.updated")
_HTML_TAG_PATTERN = re.compile(r'<(/?\w++)(?:[^<>"]++|"[^"]*+")*+>')
# Mastodon's own links hide parts of the whole URL in spans, so only other servers' links match.
_PLAIN_LINK_PATTERN = re.compile(r'<a (?>[^<>]*?href=")([^"<>]*+)"[^<>]*+>([^<]++)</a>')
# Starts a link to the quoted post, which only clients that cannot show quotes display.
_QUOTE_FALLBACK_PREFIX = '<p class="quote-inline">RE: '
_BLOCK_END_TAGS = ("/p", "/pre", "/blockquote", "/h1", "/h2", "/h3", "/h4", "/h5", "/h6")
_LINE_BREAK_BY_TAG = {"br": "\n", "/li": "\n"} | dict.fromkeys(_BLOCK_END_TAGS, "\n\n")


def extract_mastodon_message(message: JsonObject) -> Extraction | None:
    """Return the posts or the deletion in `message`, or None if it is not Mastodon's."""
    if is_status(message):
        return [extract_status(message)]
    event_type = message.get("event")
    if event_type in _WEBHOOK_EVENTS and is_status(message.get("object")):
        return [extract_status(message["object"])]
    if event_type:
        return _extract_streaming_event(message)
    if message.keys() == {"ancestors", "descendants"}:
        return map(extract_status, get_list(message, "ancestors") + get_list(message, "descendants"))
    return None


def is_status(value: Any) -> bool:
    if not isinstance(get_nested_value(value, "account"), dict):
        return False
    if value.get("spoiler_text") is not None:
        return True
    has_status_keys = value.get("text") is None or value.get("visibility") is not None
    return has_status_keys and value.get("content") is not None


def is_non_public(status: Any) -> bool:
    return get_nested_value(status, "visibility") not in _PUBLIC_VISIBILITIES


def extract_status(status: Any) -> ExtractedPost:
    """Extract `status`. A boost gets the original's text, and a non-public status gets none."""
    original = get_nested_value(status, "reblog") or status
    if is_non_public(status) or is_non_public(original):
        return ExtractedPost(get_post_id(status), "", status, Metadata())
    text = _get_status_text(original)
    account = get_object(status, "account")
    metadata = create_metadata(
        PLATFORM,
        account.get("acct"),
        account.get("id"),
        status.get("created_at"),
        original.get("url") or original.get("uri"),
    )
    return ExtractedPost(get_post_id(status), text, status, metadata)


def _get_status_text(status: Any) -> str:
    markup = get_nested_value(status, "content")
    if markup is None:  # The response to a deletion has the source instead.
        own_text = validate_text(get_nested_value(status, "text"))
    else:
        own_text = _convert_html_to_text(validate_text(markup))
    parts = [status.get("spoiler_text"), get_object(status, "card").get("title")]
    if attachments := get_list(status, "media_attachments"):
        parts += get_nested_values(attachments, "description")
    if poll := status.get("poll"):
        parts.append(join_poll_options(get_nested_values(get_list(poll, "options"), "title")))
    return append_parts(own_text.strip(), parts)


def _convert_html_to_text(markup: str) -> str:
    """Expand shortened links, replace `br` and block end tags with line breaks, and remove all other tags."""
    markup = _PLAIN_LINK_PATTERN.sub(_expand_link, markup.replace(_QUOTE_FALLBACK_PREFIX, ""))
    text = _HTML_TAG_PATTERN.sub(lambda tag: _LINE_BREAK_BY_TAG.get(tag[1].lower(), ""), markup)
    return decode_html_entities(text)


def _expand_link(link: re.Match[str]) -> str:
    url, label = link.groups()
    return url if is_shortened_url(label, url) else label


def _extract_streaming_event(event: JsonObject) -> Extraction | None:
    """Extract an event whose `payload` is a post id, or an object serialised as a JSON string."""
    payload = event.get("payload")
    has_stream = isinstance(event.get("stream"), list)
    has_event_schema = event.keys() <= {"stream", "event", "payload"} and isinstance(payload, str | None)
    if not has_stream and not has_event_schema:
        return None
    if event["event"] == "delete":
        return Deletion(normalize_id(payload), PLATFORM)
    if event["event"] not in _STATUS_EVENTS:
        return () if has_stream and has_event_schema else None
    if isinstance(payload, str):
        raw_status = payload.encode()
        check_message_limits(raw_status)
        payload = parse_json(raw_status)
    if not isinstance(payload, dict):
        raise RejectedError("the Mastodon event has no status in its payload")
    return [extract_status(payload)]
