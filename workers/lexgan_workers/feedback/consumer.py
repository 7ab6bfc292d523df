"""The thread that consumes the feedback topic and applies its reviews to a replica's moderator."""

import time
from collections.abc import Callable, Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan import Lesson
from lexgan_workers.feedback.reader import decode_feedback_records
from lexgan_workers.feedback.table import FeedbackTable
from lexgan_workers.kafka.table_consumer import TableConsumer
from lexgan_workers.settings import Settings

EXPIRY_INTERVAL_SECONDS = 60


class FeedbackConsumer(TableConsumer):
    """Keeps `table` up to date, and calls `set_lessons` with all its lessons after a change."""

    def __init__(self, settings: Settings, set_lessons: Callable[[Sequence[Lesson]], None]) -> None:
        super().__init__("feedback", settings, settings.feedback_topic)
        self.table = FeedbackTable(settings.feedback_days, settings.feedback_entries)
        self._set_lessons = set_lessons
        self._next_expiry_at = time.monotonic() + EXPIRY_INTERVAL_SECONDS

    def update_table(self, records: Sequence[ConsumerRecord]) -> bool:
        self.table.apply_records(decode_feedback_records(records))
        has_changes = bool(records)
        if time.monotonic() >= self._next_expiry_at:
            self._next_expiry_at = time.monotonic() + EXPIRY_INTERVAL_SECONDS
            has_changes |= self.table.remove_expired_records()
        return has_changes

    def apply_table(self) -> None:
        self._set_lessons(self.table.get_lessons())
