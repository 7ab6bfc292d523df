"""The state that the actions topic describes, and the events that would make it agree with the reviews."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import batched, compress
from typing import NamedTuple
from uuid import uuid4

import msgspec

from lexgan.feeds.metadata import normalize_platform
from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION
from lexgan_workers.actions.events import ActionEvent
from lexgan_workers.formats.review_event import ReviewEvent
from lexgan_workers.reviews.history import HistoryFilter, ReviewHistory
from lexgan_workers.storage.deletions import PostReference

UPDATE_BATCH_SIZE = 5000
# An expired confirmation causes no new action, but its actions stand, so the history must not expire it.
HISTORY_RETENTION_DAYS = 365_000

# A missing platform matches every platform.
_SAME_POST = """story = new.story AND id = new.id
    AND (platform = new.platform OR '' IN (platform, new.platform))"""
# `id` and `reference` are JSON. `action_id` is the post's unretracted `confirmed` or `matched` event, if any.
_SCHEMA = f"""
CREATE TABLE posts (story TEXT, id TEXT, platform TEXT, reference TEXT, action_id TEXT, has_action INTEGER);
CREATE INDEX posts_by_id ON posts (story, id);
CREATE INDEX posts_by_state ON posts (story, has_action);
CREATE VIEW post_updates (story, id, platform, reference, action_id, is_event) AS SELECT 0, 0, 0, 0, 0, 0;
CREATE TRIGGER update_post INSTEAD OF INSERT ON post_updates BEGIN
    INSERT INTO posts SELECT new.story, new.id, new.platform, new.reference, NULL, FALSE
    WHERE NOT EXISTS (SELECT 1 FROM posts WHERE {_SAME_POST});
    UPDATE posts SET action_id = new.action_id, has_action = new.action_id IS NOT NULL
    WHERE new.is_event AND {_SAME_POST};
END;
"""

type StoryPost = tuple[str, PostReference]  # The story key and the post.
type DeletionMatcher = Callable[[Sequence[PostReference]], list[bool]]


class _PostRow(NamedTuple):
    row_id: int
    story_key: str
    post: PostReference
    action_id: str | None


class _PostUpdate(NamedTuple):
    """Adds `post` if it is unknown. If `is_event`, it also sets the post's `action_id`."""

    story_key: str
    post: PostReference
    action_id: str | None = None
    is_event: bool = False


