"""Keeps the review queue within its limits on stories, age and size."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import batched

from lexgan_workers.reviews.database import INSERT_BATCH_SIZE, Database
from lexgan_workers.reviews.queue_schema import QueuedVerdict, get_ranking_score

# A view is trimmed only above this multiple of its capacity, so a new story has time to gain reposts.
TRIM_THRESHOLD_FACTOR = 1.1
# A story that was on a screen this recently is evicted last, so that it can be reviewed or restored.
SHOWN_WINDOW_SECONDS = 300
SHOWN_RESOLUTION_SECONDS = 10  # `shown_at` is updated at most this often.
MAX_DATABASE_BYTES = 2 * 2**30
SCORE_RANKED_VIEWS = ("flagged", "anomalous")


class QueueEvictor:
    """`evicted_count` counts the stories that left the queue without a review."""

    def __init__(self, database: Database, max_stories: int, retention_hours: float) -> None:
        self.evicted_count = 0
        self._database = database
        self._max_stories = max_stories
        self._retention_seconds = retention_hours * 3600
        self._trim_interval = max_stories * (TRIM_THRESHOLD_FACTOR - 1)  # In posts.
        self._untrimmed_post_count = 0

    def mark_shown(self, story_keys: Collection[str]) -> None:
        self._database.execute(
            f"""UPDATE stories SET shown_at = :now WHERE story IN (SELECT value FROM json_each(:keys))
            AND shown_at < :now - {SHOWN_RESOLUTION_SECONDS}""",
            now=time.time(),
            keys=list(story_keys),
        )

    def evict_expired_stories(self) -> None:
        self._evict_stories(
            "SELECT story_id FROM stories WHERE last_published_at < :cutoff",
            cutoff=time.time() - self._retention_seconds,
        )

    def find_overflow_ids(self, entries: Sequence[QueuedVerdict]) -> set[str]:
        """Return the ids of the new posts in `entries` that a trim would evict, which need not be stored.

        Each is the only post of an unknown story that ranks below a full view. `entries` must be enough
        for a trim, or else their stories have had no time to gain reposts.
        """
        if len(entries) < self._trim_interval:
            return set()
        cutoffs_by_view = self._select_priority_cutoffs()
        id_counts = Counter([entry.verdict.id for entry in entries])
        story_counts = Counter([entry.verdict.story for entry in entries])
        low_ranked_posts = [
            (verdict.id, verdict.story)
            for verdict, _, view, _ in entries
            if view in cutoffs_by_view
            and id_counts[verdict.id] == story_counts[verdict.story] == 1
            and get_ranking_score(verdict) <= cutoffs_by_view[view]
        ]
        query = """
            SELECT json_quote(key) FROM json_each(:stories_by_id) AS post
            WHERE NOT EXISTS (SELECT 1 FROM posts WHERE id = post.key)
            AND NOT EXISTS (SELECT 1 FROM stories WHERE story = post.value)
            AND NOT EXISTS (SELECT 1 FROM events WHERE story = post.value)"""
        return set(self._database.select(str, query, stories_by_id=dict(low_ranked_posts)))

    def trim_queue(self, new_post_count: int) -> None:
        """Apply the limits on stories and size, after `new_post_count` posts have been added."""
        self._untrimmed_post_count += new_post_count
        if self._untrimmed_post_count >= self._trim_interval:
            self._untrimmed_post_count = 0
            self._trim_views()
        self._trim_database()

    def _select_priority_cutoffs(self) -> dict[str, float]:
        """Return the lowest priority that fits in each view that is full of pending stories."""
        cutoffs_by_view = {}
        for view in SCORE_RANKED_VIEWS:
            stories = "FROM pending_stories WHERE view = :view"
            excess_count = (
                self._database.select_integer(f"SELECT count(*) {stories}", view=view) - self._max_stories
            )
            query = f"SELECT json_quote(priority) {stories} ORDER BY priority LIMIT 1 OFFSET :offset"
            if excess_count >= 0 and (
                cutoffs := self._database.select(float, query, view=view, offset=excess_count)
            ):
                cutoffs_by_view[view] = cutoffs[0]
        return cutoffs_by_view

    def _trim_views(self) -> None:
        """Evict from each full view, keeping recently shown stories, then pending ones, then by priority."""
        full_views = self._database.select(
            tuple[str, int],
            """SELECT json_array(view, count(*)) FROM stories
            WHERE (SELECT count(*) FROM stories) > :threshold GROUP BY view HAVING count(*) > :threshold""",
            threshold=self._max_stories * TRIM_THRESHOLD_FACTOR,
        )
        for view, story_count in full_views:
            self._evict_stories(
                """SELECT story_id FROM stories WHERE view = :view
                ORDER BY shown_at > :cutoff, reviewed_until <= unixepoch(), priority LIMIT :excess_count""",
                view=view,
                cutoff=time.time() - SHOWN_WINDOW_SECONDS,
                excess_count=story_count - self._max_stories,
            )

    def _trim_database(self) -> None:
        """While over the size limit, remove the largest story's oldest reposts, or else a whole story."""
        while self._database.get_size_bytes() > MAX_DATABASE_BYTES:
            query = "SELECT json_array(story, post_count) FROM stories ORDER BY post_count DESC LIMIT 1"
            if not (largest_stories := self._database.select(tuple[str, int], query)):
                return
            [(story_key, post_count)] = largest_stories
            if post_count > 1:
                self._database.execute(
                    """DELETE FROM posts WHERE sequence_number IN (
                        SELECT sequence_number FROM posts WHERE story = :story
                        ORDER BY sequence_number LIMIT :limit OFFSET 1
                    )""",
                    story=story_key,
                    limit=min(post_count // 2, INSERT_BATCH_SIZE),
                )
            else:
                self._evict_stories("SELECT story_id FROM stories ORDER BY priority LIMIT 1")

    def _evict_stories(self, query: str, **parameters: object) -> None:
        """Remove the stories whose ids `query` selects."""
        story_ids = self._database.select(int, query, **parameters)
        condition = "story_id IN (SELECT value FROM json_each(:ids))"
        for batch in batched(story_ids, INSERT_BATCH_SIZE, strict=False):
            with self._database.lock:
                self.evicted_count += self._database.select_integer(
                    f"SELECT count(*) FROM pending_stories WHERE {condition}", ids=list(batch)
                )
                self._database.execute(f"DELETE FROM stories WHERE {condition}", ids=list(batch))
