"""The review history: the actions topic's reviews and retractions, indexed for queries."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import msgspec

from lexgan_workers.formats.review_event import Action, ReviewEvent
from lexgan_workers.reviews.database import Database
from lexgan_workers.reviews.search import build_search_condition, build_search_text

Status = Literal["in-force", "replaced", "retracted", "expired"]

ITERATION_BATCH_SIZE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)

# `at` is in microseconds and `expires_at` in seconds. `is_active` marks a review that no event retracts.
# `events_by_time` covers the filters, so that a search reads only the events that it returns.
_SCHEMA = """
CREATE TABLE events (
    event_id TEXT UNIQUE, action TEXT, post_id TEXT, story TEXT, reviewer TEXT, at INTEGER,
    expires_at INTEGER, feedback_key TEXT, retracts TEXT, is_active INTEGER, search_text TEXT, event TEXT
);
CREATE INDEX events_by_time ON events (at, event_id, is_active, action, reviewer, story, search_text);
CREATE INDEX events_by_story ON events (story, is_active, expires_at);
CREATE INDEX events_by_post ON events (post_id);
CREATE INDEX events_by_feedback_key ON events (feedback_key);
CREATE TRIGGER retract_review AFTER INSERT ON events WHEN new.retracts IS NOT NULL BEGIN
    UPDATE events SET is_active = FALSE WHERE event_id = new.retracts;
