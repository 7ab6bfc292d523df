"""The moderators' access to the queue: pages in a frozen order, and leases on stories."""

import math
import secrets
import threading
import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Literal, NamedTuple

import msgspec
from cachetools import LRUCache, TTLCache
from msgspec import Struct

from lexgan.errors import LexganError
from lexgan.feeds.metadata import normalize_platform
from lexgan.inference.verdict import Reason, Verdict
from lexgan_workers.formats.feedback_record import Label
from lexgan_workers.formats.review_event import View
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_schema import STORY_POSTS

LEASE_SECONDS = 30
PAGE_SIZE = 50
MAX_VARIANTS = 3
MAX_VARIANT_LENGTH = 2000
MAX_ROWS_PER_SNAPSHOT = 20_000
MAX_ROWS_OF_ALL_SNAPSHOTS = 1_000_000


class SnapshotExpiredError(LexganError):
    def __init__(self) -> None:
        super().__init__("`snapshot` has expired: request the first page again")


class ReviewerSession(NamedTuple):
    """The holder of a lease. `session_id` distinguishes browser tabs that share a token."""

    reviewer: str
    session_id: str


class QueueFilter(NamedTuple):
    """Selects the stories of `view` that have a post which matches all the other fields."""

    view: View = "flagged"
    search_query: str = ""
    reason: Reason | None = None
    platform: str | None = None


class Rewording(Struct):
    """Another story in a row, with the id and the text of its first post."""

    story: str
    id: str
    text: str
    post_count: int = msgspec.field(name="posts")


class QueueRow(Struct):
    """A story and its rewordings.

    `verdict` is the story's first post, `variants` are other texts of it, and `match` is a post that the
    search found. `posts`, `score` and `flagged_at` describe the whole row.
    """

    verdict: Verdict
    variants: list[str]
    post_count: int = msgspec.field(name="posts")
    max_score: float = msgspec.field(name="score")
    flagged_at: datetime
    rewordings: list[Rewording]
    match: Verdict | None


class QueuePage(Struct):
    """Rows that no other session has leased, in the order of `snapshot`, which has `total` rows.

    `held` is the key of the story leased to the caller, `waiting` the number of unreviewed stories in
    each view, `let_go` the number that were evicted without a review, and `next` the next page's offset.
    """

    rows: list[QueueRow]
    leased_story_key: str | None = msgspec.field(name="held")
    pending_counts: dict[str, int] = msgspec.field(name="waiting")
    evicted_count: int = msgspec.field(name="let_go")
    snapshot_id: str = msgspec.field(name="snapshot")
    row_count: int = msgspec.field(name="total")
    next_offset: int | None = msgspec.field(name="next")


class StoryState(Struct):
    """`id` is the story's first post. `by` is the reviewer who holds its lease, or who gave it `label`."""

    state: Literal["pending", "leased", "reviewed", "gone"]
    post_count: int = msgspec.field(name="posts")
    first_post_id: str | None = msgspec.field(name="id")
    reviewer: str | None = msgspec.field(default=None, name="by")
    label: Label | None = None


class _Snapshot(NamedTuple):
    """The story ids of each row, in order. Stories with an id above `last_story_id` arrived later.

    `matches` has the sequence number of the post that the search found in each story, by story id.
    """

    queue_filter: QueueFilter
    rows: list[tuple[int, ...]]
    last_story_id: int
    matches: dict[int, int]


class _Story(NamedTuple):
    """`first_post` is the id and the text of the story's oldest post."""

    story_id: int
    key: str
    post_count: int
    max_score: float
    priority: float
    flagged_at: float
    first_post: tuple[str, str]


class _MainStoryPosts(NamedTuple):
    """The posts that a row shows of its highest-priority story."""

    verdict: Verdict
    newest_texts: list[str]
    match: Verdict | None


