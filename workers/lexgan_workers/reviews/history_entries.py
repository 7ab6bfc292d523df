"""The form in which the HTTP API and the export show the history's events."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from lexgan.inference.verdict import Reason
from lexgan_workers.formats.feedback_record import Label
from lexgan_workers.formats.review_event import Action, ReviewEvent, View
from lexgan_workers.reviews.history import ReviewHistory, Status


class HistoryEntry(Struct, kw_only=True):
    """A review of the post `id` and its `story`, or the retraction of the review `retracts`.

    `model`, `reason`, `view` and `flagged_at` describe the reviewed verdict. Reviews with one `request_id`
    were made together.
    """

    event_id: str
    created_at: datetime = msgspec.field(name="at")
    action: Action
    label: Label | None
    status: Status | None
    reviewer: str
    id: str
    platform: str | None
    story: str
    note: str | None
    model: str | None
    reason: Reason | None
    view: View | None
    flagged_at: datetime | None
    retracts: str | None
    request_id: str | None


def create_history_entries(history: ReviewHistory, events: Sequence[ReviewEvent]) -> list[HistoryEntry]:
    copied_names = set(HistoryEntry.__struct_fields__) - {"status"}
    return [
        HistoryEntry(status=status, **{name: getattr(event, name) for name in copied_names})
        for event, status in zip(events, history.get_statuses(events), strict=True)
    ]
