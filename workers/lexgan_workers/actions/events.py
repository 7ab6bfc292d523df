"""The events of the actions topic, as enforcement reads and writes them."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Literal

import msgspec
import structlog
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import Meta, Struct

from lexgan_workers.formats.review_event import POST_ACTION_HEADER, Action
from lexgan_workers.messages import DECODE_ERRORS, Message

log = structlog.get_logger()


class ActionEvent(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """A post's event, or the same fields of a `ReviewEvent`. It has no post text.

    Attributes:
        event_id: Valid as a `webhook-id` header, which must not contain a period.
        cause: The `event_id` of the review or undo that led to a post's event. None in a `ReviewEvent`.
        retracts: In a retraction, the `event_id` of the event that it reverses.
    """

    schema: int
    event_id: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_:-]{1,200}\Z")]
    action: Literal[Action, "matched"]
    id: str
    story: str
    reviewer: str
    created_at: Annotated[datetime, Meta(tz=True)] = msgspec.field(name="at")
    platform: str | None = None
    cause: str | None = None
    retracts: str | None = None

    def to_message(self) -> Message:
        """Return a post's event as JSON. It is keyed by story, so that it follows the story's review."""
        return Message(self.story.encode(), msgspec.json.encode(self), [(POST_ACTION_HEADER, b"")])


_decode_event = msgspec.json.Decoder(ActionEvent).decode


def decode_action_events(records: Iterable[ConsumerRecord]) -> Iterator[tuple[ActionEvent, ConsumerRecord]]:
    """Yield each event with its record. Log and skip a record that is not an event."""
    for record in records:
        try:
            event = _decode_event(record.value or b"")
        except DECODE_ERRORS:
            log.warning("action_unreadable", partition=record.partition, offset=record.offset)
        else:
            yield event, record