class QueuePager:
    """Holds the snapshots and the leases. It is thread safe."""

    def __init__(self, queue: ReviewQueue, history: ReviewHistory) -> None:
        self._queue = queue
        self._history = history
        self._database = queue.database
        self._lock = threading.RLock()
        self._snapshots = LRUCache[str, _Snapshot](
            MAX_ROWS_OF_ALL_SNAPSHOTS, lambda snapshot: len(snapshot.rows) + len(snapshot.matches) + PAGE_SIZE
        )
        self._leases = TTLCache[ReviewerSession, list[str]](math.inf, LEASE_SECONDS, time.monotonic)

    def create_snapshot(self, queue_filter: QueueFilter) -> str:
        """Rank the pending stories that match `queue_filter`, and return the id of that order."""
        last_story_id = self._database.select_integer("SELECT max(story_id) FROM stories")
        matches = self._find_matches(queue_filter, 0)
        query = f"""
            SELECT json_group_array(story_id) FROM pending_stories
            WHERE story_id IN (SELECT value FROM json_each(:story_ids))
            GROUP BY coalesce(group_id, story_id)
            ORDER BY iif(count(*) = 1, max(priority), max(max_score) * (1 + ln(sum(post_count)))) DESC,
                min(story_id)
            LIMIT {MAX_ROWS_PER_SNAPSHOT}"""
        story_ids = [story_id for story_id in matches if story_id <= last_story_id]
        rows = self._database.select(tuple[int, ...], query, story_ids=story_ids)
        matched_ids = chain.from_iterable(rows) if queue_filter.search_query.strip() else ()
        row_matches = {story_id: matches[story_id] for story_id in islice(matched_ids, MAX_ROWS_PER_SNAPSHOT)}
        snapshot_id = secrets.token_hex(8)
        with self._lock:
            self._snapshots[snapshot_id] = _Snapshot(queue_filter, rows, last_story_id, row_matches)
        return snapshot_id

    def get_page(
        self, session: ReviewerSession, snapshot_id: str, offset: int, requested_story_key: str | None
    ) -> QueuePage:
        """Return a page from `offset`, and lease `requested_story_key` if it is free, or else the first row.

        Raises:
            SnapshotExpiredError: `snapshot_id` is unknown.
        """
        if not (snapshot := self._get_snapshot(snapshot_id)):
            raise SnapshotExpiredError
        rows: list[QueueRow] = []
        with self._lock:
            leased_keys = self._get_other_leases(session)
            while len(rows) < PAGE_SIZE and offset < len(snapshot.rows):
                story_ids_by_row = snapshot.rows[offset : offset + PAGE_SIZE - len(rows)]
                rows += self._build_rows(story_ids_by_row, snapshot.matches, leased_keys)
                offset += len(story_ids_by_row)
            leased_key = self.lease_story(session, requested_story_key) or (
                self.lease_story(session, rows[0].verdict.story) if rows else None
            )
        self._queue.evictor.mark_shown(
            [
                story_key
                for row in rows
                for story_key in (row.verdict.story, *(r.story for r in row.rewordings))
            ]
        )
        return QueuePage(
            rows,
            leased_key,
            self.count_pending_stories(),
            self._queue.evictor.evicted_count,
            snapshot_id,
            len(snapshot.rows),
            offset if offset < len(snapshot.rows) else None,
        )

    def lease_story(self, session: ReviewerSession, story_key: str | None) -> str | None:
        """End the lease of `session`. If `story_key` is pending and free, lease its group and return it."""
        query = """
            SELECT json_quote(story) FROM pending_stories WHERE story = :story
            UNION SELECT json_quote(story) FROM pending_stories
            WHERE group_id IN (SELECT group_id FROM pending_stories WHERE story = :story)"""
        story_keys = self._database.select(str, query, story=story_key) if story_key else []
        with self._lock:
            self._leases.pop(session, None)
            leased_keys = self._get_other_leases(session)
            if not story_keys or story_key in leased_keys:
                return None
            self._leases[session] = [key for key in story_keys if key not in leased_keys]
        return story_key

    def count_pending_stories(self) -> dict[str, int]:
        return {view: backlog.story_count for view, backlog in self._queue.get_backlog().items()}

    def count_new_rows(self, snapshot_id: str) -> int | None:
        """Return the number of matching rows with a story that is newer than the snapshot, if it is known."""
        if not (snapshot := self._get_snapshot(snapshot_id)):
            return None
        query = """
            SELECT count(DISTINCT coalesce(group_id, story_id)) FROM stories
            WHERE story_id IN (SELECT value FROM json_each(:story_ids))"""
        story_ids = list(self._find_matches(snapshot.queue_filter, snapshot.last_story_id))
        return self._database.select_integer(query, story_ids=story_ids)

    def get_story_states(self, session: ReviewerSession, story_keys: Sequence[str]) -> dict[str, StoryState]:
        """Return the state of each of `story_keys`, which are on the screen of `session`."""
        self._queue.evictor.mark_shown(story_keys)
        query = """
            SELECT json_array(story, sum(post_count), (
                SELECT id FROM posts WHERE posts.story = stories.story ORDER BY sequence_number LIMIT 1
            )) FROM stories WHERE story IN (SELECT value FROM json_each(:keys)) GROUP BY story"""
        rows = self._database.select(tuple[str, int, str], query, keys=list(story_keys))
        posts_by_story = {story_key: (post_count, post_id) for story_key, post_count, post_id in rows}
        reviews = self._history.get_reviews_in_force(story_keys)
        lease_holders = self._get_other_leases(session)

        def get_state(story_key: str) -> StoryState:
            post_count, post_id = posts_by_story.get(story_key, (0, None))
            if review := reviews.get(story_key):
                return StoryState("reviewed", post_count, post_id, review.reviewer, review.label)
            if not post_count:
                return StoryState("gone", post_count, post_id)
            lease_holder = lease_holders.get(story_key)
            return StoryState("leased" if lease_holder else "pending", post_count, post_id, lease_holder)

        return {story_key: get_state(story_key) for story_key in story_keys}

    def _find_matches(self, queue_filter: QueueFilter, after_story_id: int) -> dict[int, int]:
        """Return a matching post's sequence number for each later pending story that has one, by story id.

        If only the view is filtered, every story matches, and the number is 0.
        """
        query = "SELECT story_id FROM pending_stories WHERE view = :view AND story_id > :after_story_id"
        story_ids = self._database.select(int, query, view=queue_filter.view, after_story_id=after_story_id)
        if queue_filter == QueueFilter(queue_filter.view):
            return dict.fromkeys(story_ids, 0)
        return self._queue.search_index.find_matches(
            story_ids,
            queue_filter.search_query,
            queue_filter.reason,
            normalize_platform(queue_filter.platform),
        )

    def _get_snapshot(self, snapshot_id: str) -> _Snapshot | None:
        with self._lock:
            return self._snapshots.get(snapshot_id)

    def _get_other_leases(self, session: ReviewerSession) -> dict[str, str]:
        """Return the reviewer who holds each story that a session other than `session` has leased."""
        with self._lock, self._leases.timer:  # This stops the clock, so no lease expires during the loop.
            return {
                story_key: holder.reviewer
                for holder, story_keys in self._leases.items()
                if holder != session
                for story_key in story_keys
            }

    def _build_rows(
        self, story_ids_by_row: list[tuple[int, ...]], matches: dict[int, int], leased_keys: Collection[str]
    ) -> list[QueueRow]:
        """Return the rows that still have a story which is pending and not in `leased_keys`."""
        query = f"""
            SELECT json_array(
                story_id, story, post_count, max_score, priority, flagged_at,
                json((SELECT json_array(id, verdict ->> 'text') {STORY_POSTS} ASC LIMIT 1))
            ) FROM json_each(:story_ids) CROSS JOIN pending_stories AS stories ON story_id = value"""
        with self._database.lock:
            stories = self._database.select(
                _Story, query, story_ids=list(chain.from_iterable(story_ids_by_row))
            )
            stories_by_id = {story.story_id: story for story in stories if story.key not in leased_keys}
            stories_by_row = [
                sorted(row_stories, key=lambda story: (-story.priority, story.story_id))
                for story_ids in story_ids_by_row
                if (row_stories := [stories_by_id[id_] for id_ in story_ids if id_ in stories_by_id])
            ]
            main_posts = self._select_main_posts([row[0].story_id for row in stories_by_row], matches)
        return list(map(_build_row, stories_by_row, main_posts, strict=True))

    def _select_main_posts(self, story_ids: list[int], matches: dict[int, int]) -> list[_MainStoryPosts]:
        query = f"""
            SELECT json_array(
                json((SELECT verdict {STORY_POSTS} ASC LIMIT 1)),
                json((SELECT json_group_array(substr(verdict ->> 'text', 1, {MAX_VARIANT_LENGTH})) FROM (
                    SELECT verdict {STORY_POSTS} DESC LIMIT {MAX_VARIANTS}
                ))),
                json((
                    SELECT verdict FROM posts WHERE sequence_number = value ->> 1 AND story = stories.story
                ))
            ) FROM json_each(:matches) CROSS JOIN stories ON story_id = value ->> 0 ORDER BY key"""
        page_matches = [(story_id, matches.get(story_id)) for story_id in story_ids]
        return self._database.select(_MainStoryPosts, query, matches=page_matches)


def _build_row(stories: list[_Story], main_posts: _MainStoryPosts) -> QueueRow:
    """`main_posts` belong to the first of `stories`."""
    first_text = main_posts.verdict.text[:MAX_VARIANT_LENGTH]
    return QueueRow(
        main_posts.verdict,
        [text for text in dict.fromkeys(reversed(main_posts.newest_texts)) if text != first_text],
        sum(story.post_count for story in stories),
        max(story.max_score for story in stories),
        datetime.fromtimestamp(min(story.flagged_at for story in stories), UTC),
        [Rewording(story.key, *story.first_post, story.post_count) for story in stories[1:]],
        main_posts.match,
    )
