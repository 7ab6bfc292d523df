"""Assembling the statistics from the ledger, the review history, the queue and the replicas' story counts."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import structlog
from kafka.errors import KafkaError
from msgspec.structs import asdict

from lexgan.errors import LexganError
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.kafka.topic_reader import TopicReader, open_topic_reader
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_schema import QueuedVerdict
from lexgan_workers.settings import Settings
from lexgan_workers.stats.aggregation import compute_ledger_stats
from lexgan_workers.stats.ledger import VerdictLedger
from lexgan_workers.stats.post_lookup import read_story_post
from lexgan_workers.stats.report import Backlog, LedgerStats, SpreadingStory, StatsReport
from lexgan_workers.stats.spread_consumer import SpreadConsumer
from lexgan_workers.stats.spread_table import StorySpread

MAX_SOURCES_PER_STORY = 3
MAX_TEXT_LENGTH = 1000
# Ledger statistics that took more CPU time than this are reused for `CACHE_FACTOR` times that duration.
MIN_CACHED_CPU_SECONDS = 0.2
CACHE_FACTOR = 20

log = structlog.get_logger()


class StatsNotReadyError(LexganError):
    def __init__(self) -> None:
        super().__init__("the statistics are being rebuilt from Kafka")


class StatsService:
    """The caller runs `spread_consumer`, and passes the queue's verdict records to `ledger`."""

    def __init__(
        self,
        settings: Settings,
        queue: ReviewQueue,
        history: ReviewHistory,
        moderate: Callable[[list[Post]], list[Verdict]],
    ) -> None:
        self.ledger = VerdictLedger(settings)
        self.spread_consumer = SpreadConsumer(settings)
        self._settings = settings
        self._queue = queue
        self._history = history
        self._moderate = moderate
        self._decoder = settings.create_decoder()
        self._cache_lock = threading.Lock()
        self._cached_stats: LedgerStats | None = None
        self._cached_until = 0.0

    @property
    def is_ready(self) -> bool:
        return self._queue.caught_up.is_set() and self.spread_consumer.caught_up.is_set()

    def create_report(self, read_posts: bool) -> StatsReport:
        """Return the statistics, or raise StatsNotReadyError.

        With `read_posts`, first read from Kafka a post of each spreading story that the queue lacks, and add
        it to the queue's unlisted view. That gives the story its text, and lets a moderator open it.
        """
        if not self.is_ready:
            raise StatsNotReadyError
        spreads = self.spread_consumer.table.rank_stories(self._settings.spreading_stories)
        if read_posts:
            self._queue_missing_stories(spreads)
        ledger_stats = self._get_ledger_stats()
        now = time.time()
        backlogs = {
            view: Backlog(story_count, flagged_at and round(max(now - flagged_at, 0), 1))
            for view, (story_count, flagged_at) in self._queue.get_backlog().items()
        }
        return StatsReport(
            **asdict(ledger_stats),
            at=datetime.fromtimestamp(now, UTC),
            backlog=backlogs,
            spreading=self._describe_stories(spreads),
        )

    def _get_ledger_stats(self) -> LedgerStats:
        with self._cache_lock:
            if self._cached_stats is None or time.monotonic() >= self._cached_until:
                started_at = time.thread_time()
                reviews = self._history.iterate_current_reviews()
                self._cached_stats = compute_ledger_stats(
                    self.ledger.take_snapshot(), reviews, self._is_queued
                )
                if (cpu_seconds := time.thread_time() - started_at) > MIN_CACHED_CPU_SECONDS:
                    self._cached_until = time.monotonic() + CACHE_FACTOR * cpu_seconds
            return self._cached_stats

    def _is_queued(self, story_key: str) -> bool:
        return self._queue.count_story_posts(story_key) > 0

    def _queue_missing_stories(self, spreads: Sequence[StorySpread]) -> None:
        """A Kafka error leaves the stories without text, and doesn't fail the report."""
        if not (missing_spreads := [spread for spread in spreads if not self._is_queued(spread.story)]):
            return
        try:
            with open_topic_reader(self._settings, replace_corrupt_batches=True) as reader:
                for spread in missing_spreads:
                    self._queue_story(reader, spread)
        except (BrokerError, KafkaError) as error:
            log.warning("spreading_story_unreadable", exc_info=error)

    def _queue_story(self, reader: TopicReader, spread: StorySpread) -> None:
        """Add the story's newest post that the queue accepts. The queue refuses a deleted post."""
        sources = [source for source in spread.sources if source.topic == self._settings.input_topic]
        for source in sources[:MAX_SOURCES_PER_STORY]:
            if timed_post := read_story_post(reader, self._decoder, spread.story, source):
                post, published_at = timed_post
                [verdict] = self._moderate([post])
                self._queue.add_verdicts([QueuedVerdict(verdict, published_at, "unlisted")])
                if self._is_queued(spread.story):
                    return

    def _describe_stories(self, spreads: Sequence[StorySpread]) -> list[SpreadingStory]:
        story_keys = [spread.story for spread in spreads]
        summaries = self._queue.get_story_summaries(story_keys)
        reviews = self._history.get_reviews_in_force(story_keys)
        stories = []
        for spread in spreads:
            verdict = summaries[spread.story].verdict if spread.story in summaries else None
            review = reviews.get(spread.story)
            stories.append(
                SpreadingStory(
                    spread.story,
                    posts_per_minute=round(spread.posts_per_minute, 1),
                    posts=sum(spread.post_counts),
                    posts_by_minute=spread.post_counts,
                    id=verdict.id if verdict else None,
                    text=verdict.text[:MAX_TEXT_LENGTH] if verdict else None,
                    decision=verdict.decision if verdict else None,
                    review=review.action if review else None,
                )
            )
        return stories
