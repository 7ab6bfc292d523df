"""Bluesky: Jetstream's v1 events and v2 frames, and the API's post views and pages."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from lexgan.feeds.json_parsing import (
    JsonObject,
    RejectedError,
    get_list,
    get_nested_value,
    get_nested_values,
    get_object,
    normalize_id,
    validate_text,
)
from lexgan.feeds.metadata import create_metadata
from lexgan.feeds.platforms.extracted_post import ExtractedPost, Extraction
from lexgan.feeds.platforms.post_text import append_parts, is_shortened_url
from lexgan.feeds.post import Deletion

PLATFORM = "bluesky"
BLUESKY_POST_COLLECTION = "app.bsky.feed.post"

_V2_TYPE_PREFIX = "network.bsky.jetstream.subscribeEvents#"
_PAGE_KEYS = ("feed", "posts", "records")
_API_KEYS = frozenset(("post", "record", "value", "thread", *_PAGE_KEYS))
_POST_URI_PATTERN = re.compile(r"at://([^/]++)/app\.bsky\.feed\.post/([^/]++)")
# Matches unless whitespace or the end follows, after at most a few ASCII symbols.
_ADJACENT_WORD_PATTERN = re.compile(rb"[^\s\w\x80-\xff]{0,8}+\S")


def extract_bluesky_message(message: JsonObject) -> Extraction | None:
    """Return the posts or the deletion in `message`, or None if it is not Bluesky's."""
    if message.get("did") and _is_v1_event(message):
        return _extract_event(message, message["kind"], message.get("commit"))
    if message.get("$type") == "error" and message.keys() <= {"$type", "error", "message"}:
        return ()
    payload = message.get("payload") or message
    payload_type = get_nested_value(payload, "$type")
    if isinstance(payload_type, str) and payload_type.startswith(_V2_TYPE_PREFIX):
        return _extract_event(payload, payload_type.removeprefix(_V2_TYPE_PREFIX), payload)
    if _API_KEYS.isdisjoint(message):
        return None
    if _get_post_view(message):
        return _extract_page([message])
    if _get_post_view(message.get("thread")):
        return _extract_page(_walk_thread(message["thread"]))
    for key in _PAGE_KEYS:
        items = message.get(key)
        if items == [] and message.keys() <= {key, "cursor", "hitsTotal"}:
            return ()
        if any(map(_get_post_view, get_list(items))):
            return _extract_page(get_list(items))
    return None


def _is_v1_event(message: JsonObject) -> bool:
    kind = message.get("kind")
    if kind == "commit":
        return isinstance(get_object(message, "commit").get("collection"), str)
    return kind in ("identity", "account", "sync") and isinstance(message.get(kind), dict)


def _extract_event(event: JsonObject, kind: str, commit: Any) -> Extraction:
    """Extract a Jetstream event. `commit` is nested in a v1 event, and is the event itself in v2."""
    if kind == "account" and get_nested_value(event, "account", "status") == "deleted":
        return Deletion(normalize_id(event.get("did")), PLATFORM, "account")
    if kind != "commit" or get_nested_value(commit, "collection") != BLUESKY_POST_COLLECTION:
        return ()
    author_did = normalize_id(event.get("did"))
    record_key = normalize_id(commit.get("rkey"))
    if commit.get("operation") == "delete":
        return Deletion(_format_post_uri(author_did, record_key), PLATFORM)
    return [_extract_post(author_did, record_key, commit.get("record"), event)]


def _format_post_uri(author_did: str, record_key: str) -> str:
    return f"at://{author_did}/{BLUESKY_POST_COLLECTION}/{record_key}"


def _get_post_view(item: Any) -> tuple[JsonObject, re.Match[str]] | None:
    """Return the object with a post's URI and record, which is `item` or its `post`, and the parsed URI."""
    view = get_nested_value(item, "post") or item
    uri = get_nested_value(view, "uri")
    uri_match = _POST_URI_PATTERN.fullmatch(uri) if isinstance(uri, str) else None
    return (view, uri_match) if uri_match and (view.get("record") or view.get("value")) else None


def _walk_thread(node: Any) -> Iterator[Any]:
    """Yield the nodes around `node` that have a post, parents first. Blocked and deleted nodes have none."""
    if parent := get_nested_value(node, "parent"):
        yield from _walk_thread(parent)
    if get_nested_value(node, "post"):
        yield node
    for reply in get_list(node, "replies"):
        yield from _walk_thread(reply)


def _extract_page(items: Iterable[Any]) -> Iterator[ExtractedPost]:
    for item in items:
        if not (post_view := _get_post_view(item)):
            raise RejectedError("an item of the Bluesky page is not a post")
        view, uri_match = post_view
        yield _extract_post(uri_match[1], uri_match[2], view.get("record") or view["value"], view)


def _extract_post(author_did: str, record_key: str, record: Any, json_object: JsonObject) -> ExtractedPost:
    own_text = validate_text(get_nested_value(record, "text"))
    if "facets" in record:
        own_text = _expand_links(own_text, get_list(record, "facets"))
    embed = record.get("embed")
    handle = get_object(json_object, "author").get("handle")
    metadata = create_metadata(
        PLATFORM,
        None if handle == "handle.invalid" else handle,
        author_did,
        record.get("createdAt"),
        f"https://bsky.app/profile/{author_did}/post/{record_key}",
    )
    text = append_parts(own_text, _get_embed_parts(embed)) if embed else own_text
    return ExtractedPost(_format_post_uri(author_did, record_key), text, json_object, metadata)


def _get_embed_parts(embed: Any) -> list[Any]:
    """Return the texts of a link card, a video, images or a gallery. The post's author writes them all."""
    media = get_nested_value(embed, "media") or embed  # `recordWithMedia` nests one of the other embeds.
    return [
        get_nested_value(media, "external", "title"),
        get_nested_value(media, "external", "description"),
        get_nested_value(media, "alt"),
        *get_nested_values(get_list(media, "images") or get_list(media, "items"), "alt"),
    ]


def _expand_links(text: str, facets: list[Any]) -> str:
    """Replace each shortened link in `text` with its facet's URL. A facet's range is in UTF-8 bytes."""
    encoded_text = text.encode()
    fragments = []
    copied_end = 0
    checked_end = 0
    for start, end, url in sorted(_get_link_ranges(facets)):
        if not checked_end <= start < end <= len(encoded_text):
            continue
        checked_end = end
        try:
            label = encoded_text[start:end].decode()
        except UnicodeDecodeError:
            continue
        if label != url and is_shortened_url(label, url):
            preceding_text = encoded_text[copied_end:start].decode()
            # Without these spaces, a word would absorb the link, or the link a word.
            space_before = " " if preceding_text[-1:].isalnum() else ""
            space_after = " " if _ADJACENT_WORD_PATTERN.match(encoded_text, end) else ""
            fragments += [preceding_text, space_before, url, space_after]
            copied_end = end
    return "".join(fragments) + encoded_text[copied_end:].decode()


def _get_link_ranges(facets: list[Any]) -> Iterator[tuple[int, int, str]]:
    for facet in facets:
        start = get_nested_value(facet, "index", "byteStart")
        end = get_nested_value(facet, "index", "byteEnd")
        for url in get_nested_values(get_list(facet, "features"), "uri"):
            if isinstance(start, int) and isinstance(end, int) and isinstance(url, str):
                yield start, end, url
