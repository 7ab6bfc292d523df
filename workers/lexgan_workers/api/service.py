"""The state behind the HTTP routes: the model, the review queue, the history and their threads."""

import sys
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from lexgan import Moderator
from lexgan.errors import LexganError
from lexgan.feeds.post import Post
from lexgan.inference.verdict import Verdict
from lexgan.text.story_key import compute_story_key
from lexgan_workers.actions.enforcer import EnforcementStats, Enforcer
from lexgan_workers.api.stats_service import StatsService
from lexgan_workers.background_thread import stop_threads
from lexgan_workers.claims.consumer import ClaimConsumer
from lexgan_workers.feedback.consumer import FeedbackConsumer
from lexgan_workers.feedback.deletion_worker import DeletionWorker
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.broker_probe import BrokerProbe
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.messages import DECODE_ERRORS
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.history_consumer import HistoryConsumer
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_consumer import ReviewQueueConsumer
from lexgan_workers.reviews.queue_pages import QueuePager
from lexgan_workers.reviews.reach import ReachEstimator
from lexgan_workers.reviews.writer import Decision, ReviewWriter
from lexgan_workers.settings import Settings
from lexgan_workers.stats.report import StatsReport
from lexgan_workers.storage.deletions import (
    PostReference,
    get_post_reference,
    is_same_platform,
    parse_post_time,
)
from lexgan_workers.storage.model_reloader import ModelReloader
from lexgan_workers.storage.retraining_reports import ReportReader, RetrainingReport
from lexgan_workers.storage.rollback_watcher import RollbackWatcher
from lexgan_workers.storage.verdict_cache import VerdictCache

# How long a review waits for the queue's rebuild, which tells whether the post was deleted.
QUEUE_REBUILD_TIMEOUT_SECONDS = 10
# After each socket or SQLite call, a request waits up to this long for a busy thread to release the
# interpreter lock. Python's default is 0.005.
THREAD_SWITCH_INTERVAL_SECONDS = 0.0005


class QueueNotReadyError(LexganError):
    def __init__(self) -> None:
        super().__init__("the queue is being rebuilt from Kafka")


@dataclass(frozen=True)
class ServiceStats:
    """A snapshot of the service, for the metrics."""

    pending_story_counts: dict[str, int]  # by view
    evicted_story_count: int
    failure_counts: dict[str, int]  # by background task
    active_review_count: int
    latest_retraining_report: RetrainingReport | None
    enforcement: EnforcementStats
    report: StatsReport | None  # None during the rebuild


