"""The review queue: the recent flagged, anomalous and sampled posts, by story."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import batched, compress
from typing import NamedTuple, get_args

from msgspec.structs import replace

from lexgan.inference.verdict import Verdict
from lexgan.text.normalization import normalize_texts
from lexgan.text.story_key import compute_story_keys
from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.formats.review_event import ReviewEvent, View
from lexgan_workers.reviews.database import INSERT_BATCH_SIZE
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue_eviction import QueueEvictor
from lexgan_workers.reviews.queue_schema import POST_COLUMNS, SCHEMA, QueuedVerdict, build_post_row
from lexgan_workers.reviews.search_index import SearchIndex
from lexgan_workers.stats.audit import compute_audit_priority
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet, PostReference

VIEWS: tuple[View, ...] = get_args(View)
LISTED_VIEWS = tuple(view for view in VIEWS if view != "unlisted")
ADMISSION_BATCH_SIZE = 2000
MAX_POST_COUNT_PER_QUERY = 2000

_FIRST_POST_NUMBERS = """
    SELECT (SELECT sequence_number FROM posts WHERE story = value ORDER BY sequence_number LIMIT 1)
    FROM json_each(:keys)"""


class Backlog(NamedTuple):
    """The number of a view's stories that await review, and the Unix time of the oldest one's first flag."""

    story_count: int = 0
    oldest_flagged_at: float | None = None


class StorySummary(NamedTuple):
    """A story's oldest post, with its view and the Unix time of the story's first flag in that view."""

    verdict: Verdict
    view: View
    flagged_at: float


class ReviewQueue:
    """A thread-safe store of posts, in the database of `history`, which tells the stories that are pending.

    A reviewed story is kept, so that its review can be undone. Until `caught_up` is set, the queue may
    contain posts that have been deleted.
    """

    def __init__(self, history: ReviewHistory, max_stories: int, retention_hours: float) -> None:
        self.database = history.database
        self.database.register_function(compute_audit_priority)
        self.database.execute_script(SCHEMA)
        self.search_index = SearchIndex(self.database)
        self.caught_up = threading.Event()
        self.deletion_history = DeletionHistory()
        self.evictor = QueueEvictor(self.database, max_stories, retention_hours)
        self._excluded_models: frozenset[str] = frozenset()
        self._listeners: list[Callable[[list[Verdict]], None]] = []

    def add_listener(self, listener: Callable[[list[Verdict]], None]) -> None:
        """Call `listener` with each batch of verdicts after it is stored. A post may be repeated."""
        self._listeners.append(listener)

    def add_verdicts(self, entries: Iterable[QueuedVerdict]) -> None:
        """Add `entries`, except deleted posts, repeated deliveries, and versions that have been edited."""
        for batch in batched(entries, ADMISSION_BATCH_SIZE, strict=False):
            keyed_entries = _update_story_keys(batch)
            overflow_ids = self.evictor.find_overflow_ids(keyed_entries)
            for insert_batch in batched(keyed_entries, INSERT_BATCH_SIZE, strict=False):
                verdicts = self._insert_entries(insert_batch, overflow_ids)
                for listener in self._listeners:
                    listener(verdicts)
                self.evictor.trim_queue(len(insert_batch))

    def delete_posts(self, notices: Sequence[DeleteNotice]) -> None:
        """Remove the posts that `notices` match, and add `notices` to `deletion_history`."""
        self.deletion_history.add_notices(notices)
        for batch in batched(notices, INSERT_BATCH_SIZE, strict=False):
            deletions = DeletionSet(batch)
            with self.database.lock:
                candidates = self._select_post_references("id", deletions.notices_by_post_id)
                account_posts = self._select_post_references("author_id", deletions.notices_by_account_id)
                self._remember_deleted_posts(filter(deletions.matches, account_posts.values()))
                candidates |= account_posts
                self.database.execute(
                    "DELETE FROM posts WHERE sequence_number IN (SELECT value FROM json_each(:numbers))",
                    numbers=[number for number, post in candidates.items() if deletions.matches(post)],
                )

    def exclude_models(self, versions: frozenset[str]) -> None:
        """Remove and refuse the unreviewed posts that only a model in `versions` put in the queue."""
        with self.database.lock:
            self._excluded_models = versions
            self.database.execute(
                """DELETE FROM posts WHERE (story, view) IN (
                    SELECT story, view FROM pending_stories WHERE view != 'audit'
                ) AND model IN (SELECT value FROM json_each(:versions))
                AND coalesce(reason, 'classifier') = 'classifier'""",
                versions=versions,
            )

    def get_backlog(self) -> dict[str, Backlog]:
        """Return the backlog of each listed view."""
        query = """
            SELECT (SELECT json_array(count(*), min(flagged_at)) FROM pending_stories WHERE view = value)
            FROM json_each(:views) ORDER BY key"""
        return dict(
            zip(LISTED_VIEWS, self.database.select(Backlog, query, views=list(LISTED_VIEWS)), strict=True)
        )

    def find_verdicts(self, post_id: str) -> list[Verdict]:
        """Return the verdict of `post_id` on each platform, newest first."""
        query = "SELECT verdict FROM posts WHERE id = :id ORDER BY sequence_number DESC"
        return self.database.select(Verdict, query, id=post_id)

    def find_story_keys(self, search_query: str) -> list[str]:
        """Return the stories that are in the history, and have a post which matches `search_query`."""
        query = """
            SELECT json_array(story_id, story) FROM stories
            WHERE EXISTS (SELECT 1 FROM events WHERE events.story = stories.story)"""
        keys_by_id = dict(self.database.select(tuple[int, str], query))
        return [keys_by_id[id_] for id_ in self.search_index.find_matches(keys_by_id, search_query)]

    def get_story_summaries(self, story_keys: Collection[str]) -> dict[str, StorySummary]:
        """Return the summary of each of `story_keys` that has a post."""
        query = f"""
            SELECT json_array(json(verdict), view, flagged_at) FROM posts JOIN stories USING (story, view)
            WHERE sequence_number IN ({_FIRST_POST_NUMBERS})"""
        summaries = self.database.select(StorySummary, query, keys=list(story_keys))
        return {summary.verdict.story: summary for summary in summaries}

    def get_story_texts(self, story_keys: Collection[str], max_length: int) -> dict[str, str]:
        """Return the start of the oldest post's text for each of `story_keys` that has a post."""
        query = f"""
            SELECT json_array(story, substr(verdict ->> 'text', 1, :length)) FROM posts
            WHERE sequence_number IN ({_FIRST_POST_NUMBERS})"""
        return dict(self.database.select(tuple[str, str], query, keys=list(story_keys), length=max_length))

    def filter_queued_stories(self, story_keys: Collection[str]) -> set[str]:
        """Return those of `story_keys` that have a post in any view."""
        query = "SELECT json_quote(story) FROM stories WHERE story IN (SELECT value FROM json_each(:keys))"
        return set(self.database.select(str, query, keys=list(story_keys)))

    def filter_flagged_stories(self, story_keys: Collection[str]) -> set[str]:
        """Return those of `story_keys` that are in the flagged view, reviewed or not."""
        query = """
            SELECT json_quote(story) FROM stories
            WHERE story IN (SELECT value FROM json_each(:keys)) AND view = 'flagged'
        """
        return set(self.database.select(str, query, keys=list(story_keys)))

    def count_story_posts(self, story_key: str) -> int:
        query = "SELECT sum(post_count) FROM stories WHERE story = :story"
        return self.database.select_integer(query, story=story_key)

    def get_story_posts(self, story_key: str, offset: int, limit: int) -> list[Verdict]:
        """Return a page of the verdicts of a story's posts in all views, oldest first."""
        query = """
            SELECT verdict FROM posts INDEXED BY posts_by_story WHERE story = :story
            ORDER BY sequence_number LIMIT :limit OFFSET :offset"""
        return self.database.select(Verdict, query, story=story_key, limit=limit, offset=offset)

    def iterate_story_posts(self, story_key: str) -> Iterator[Verdict]:
        """Yield the verdicts of all of a story's posts, oldest first, in bounded memory."""
        query = f"""
            SELECT json_array(sequence_number, json(verdict)) FROM posts INDEXED BY posts_by_story
            WHERE story = :story AND sequence_number > :after
            ORDER BY sequence_number LIMIT {MAX_POST_COUNT_PER_QUERY}"""
        last_number = 0
        while rows := self.database.select(tuple[int, Verdict], query, story=story_key, after=last_number):
            yield from (verdict for _, verdict in rows)
            last_number = rows[-1][0]

    def count_posts_by_review(self, events: Sequence[ReviewEvent]) -> list[int]:
        """Return `count_flagged_posts` for each of `events`."""
        query = """
            SELECT (SELECT count(*) FROM posts WHERE lesson = value ->> 0 AND published_at >= value ->> 1)
            FROM json_each(:lessons) ORDER BY key"""
        return self.database.select(int, query, lessons=list(map(_get_lesson_and_time, events)))

    def count_flagged_posts(self, cause: ReviewEvent | str) -> int:
        """Return the number of posts that a review, or the claim with the id `cause`, has flagged."""
        condition, parameters = _build_cause_condition(cause)
        return self.database.select_integer(f"SELECT count(*) FROM posts WHERE {condition}", **parameters)

    def get_flagged_posts(self, cause: ReviewEvent | str, offset: int, limit: int) -> list[Verdict]:
        """Return a page of the posts that `count_flagged_posts` counts, newest first."""
        condition, parameters = _build_cause_condition(cause)
        query = f"""
            SELECT verdict FROM posts WHERE {condition}
            ORDER BY published_at DESC, sequence_number DESC LIMIT :limit OFFSET :offset"""
        return self.database.select(Verdict, query, limit=limit, offset=offset, **parameters)

    def _insert_entries(self, entries: Sequence[QueuedVerdict], overflow_ids: set[str]) -> list[Verdict]:
        """Return the verdicts that are neither deleted nor excluded, and insert those that don't overflow."""
        posts = [entry.get_post_reference() for entry in entries]
        with self.database.lock:
            deleted_flags = self.deletion_history.match_posts(posts)
            self._remember_deleted_posts(compress(posts, deleted_flags))
            accepted = [
                (entry, post)
                for entry, post, is_deleted in zip(entries, posts, deleted_flags, strict=True)
                if not (is_deleted or self._is_excluded(entry))
            ]
            rows = [build_post_row(entry, post) for entry, post in accepted if post.id not in overflow_ids]
            self.database.insert_rows(POST_COLUMNS, rows)
            self.evictor.evicted_count += len(accepted) - len(rows)
        return [entry.verdict for entry, _ in accepted]

    def _is_excluded(self, entry: QueuedVerdict) -> bool:
        verdict = entry.verdict
        is_model_decision = verdict.decision != "passed" and verdict.reason in (None, "classifier")
        return is_model_decision and verdict.model in self._excluded_models

    def _select_post_references(self, column: str, values: Collection[str]) -> dict[int, PostReference]:
        """Return the posts whose `column` is in `values`, by sequence number."""
        query = f"""
            SELECT json_array(sequence_number, id, nullif(platform, ''), author_id, posted_at) FROM posts
            WHERE {column} IN (SELECT value FROM json_each(:values))"""
        rows = self.database.select(
            tuple[int, str, str | None, str | None, float], query, values=list(values)
        )
        return {row[0]: PostReference(*row[1:]) for row in rows}

    def _remember_deleted_posts(self, posts: Iterable[PostReference]) -> None:
        """Add the ids of deleted accounts' `posts` to the history, because a review may omit the author.

        A known id without a platform is skipped: its new notice would match the posts of every platform.
        """
        history = self.deletion_history
        notices = [
            DeleteNotice(post.id, post.platform)
            for post in posts
            if post.author_id and (post.platform or not history.matches(PostReference(post.id)))
        ]
        history.add_notices(notices)


def _update_story_keys(entries: Sequence[QueuedVerdict]) -> list[QueuedVerdict]:
    """Give each verdict the key that a review of its text has. An earlier release's key may differ."""
    texts = [entry.verdict.text for entry in entries]
    story_keys = compute_story_keys(texts, normalize_texts(texts))
    return [
        entry if entry.verdict.story == key else entry._replace(verdict=replace(entry.verdict, story=key))
        for entry, key in zip(entries, story_keys, strict=True)
    ]


def _build_cause_condition(cause: ReviewEvent | str) -> tuple[str, dict[str, object]]:
    if isinstance(cause, str):
        return "claim_id = :claim_id", {"claim_id": cause}
    lesson, start_time = _get_lesson_and_time(cause)
    return "lesson = :lesson AND published_at >= :start_time", {"lesson": lesson, "start_time": start_time}


def _get_lesson_and_time(event: ReviewEvent) -> tuple[str | None, float]:
    """Return the lesson name that the verdicts flagged by `event` have, and the Unix time of `event`."""
    return event.id if event.action == "confirmed" else None, event.created_at.timestamp()
