"""The records of the deleted topic, in lexgan's format and in those of other producers."""

import math
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import structlog
from msgspec import Struct

from lexgan.feeds.post import Deletion, Source
from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION
from lexgan_workers.messages import DECODE_ERRORS, Message

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

# The `id` of an account's notice. A program that knows only the notices of posts finds no post with it.
ACCOUNT_NOTICE_ID_TEMPLATE = "lexgan:account:{platform}:{author_id}"
MAX_EXACT_FLOAT_ID = 2**53

log = structlog.get_logger()


class DeleteNotice(Deletion, frozen=True, gc=False):
    """A deletion that is on the deleted topic since the Unix time `published_at`."""

    published_at: float = math.inf


class _NoticeObject(Struct, gc=False):
    """The keys of a notice that is a JSON object. Other producers' values may have any type."""

    id: Any = None
    platform: Any = None
    scope: Any = None
    author_id: Any = None


_notice_decoder = msgspec.json.Decoder(_NoticeObject | str | None)


def encode_delete_notice(deletion: Deletion, source: Source | None = None) -> Message:
    """Return the delete notice for `deletion`. `source` is the input record that reported the deletion."""
    notice: dict[str, Any] = {"schema": VERDICT_SCHEMA_VERSION, "id": deletion.id, "source": source}
    if deletion.platform:
        notice["platform"] = deletion.platform
    if deletion.scope == "account":
        notice_id = ACCOUNT_NOTICE_ID_TEMPLATE.format(platform=deletion.platform or "", author_id=deletion.id)
        notice |= {"id": notice_id, "scope": "account", "author_id": deletion.id}
    return Message(notice["id"].encode(), msgspec.json.encode(notice))


def decode_delete_notices(
    records: Iterable[ConsumerRecord], log_unreadable: bool = False
) -> list[DeleteNotice]:
    """Return the notices in `records`, which come from the deleted topic, skipping those without an id."""
    notices = []
    for record in records:
        if notice := _decode_delete_notice(record):
            notices.append(notice)
        elif log_unreadable:
            log.warning("delete_notice_unreadable", partition=record.partition, offset=record.offset)
    return notices


def _decode_delete_notice(record: ConsumerRecord) -> DeleteNotice | None:
    """Take the id from the JSON object in the record's value, else from its key, else from its value."""
    value = _parse_key_or_value(record.value)
    fields = value if isinstance(value, _NoticeObject) else _NoticeObject()
    is_account = fields.scope == "account"
    deleted_id = (
        (is_account and _convert_to_id(fields.author_id))
        or _convert_to_id(fields.id)
        or _convert_to_id(_parse_key_or_value(record.key))
        or _convert_to_id(value)
    )
    if not deleted_id:
        return None
    platform = fields.platform if isinstance(fields.platform, str) else None
    published_at = record.timestamp / 1000 if record.timestamp > 0 else math.inf
    return DeleteNotice(deleted_id, platform, "account" if is_account else "post", published_at)


def _parse_key_or_value(content: bytes | None) -> object:
    """Return a key or value as a JSON object or string, else as bare text, else None."""
    content = (content or b"").removeprefix(BOM_UTF8).strip()
    with suppress(*DECODE_ERRORS):
        if content.startswith((b"{", b"[", b'"')) or content == b"null":
            return _notice_decoder.decode(content)
        # A number stays text, because converting `1e5` or `1.10` would change an id.
        return text if (text := content.decode()).isprintable() else None
    return None


def _convert_to_id(value: object) -> str | None:
    """Return the id that a decoded JSON value denotes, if any."""
    match value:
        case _NoticeObject():
            return _convert_to_id(value.id)
        case bool():
            return None
        case str() | int():
            return str(value)
        case float() if value.is_integer() and abs(value) < MAX_EXACT_FLOAT_ID:
            return str(int(value))
    return None