class ModerationService:
    """Owns the HTTP replica's model, review queue and clients. Its background threads run until `close`."""

    def __init__(self, settings: Settings, moderator: Moderator) -> None:
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
        self._model_reloader = ModelReloader(settings, moderator)
        self._feedback_consumer = FeedbackConsumer(settings, self._model_reloader.set_lessons)
        self._claim_consumer = ClaimConsumer(settings, self._model_reloader.set_claims)
        self._report_reader = ReportReader(settings)
        self._verdict_cache = VerdictCache(settings)
        self.history = ReviewHistory(settings.feedback_days)
        self.queue = ReviewQueue(self.history, settings.queue_stories, settings.queue_hours)
        self.pager = QueuePager(self.queue, self.history)
        self.writer = ReviewWriter(settings, self.history, self.queue, self._feedback_consumer.table)
        self.reach_estimator = ReachEstimator(settings, self.queue)
        self.broker_probe = BrokerProbe(settings, settings.feedback_topic)
        self.stats_service = StatsService(settings, self.queue, self.history, self.moderate)
        self._enforcer = Enforcer(settings, self.queue)
        self._threads = (
            self._report_reader,
            self._model_reloader,
            self._feedback_consumer,
            self._claim_consumer,
            self.reach_estimator,
            self.broker_probe,
            HistoryConsumer(settings, self.history, self._feedback_consumer, self.writer),
            ReviewQueueConsumer(settings, self.queue, self.history, self.stats_service.ledger.add_verdicts),
            self.stats_service.spread_consumer,
            DeletionWorker(
                settings, self._feedback_consumer, self.queue.deletion_history, self.queue.get_story_posts
            ),
            RollbackWatcher(settings, self.queue.exclude_models),
            *self._enforcer.threads,
        )
        for thread in self._threads:
            thread.start()

    @property
    def model_version(self) -> str:
        return self._model_reloader.moderator.version

    def moderate(self, posts: list[Post]) -> list[Verdict]:
        """Return a verdict for each post, first waiting for all reviews and claims to be read."""
        self._feedback_consumer.require_ready()
        self._claim_consumer.require_ready()
        return self._model_reloader.moderator.moderate(posts)

    def find_verdict(self, post_id: str) -> Verdict | None:
        """Return the verdict of `post_id` from Redis or the queue, or None if it is unknown or deleted.

        Redis has the version that was processed last. If that one passed, the queue's other version of the
        post prevails, because the queue orders versions by their input timestamps.
        """
        queued_verdicts = self.queue.find_verdicts(post_id) if self.queue.caught_up.is_set() else []
        verdict = self._get_cached_verdict(post_id)
        if not verdict or self.queue.deletion_history.matches(get_post_reference(verdict)):
            return next(iter(queued_verdicts), None)
        other_versions = (
            queued
            for queued in queued_verdicts
            if queued.platform == verdict.platform and queued.text != verdict.text
        )
        return next(other_versions, verdict) if verdict.decision == "passed" else verdict

    def require_queue(self) -> None:
        """Raise QueueNotReadyError while the queue and the history are being rebuilt."""
        if not self.queue.caught_up.is_set():
            raise QueueNotReadyError

    def wait_for_queue(self) -> None:
        """Call `require_queue` after waiting up to `QUEUE_REBUILD_TIMEOUT_SECONDS` for the rebuild."""
        self.queue.caught_up.wait(QUEUE_REBUILD_TIMEOUT_SECONDS)
        self.require_queue()

    def require_writable(self) -> None:
        """Raise QueueNotReadyError or BrokerError if a review can't be recorded now."""
        self.wait_for_queue()
        if not self.broker_probe.is_reachable:
            raise BrokerError("Kafka is not responding")

    def review_post(
        self, decision: Decision, post: PostReference, text: str, model_version: str | None
    ) -> FeedbackRecord:
        """Call `ReviewWriter.review_post`, completing `post` and `model_version` from the post's verdict.

        Without a verdict that has the post's id, its platform and the story of `text`, `model_version`
        defaults to the live version.
        """
        story_key = compute_story_key(text)
        if verdict := self._find_reviewed_verdict(post, text, story_key):
            platform = post.platform or verdict.platform
            author_id = post.author_id or verdict.author_id
            post = PostReference(post.id, platform, author_id, parse_post_time(verdict.created_at))
        model_version = model_version or (verdict.model if verdict else self.model_version)
        record = decision.create_record(post, text, story_key, model_version)
        return self.writer.review_post(decision, record, post)

    def get_stats(self) -> ServiceStats:
        return ServiceStats(
            pending_story_counts=self.pager.count_pending_stories(),
            evicted_story_count=self.queue.evictor.evicted_count,
            failure_counts={thread.task_name: thread.failure_count for thread in self._threads},
            active_review_count=len(self._feedback_consumer.table),
            latest_retraining_report=self._report_reader.latest_report,
            enforcement=self._enforcer.get_stats(),
            report=self.stats_service.create_report(read_posts=False)
            if self.stats_service.is_ready
            else None,
        )

    def close(self) -> None:
        stop_threads(self._threads)
        self.writer.close()
        self.history.close()
        self._verdict_cache.close()

    def _get_cached_verdict(self, post_id: str) -> Verdict | None:
        with suppress(*DECODE_ERRORS):
            return msgspec.json.decode(self._verdict_cache.get_verdict(post_id) or b"", type=Verdict)
        return None

    def _find_reviewed_verdict(self, post: PostReference, text: str, story_key: str) -> Verdict | None:
        def is_reviewed_verdict(verdict: Verdict) -> bool:
            has_same_text = verdict.story == story_key or verdict.text.startswith(text)
            return has_same_text and is_same_platform(verdict.platform, post.platform)

        if queued_verdict := next(filter(is_reviewed_verdict, self.queue.find_verdicts(post.id)), None):
            return queued_verdict
        verdict = self._get_cached_verdict(post.id)
        return verdict if verdict and is_reviewed_verdict(verdict) else None