class ActionLedger:
    """Each story's reviews and posts. Only one thread may use it.

    A post needs an unretracted action if and only if its story's current review is a confirmation. Only
    `apply_events` changes whether it has one, so a ledger that is rebuilt from the topic repeats no event.
    It has its own history, because the reviews and the actions must come from the same offsets.
    """

    def __init__(self, review_lifetime: timedelta, match_deleted_posts: DeletionMatcher) -> None:
        self._review_lifetime = review_lifetime
        self._match_deleted_posts = match_deleted_posts
        self._history = ReviewHistory(HISTORY_RETENTION_DAYS)
        self._database = self._history.database
        self._database.execute_script(_SCHEMA)
        self._changed_stories: set[str] = set()

    def apply_events(self, events: Sequence[ActionEvent]) -> None:
        """Apply the topic's next `events`. A repeated delivery of a review or an undo is ignored."""
        seen_event_ids = set(
            self._history.get_events([event.event_id for event in events if not event.cause])
        )
        reviews = []
        updates = []
        for event in events:
            if event.event_id in seen_event_ids:
                continue
            seen_event_ids.add(event.event_id)
            if not event.cause and event.action != "matched":
                reviews.append(msgspec.convert(event, ReviewEvent, from_attributes=True))
            if event.action != "dismissed":
                action_id = None if event.action == "retracted" else event.event_id
                post = PostReference(event.id, event.platform)
                updates.append(_PostUpdate(event.story, post, action_id, is_event=True))
        self._history.add_events(reviews)
        self._changed_stories.update(review.story for review in reviews)
        self._update_posts(updates)

    def add_posts(self, posts: Iterable[StoryPost]) -> None:
        """Add the `posts` that are not yet known."""
        self._update_posts(_PostUpdate(story_key, post) for story_key, post in posts)

    def find_confirmed_stories(self, story_keys: Collection[str]) -> set[str]:
        """Return the `story_keys` whose current review is a confirmation that has not expired."""
        confirmations = self._get_confirmations(story_keys).values()
        return {review.story for review in confirmations if not self._has_expired(review)}

    def create_missing_events(self, max_event_count: int) -> list[ActionEvent]:
        """Return events that the topic lacks. They stay missing until `apply_events` has received them."""
        if not self._changed_stories:
            return []
        confirmations = self._get_confirmations(self._changed_stories)
        events = self._create_retractions(self._changed_stories - confirmations.keys(), max_event_count)
        events += self._create_matches(confirmations, max_event_count - len(events))
        if len(events) < max_event_count:
            self._changed_stories = {event.story for event in events}
        return events

    def close(self) -> None:
        self._history.close()

    def _create_retractions(self, story_keys: set[str], max_event_count: int) -> list[ActionEvent]:
        """Return a retraction for each action, unless retention has deleted all of its story's reviews."""
        while True:
            rows = self._select_posts(story_keys, has_action=True, limit=max_event_count)
            selected_keys = {row.story_key for row in rows}
            latest_reviews = {
                story_key: review
                for story_key in selected_keys
                for review in self._history.find_events(HistoryFilter(story_key=story_key), limit=1)
            }
            if not (unreviewed_keys := selected_keys - latest_reviews.keys()):
                return [_create_event(row, latest_reviews[row.story_key]) for row in rows]
            story_keys = story_keys - unreviewed_keys

    def _create_matches(
        self, confirmations: dict[str, ReviewEvent], max_event_count: int
    ) -> list[ActionEvent]:
        """Return an event for each post without an action, and forget those that have been deleted."""
        story_keys = [key for key, review in confirmations.items() if not self._has_expired(review)]
        while True:
            rows = self._select_posts(story_keys, has_action=False, limit=max_event_count)
            deleted_flags = self._match_deleted_posts([row.post for row in rows])
            if not any(deleted_flags):
                return [_create_event(row, confirmations[row.story_key]) for row in rows]
            self._database.execute(
                "DELETE FROM posts WHERE rowid IN (SELECT value FROM json_each(:row_ids))",
                row_ids=[row.row_id for row in compress(rows, deleted_flags)],
            )

    def _get_confirmations(self, story_keys: Collection[str]) -> dict[str, ReviewEvent]:
        reviews = self._history.get_reviews_in_force(story_keys)
        return {story_key: review for story_key, review in reviews.items() if review.action == "confirmed"}

    def _has_expired(self, review: ReviewEvent) -> bool:
        return review.created_at < datetime.now(UTC) - self._review_lifetime

    def _select_posts(self, story_keys: Collection[str], has_action: bool, limit: int) -> list[_PostRow]:
        query = """
            SELECT json_array(posts.rowid, story, json(reference), action_id)
            FROM json_each(:story_keys) CROSS JOIN posts ON story = value AND has_action = :has_action
            LIMIT :limit"""
        return self._database.select(
            _PostRow, query, story_keys=list(story_keys), has_action=has_action, limit=limit
        )

    def _update_posts(self, updates: Iterable[_PostUpdate]) -> None:
        for batch in batched(updates, UPDATE_BATCH_SIZE, strict=False):
            self._changed_stories.update(update.story_key for update in batch)
            self._database.execute(
                """INSERT INTO post_updates
                SELECT value ->> 0, value -> '$[1].id', value ->> 4, value -> 1, value ->> 2, value ->> 3
                FROM json_each(:rows)""",
                rows=[(*update, normalize_platform(update.post.platform)) for update in batch],
            )


def _create_event(row: _PostRow, cause: ReviewEvent) -> ActionEvent:
    """Return the retraction of the post's action, or a `matched` event if it has none."""
    return ActionEvent(
        schema=VERDICT_SCHEMA_VERSION,
        event_id=uuid4().hex,
        action="retracted" if row.action_id else "matched",
        id=row.post.id,
        story=row.story_key,
        reviewer=cause.reviewer,
        created_at=datetime.now(UTC),
        platform=row.post.platform,
        cause=cause.event_id,
        retracts=row.action_id,
    )
