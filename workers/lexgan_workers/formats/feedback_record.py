"""The records of the feedback topic: reviews and their retractions."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION
from lexgan_workers.messages import Message

EVENT_ID_BYTES = 16
# The key of a review whose post id is already the key of another review.
SECONDARY_KEY_TEMPLATE = "{post_id}#{review_id}"

Label = Literal["rumor", "non-rumor"]


def derive_event_id(*parts: str) -> str:
    """Return a hash of `parts`, so that an event that is created again has the same id."""
    return blake2b(msgspec.json.encode(parts), digest_size=EVENT_ID_BYTES).hexdigest()


class FeedbackRecord(Struct, frozen=True, gc=False, kw_only=True):
    """A moderator's review of a story, as stored on the feedback topic and in the archive.

    A record whose `label` is None is a retraction: it cancels the review with its key and has no text. It is
    not a tombstone, because Kafka could remove a tombstone before the archive has read it.

    Attributes:
        id: The post that `text` comes from. With `platform` and `author_id`, it determines which deletions
            match the record. After a deletion, it may be another post of the story.
        key: The record's key, if that is not `id`.
        review_id: The `event_id` of the review in the history. Other producers omit it.
        story: The story key. It is used only if `is_deleted`.
        is_deleted: Whether `text` was removed because its post was deleted.
    """

    schema: int = VERDICT_SCHEMA_VERSION
    id: str
    label: Label | None
    reviewer: str
    created_at: Annotated[datetime, Meta(tz=True)] = msgspec.field(name="at")
    text: str = ""
    model: str | None = None
    platform: str | None = None
    author_id: str | None = None
    key: str | None = None
    review_id: str | None = None
    story: str | None = None
    note: str | None = None
    is_deleted: bool = msgspec.field(default=False, name="deleted")

    @property
    def topic_key(self) -> str:
        return self.key or self.id

    @property
    def labels_story(self) -> bool:
        """Whether this is a review whose story is known, by its text or by its key."""
        return bool(self.label and (self.text or self.story))

    @property
    def event_id(self) -> str:
        return self.review_id or derive_event_id(
            self.topic_key, f"{self.label} {self.created_at.timestamp()}"
        )

    @property
    def reviewed_post_id(self) -> str:
        """The post that the moderator reviewed."""
        if not self.key:
            return self.id
        return self.key.removesuffix(SECONDARY_KEY_TEMPLATE.format(post_id="", review_id=self.review_id))

    def to_message(self, partition: int | None = None) -> Message:
        return Message(self.topic_key.encode(), msgspec.json.encode(self), partition=partition)

    def to_row(self) -> dict[str, Any]:
        """Return the fields by their stored names, which are the archive's Parquet columns."""
        row = msgspec.structs.asdict(self)
        row["at"] = row.pop("created_at")
        return row

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Create a record from `row`, whose keys are those that `to_row` returns."""
        fields = dict(row)
        fields["created_at"] = fields.pop("at")
        return cls(**fields)


_feedback_decoder = msgspec.json.Decoder(FeedbackRecord)


def create_retraction(key: str, reviewer: str, created_at: datetime | None = None) -> FeedbackRecord:
    """Return a record that cancels the review with `key`. `created_at` defaults to the current time."""
    return FeedbackRecord(id=key, label=None, reviewer=reviewer, created_at=created_at or datetime.now(UTC))


def decode_feedback_record(key: bytes | None, value: bytes | None, timestamp_ms: int) -> FeedbackRecord:
    """Decode a record of the feedback topic. A tombstone is a retraction of `key` at `timestamp_ms`.

    Raises one of `DECODE_ERRORS` if the record is malformed.
    """
    if value:
        return _feedback_decoder.decode(value)
    is_timestamp_valid = 0 < timestamp_ms < time.time() * 1000
    created_at = datetime.fromtimestamp(timestamp_ms / 1000, UTC) if is_timestamp_valid else None
    return create_retraction((key or b"").decode(), "", created_at)
