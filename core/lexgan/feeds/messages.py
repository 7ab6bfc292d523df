"""The `Decoder`, which converts one JSON message of any supported feed into posts."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from lexgan.feeds import debezium
from lexgan.feeds.json_parsing import (
    MAX_NESTING_DEPTH,
    JsonObject,
    RejectedError,
    check_message_limits,
    normalize_id,
    parse_json,
    validate_text,
)
from lexgan.feeds.limits import MAX_UNCHECKED_TEXT_LENGTH, collect_posts_within_limits
from lexgan.feeds.metadata import METADATA_KEYS, create_metadata, extract_plain_metadata
from lexgan.feeds.paths import ID_KEYS, get_path_parent, get_path_value, get_raw_id, has_path
from lexgan.feeds.platforms import PLATFORM_KEYS, extract_platform_posts
from lexgan.feeds.platforms.extracted_post import ExtractedPost, Extraction
from lexgan.feeds.platforms.mastodon import is_non_public, is_status
from lexgan.feeds.post import Deletion, Post, Source
from lexgan.feeds.schema_registry import PREFIX_LENGTH_BY_VERSION, remove_schema_prefix

__all__ = ["ID_KEYS", "Decoder", "Deletion", "RejectedError"]

# A message's position in Kafka, or its record number in a file.
type _Position = Source | int | None

# Preserves the id generated for a file's record in Kafka, where the record has a different position.
GENERATED_ID_KEY = "lexgan_id"
TEXT_KEYS = ("text", "full_text", "sequence")

# The schema of the fast path. A message fails it, and takes the general path, unless the last keys are null.
_PlainMessage = msgspec.defstruct(
    "_PlainMessage",
    [
        ("id", str | int),
        ("text", str),
        *((key, Any, None) for key in METADATA_KEYS),
        *((key, None, None) for key in PLATFORM_KEYS),
        ("is_deleted", None, msgspec.field(default=None, name=debezium.DELETED_KEY)),
    ],
    gc=False,
)
_decode_plain_message: Any = msgspec.json.Decoder(_PlainMessage).decode


def generate_post_id(text: str, position: _Position) -> str:
    """Return a deterministic id for a post that has none.

    `position` distinguishes equal texts, and the digest of `text` distinguishes the records that two files
    have at the same position.
    """
    digest = blake2b(text.encode(), digest_size=8).hexdigest()
    if isinstance(position, Source):
        return f"{position.topic}-{position.partition}-{position.offset}-{digest}"
    return digest if position is None else f"{position}-{digest}"


class Decoder:
    """Decodes JSON messages, detecting the schema of each one.

    A path is a sequence of keys joined by dots, such as `payload.author.name`.

    Args:
        id_path: The path of the id. By default, `id_str` or the first of `ID_KEYS` that is present.
        text_path: The path of the text. A message with no value there may still match a platform's schema.
        copy_fields: The paths of the values to copy into `Post.fields`.
    """

    def __init__(
        self, id_path: str | None = None, text_path: str | None = None, copy_fields: Iterable[str] = ()
    ) -> None:
        self.id_path = id_path
        self.text_path = text_path
        self.copy_fields = tuple(copy_fields)
        self._has_custom_paths = bool(id_path or text_path or self.copy_fields)
        self._reads_change_events = debezium.is_new_row_path(text_path)
        # Whether to try the fast path. Both paths give the same result, and a feed's messages are alike.
        self._expects_plain_message = not self._has_custom_paths

    def decode(
        self, raw: bytes | None, source: Source | None = None, record_number: int | None = None
    ) -> list[Post] | Deletion:
        """Return the posts or the deletion in `raw`. The list is empty for a known message without text.

        `source` is the message's position in Kafka, and `record_number` its position in a file.

        Raises:
            RejectedError: `raw` is invalid, exceeds a limit or has no known schema. Nothing else is raised.
        """
        if not raw:
            if self._reads_change_events:
                return []
            raise RejectedError("the record has no value" if raw is None else "the record is empty")
        if raw[0] in PREFIX_LENGTH_BY_VERSION:
            raw = remove_schema_prefix(raw)
        if len(raw) > MAX_NESTING_DEPTH:  # A shorter message cannot exceed either limit.
            check_message_limits(raw)
        if self._expects_plain_message:
            try:
                plain = _decode_plain_message(raw)
            except msgspec.DecodeError, ValueError:
                self._expects_plain_message = False
            else:
                text = plain.text
                if plain.id != "" and len(text) <= MAX_UNCHECKED_TEXT_LENGTH and text.strip():
                    if (
                        plain.platform
                        or plain.author
                        or plain.author_id is not None
                        or plain.created_at
                        or plain.url
                    ):
                        metadata = create_metadata(
                            plain.platform, plain.author, plain.author_id, plain.created_at, plain.url
                        )
                        return [Post(str(plain.id), text, None, source, *metadata)]
                    return [Post(str(plain.id), text, None, source)]
        return self._decode_message(parse_json(raw), source, source or record_number)

    def _decode_message(
        self, message: Any, source: Source | None, position: _Position
    ) -> list[Post] | Deletion:
        if self._reads_change_events and debezium.is_tombstone(message):
            return []
        if not isinstance(message, dict):
            raise RejectedError("the record is not a JSON object")
        extraction = self._extract_posts(message, position)
        if isinstance(extraction, Deletion):
            return extraction
        posts = collect_posts_within_limits(self._create_posts(extraction, message, source))
        if len(posts) == 1 and not posts[0].id:
            post_id = self._resolve_post_id(message, posts[0].text, position)
            posts = [msgspec.structs.replace(posts[0], id=post_id)]
        elif len(posts) > 1 and not all(post.id for post in posts):
            raise RejectedError("a post of the page has no id")
        return [post for post in posts if post.text.strip()]

    def _create_posts(
        self, extracted_posts: Iterable[ExtractedPost], message: JsonObject, source: Source | None
    ) -> Iterator[Post]:
        for post in extracted_posts:
            fields = self._collect_fields(message, post.json_object) if self.copy_fields else None
            yield Post(post.id, post.text, fields, source, *post.metadata)

    def _extract_posts(self, message: JsonObject, position: _Position) -> Extraction:
        """Try `text_path`, then the platforms' schemas, then the keys `text` and `sequence`."""
        if self.text_path:
            if self._reads_change_events and (event := debezium.get_change_event(message)):
                return debezium.extract_change_event(event, self.id_path, self.text_path)
            if (text := get_path_value(message, self.text_path)) is not None:
                parent = get_path_parent(message, self.text_path)
                return self._extract_generic_post(message, parent, text, position)
        if (extraction := extract_platform_posts(message)) is not None:
            return extraction
        parent = get_path_parent(message, self.text_path or "text")
        if debezium.is_deleted_row(parent):
            return self._extract_generic_post(message, parent, None, position)
        if self.text_path:
            raise RejectedError(f"the record has no text at {self.text_path}")
        if "text" in message:
            return self._extract_generic_post(message, message, message["text"], position)
        if isinstance(message.get("sequence"), str):
            return self._extract_generic_post(message, message, message["sequence"], position)
        raise RejectedError("the record has no known shape: set `text_path` to the path of its text")

    def _extract_generic_post(
        self, message: JsonObject, parent: JsonObject, raw_text: Any, position: _Position
    ) -> Extraction:
        """Extract the post of a message that is no platform's. `parent` is the object with its text."""
        self._expects_plain_message = not self._has_custom_paths
        metadata = extract_plain_metadata(parent if parent is message else message | parent)
        if debezium.is_deleted_row(parent):
            return Deletion(normalize_id(get_raw_id(message, self.id_path)), metadata.platform)
        if is_status(parent) and is_non_public(parent):
            return ()
        text = validate_text(raw_text)
        return [ExtractedPost(self._resolve_post_id(message, text, position), text, message, metadata)]

    def _resolve_post_id(self, message: JsonObject, text: str, position: _Position) -> str:
        """Return the id in `message`, or a generated id if it has none."""
        raw_id = get_raw_id(message, self.id_path)
        if raw_id is not None and raw_id != "":
            return normalize_id(raw_id)
        if self.id_path and not has_path(message, self.id_path) and not _has_only_text(message):
            raise RejectedError(f"the record has no id at {self.id_path}: check `id_path`")
        return normalize_id(message.get(GENERATED_ID_KEY) or generate_post_id(text, position))

    def _collect_fields(self, message: JsonObject, post_object: JsonObject) -> JsonObject | None:
        """Return the non-null values of `copy_fields`, looked up in `post_object` and then in `message`."""
        fields = {}
        for path in self.copy_fields:
            value = get_path_value(post_object, path)
            if value is None:
                value = get_path_value(message, path)
            if value is not None:
                fields[path] = value
        return fields or None


def _has_only_text(message: JsonObject) -> bool:
    """Return whether `message` has no key that a wrong `id_path` could miss, like a plain text line."""
    return message.keys() <= {"text", GENERATED_ID_KEY}
