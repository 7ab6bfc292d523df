"""The events of the review history, on the actions topic."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
import structlog
from msgspec import Meta, Struct

from lexgan.inference.verdict import Reason
from lexgan_workers.formats.feedback_record import Label
from lexgan_workers.messages import DECODE_ERRORS, Message

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

# The header of the actions topic's events for single posts, which are not part of the review history.
POST_ACTION_HEADER = "lexgan-post-action"

Action = Literal["confirmed", "dismissed", "retracted"]
View = Literal["flagged", "anomalous", "audit", "unlisted"]
ACTIONS_BY_LABEL: dict[Label, Action] = {"rumor": "confirmed", "non-rumor": "dismissed"}

log = structlog.get_logger()


class ReviewEvent(Struct, frozen=True, gc=False, kw_only=True, omit_defaults=True):
    """A review or its retraction, as stored on the actions topic. It has no post text.

    `model`, `reason`, `view` and `flagged_at` describe the reviewed verdict. A retraction copies them from
    the review whose `event_id` is in `retracts`. Events with one `request_id` were made together.
    `feedback_key` is the review's key on the feedback topic, if that is not `id`.
    """

    schema: int
    event_id: str
    action: Action
    id: str
    story: str
    reviewer: str
    created_at: Annotated[datetime, Meta(tz=True)] = msgspec.field(name="at")
    platform: str | None = None
    note: str | None = None
    model: str | None = None
    reason: Reason | None = None
    view: View | None = None
    flagged_at: datetime | None = None
    retracts: str | None = None
    request_id: str | None = None
    feedback_key: str | None = None

    @property
    def topic_key(self) -> str:
        return self.feedback_key or self.id

    @property
    def label(self) -> Label | None:
        return next((label for label, action in ACTIONS_BY_LABEL.items() if action == self.action), None)

    def to_message(self) -> Message:
        """Return this event as JSON. It is keyed by story, so that a story's events stay in order."""
        return Message(self.story.encode(), msgspec.json.encode(self))


_event_decoder = msgspec.json.Decoder(ReviewEvent)


def decode_review_events(records: Iterable[ConsumerRecord]) -> list[ReviewEvent]:
    """Return the reviews and their retractions in `records`, which come from the actions topic."""
    events = []
    for record in records:
        if not any(name == POST_ACTION_HEADER for name, _ in record.headers or ()):
            try:
                events.append(_event_decoder.decode(record.value or b""))
            except DECODE_ERRORS:
                log.warning("action_unreadable", partition=record.partition, offset=record.offset)
    return events