END;
CREATE VIEW current_reviews AS SELECT * FROM events WHERE is_active AND NOT EXISTS (
    SELECT 1 FROM events AS later INDEXED BY events_by_story
    WHERE later.story = events.story AND later.is_active = TRUE
    AND (later.at, later.event_id) > (events.at, events.event_id)
);
"""
_COLUMNS = """events (
    event_id, action, post_id, story, reviewer, at, expires_at, feedback_key, retracts, is_active,
    search_text, event
)"""


class HistoryFilter(NamedTuple):
    """A field that is None matches every event. `is_retracted` matches no retraction.

    An event matches `search_query` by its own fields, or if its story is in `matching_story_keys`.
    """

    reviewer: str | None = None
    action: Action | None = None
    is_retracted: bool | None = None
    story_key: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    search_query: str = ""
    matching_story_keys: Collection[str] = ()


class ReviewHistory:
    """A thread-safe index of review events. A review applies for `retention_days`.

    `caught_up` is set once the index has an event for every review on the feedback topic.
    """

    def __init__(self, retention_days: float) -> None:
        self.database = Database()
        self.database.execute_script(_SCHEMA)
        self.caught_up = threading.Event()
        self._retention_seconds = retention_days * 86_400

    def add_events(self, events: Sequence[ReviewEvent]) -> None:
        """Add `events`, in which a review precedes its retraction. A repeated `event_id` is ignored."""
        rows = [
            (
                event.event_id,
                event.action,
                event.id,
                event.story,
                event.reviewer,
                _convert_to_microseconds(event.created_at),
                self._get_expiry_time(event),
                event.topic_key,
                event.retracts,
                event.action != "retracted",
                build_search_text(event.id, event.reviewer, event.note),
                msgspec.json.encode(event).decode(),
            )
            for event in events
        ]
        self.database.insert_rows(_COLUMNS, rows)

    def get_events(self, event_ids: Collection[str]) -> dict[str, ReviewEvent]:
        """Return the known events with `event_ids`, by id."""
        return {event.event_id: event for event in self._select_events("events", "event_id", event_ids)}

    def get_active_reviews(
        self, column: Literal["event_id", "post_id", "feedback_key"], values: Collection[str]
    ) -> list[ReviewEvent]:
        """Return the unretracted reviews whose `column` is in `values`, oldest first."""
        return self._select_events("events", column, values, "is_active")

    def has_reviewed_post(self, reviewer: str, post_id: str) -> bool:
        """Return whether `reviewer` has ever reviewed `post_id`, or retracted a review of it."""
        return any(
            event.reviewer == reviewer for event in self._select_events("events", "post_id", [post_id])
        )

    def get_reviews_in_force(self, story_keys: Collection[str]) -> dict[str, ReviewEvent]:
        """Return the latest unretracted review of each of `story_keys`, unless it has expired."""
        reviews = self._select_events("current_reviews", "story", story_keys, "expires_at > unixepoch()")
        return {review.story: review for review in reviews}

    def get_statuses(self, events: Sequence[ReviewEvent]) -> list[Status | None]:
        """Return the status of each of `events`. A retraction has none."""
        event_ids = [event.event_id for event in events]
        with self.database.lock:
            active_ids = {review.event_id for review in self.get_active_reviews("event_id", event_ids)}
            reviews_in_force = self.get_reviews_in_force({event.story for event in events})

        def get_status(event: ReviewEvent) -> Status | None:
            if event.event_id not in active_ids:
                return None if event.action == "retracted" else "retracted"
            if reviews_in_force.get(event.story) == event:
                return "in-force"
            return "replaced" if self._get_expiry_time(event) > time.time() else "expired"

        return list(map(get_status, events))

    def find_events(
        self, history_filter: HistoryFilter, limit: int, after: ReviewEvent | None = None
    ) -> list[ReviewEvent]:
        """Return up to `limit` events that match, newest first, from the one that follows `after`."""
        return self._find_events("events", history_filter, limit, after)

    def iterate_events(self, history_filter: HistoryFilter) -> Iterator[ReviewEvent]:
        """Yield every event that matches, newest first."""
        return self._iterate_events("events", history_filter)

    def iterate_current_reviews(self, since: datetime | None = None) -> Iterator[ReviewEvent]:
        """Yield each story's latest unretracted review, even if it has expired, newest first."""
        return self._iterate_events("current_reviews", HistoryFilter(since=since))

    def close(self) -> None:
        self.database.close()

    def _get_expiry_time(self, event: ReviewEvent) -> int:
        return int(event.created_at.timestamp() + self._retention_seconds)

    def _select_events(
        self, table: str, column: str, values: Collection[str], condition: str = "TRUE"
    ) -> list[ReviewEvent]:
        query = f"""
            SELECT event FROM json_each(:values) CROSS JOIN {table} ON {column} = value
            WHERE {condition} ORDER BY at, event_id"""
        return self.database.select(ReviewEvent, query, values=set(values))

    def _iterate_events(self, table: str, history_filter: HistoryFilter) -> Iterator[ReviewEvent]:
        last_event = None
        while events := self._find_events(table, history_filter, ITERATION_BATCH_SIZE, last_event):
            yield from events
            last_event = events[-1]

    def _find_events(
        self, table: str, history_filter: HistoryFilter, limit: int, after: ReviewEvent | None
    ) -> list[ReviewEvent]:
        search = build_search_condition(history_filter.search_query)
        since, until = history_filter.since, history_filter.until
        optional_conditions = {
            "reviewer": ("reviewer = :reviewer", history_filter.reviewer),
            "action": ("action = :action", history_filter.action),
            "retracted": ("action != 'retracted' AND is_active != :retracted", history_filter.is_retracted),
            "story": ("story = :story", history_filter.story_key),
            "since": ("at >= :since", since and _convert_to_microseconds(since)),
            "until": ("at < :until", until and _convert_to_microseconds(until)),
            "at": ("(at, event_id) < (:at, :event_id)", after and _convert_to_microseconds(after.created_at)),
        }
        conditions = [condition for condition, value in optional_conditions.values() if value is not None]
        conditions.append(f"({search.sql} OR story IN (SELECT value FROM json_each(:story_keys)))")
        query = f"""
            SELECT event FROM {table} WHERE {" AND ".join(conditions)}
            ORDER BY at DESC, event_id DESC LIMIT :limit"""
        return self.database.select(
            ReviewEvent,
            query,
            limit=limit,
            event_id=after and after.event_id,
            story_keys=list(history_filter.matching_story_keys),
            **{name: value for name, (_, value) in optional_conditions.items()},
            **search.parameters,
        )


def _convert_to_microseconds(timestamp: datetime) -> int:
    return (timestamp - _EPOCH) // timedelta(microseconds=1)
