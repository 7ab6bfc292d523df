"""The active reviews: an in-memory materialized view of the compacted feedback topic."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from lexgan import Lesson
from lexgan_workers.feedback.log import FeedbackLog, LoggedRecord
from lexgan_workers.formats.feedback_record import FeedbackRecord

# Eviction sorts the whole table, so it runs only when the table exceeds its limit by this factor.
EVICTION_TRIGGER_FACTOR = 1.2


class _ActiveFeedback(NamedTuple):
    """One review. `created_at` is the first field, so that instances sort oldest first."""

    created_at: datetime
    key: str
    lesson: Lesson


class FeedbackTable:
    """The latest review with each key. One thread updates the table, and any thread may query it."""

    def __init__(self, retention_days: float, max_lesson_count: int) -> None:
        self._retention = timedelta(days=retention_days)
        self._max_lesson_count = max_lesson_count
        self._log = FeedbackLog()
        self._log_lock = threading.Lock()
        self._feedback_by_key: dict[str, _ActiveFeedback] = {}

    def __len__(self) -> int:
        return len(self._feedback_by_key)

    def __contains__(self, key: str) -> bool:
        return key in self._feedback_by_key

    @contextmanager
    def lock_log(self) -> Iterator[FeedbackLog]:
        """Yield the log, which also knows the expired and evicted reviews that are still on the topic."""
        with self._log_lock:
            yield self._log

    def get_lessons(self) -> list[Lesson]:
        """Return the newest `max_lesson_count` lessons, oldest first."""
        newest_feedback = sorted(self._feedback_by_key.values())[-self._max_lesson_count :]
        return [feedback.lesson for feedback in newest_feedback]

    def apply_records(self, logged_records: Iterable[LoggedRecord]) -> None:
        """Add `logged_records` to the log, and update the active review with each of their keys."""
        cutoff_time = datetime.now(UTC) - self._retention
        with self._log_lock:
            for logged_record in logged_records:
                key = logged_record.record.topic_key
                previous_record = self._log.get_record(key)
                self._log.add_record(logged_record)
                record = self._log.get_record(key)
                if record and record is not previous_record:
                    self._replace_review(record, cutoff_time)
            if len(self._feedback_by_key) > EVICTION_TRIGGER_FACTOR * self._max_lesson_count:
                for feedback in sorted(self._feedback_by_key.values())[: -self._max_lesson_count]:
                    self._evict_review(feedback.key)

    def remove_expired_records(self) -> bool:
        """Remove the reviews older than `retention_days`, and return whether an active one was removed."""
        cutoff_time = datetime.now(UTC) - self._retention
        expired_keys = [
            key for key, feedback in self._feedback_by_key.items() if feedback.created_at < cutoff_time
        ]
        with self._log_lock:
            for key in expired_keys:
                self._evict_review(key)
            self._log.remove_retractions(cutoff_time)
        return bool(expired_keys)

    def _replace_review(self, record: FeedbackRecord, cutoff_time: datetime) -> None:
        key = record.topic_key
        if record.labels_story and record.created_at >= cutoff_time:
            lesson = Lesson(record.reviewed_post_id, record.text, record.label == "rumor", record.story or "")
            self._feedback_by_key[key] = _ActiveFeedback(record.created_at, key, lesson)
        else:
            self._evict_review(key)

    def _evict_review(self, key: str) -> None:
        self._feedback_by_key.pop(key, None)
        self._log.discard_text(key)
