"""The stream's thread, which polls, decodes, scores, publishes and commits."""

import time
from functools import partial

import structlog

from lexgan import Moderator
from lexgan_workers.background_thread import STOP_TIMEOUT_SECONDS, RetryingThread, stop_threads
from lexgan_workers.claims.consumer import ClaimConsumer
from lexgan_workers.feedback.consumer import FeedbackConsumer
from lexgan_workers.feedback.deletion_consumer import DeletionConsumer
from lexgan_workers.kafka.group_consumer import ConsumerConfig, ConsumerLag, PollResult
from lexgan_workers.kafka.replay_group import ReplayOffsetRenewer
from lexgan_workers.kafka.session import KafkaSession, KafkaSessionFactory, uses_transactions
from lexgan_workers.settings import Settings
from lexgan_workers.stats.audit import AuditRateLimiter
from lexgan_workers.stats.spread_counter import SpreadPublisher
from lexgan_workers.storage.model_reloader import ModelReloader
from lexgan_workers.storage.score_cache import ScoreCache
from lexgan_workers.stream.crash_isolation import CrashIsolator
from lexgan_workers.stream.edit_tracker import EditTracker
from lexgan_workers.stream.error_isolation import ErrorIsolator
from lexgan_workers.stream.format_check import TopicFormatCheck, UnreadableTopicError
from lexgan_workers.stream.pipeline import BatchPipeline, ProcessedBatch
from lexgan_workers.stream.status import StreamStats

# A poll that takes several batches is abandoned after this long, well within `max_poll_interval_ms`.
MAX_POLL_PROCESSING_SECONDS = 5

log = structlog.get_logger()


class StreamProcessor(RetryingThread):
    """One member of the consumer group. It owns the threads that update its model, feedback and claims."""

    def __init__(self, settings: Settings, moderator: Moderator) -> None:
        super().__init__("stream")
        self._settings = settings
        self._model_reloader = ModelReloader(settings, moderator)
        self._feedback_consumer = FeedbackConsumer(settings, self._model_reloader.set_lessons)
        self._claim_consumer = ClaimConsumer(settings, self._model_reloader.set_claims)
        self._decoder = settings.create_decoder()
        self._session_factory = KafkaSessionFactory(
            settings,
            ConsumerConfig.from_settings(settings),
            settings.output_topics,
            transactional=uses_transactions(settings),
        )
        self._deletion_consumer = DeletionConsumer(settings)
        self._score_cache = ScoreCache(settings, self._deletion_consumer.history)
        self._audit_limiter = AuditRateLimiter(settings.audit_sample_rate)
        self._edit_tracker = EditTracker(settings)
        self._spread_publisher = SpreadPublisher(settings)
        self._format_check = TopicFormatCheck(settings.input_topic)
        self._error_isolator = ErrorIsolator(settings.batch_size)
        self._crash_isolator = CrashIsolator(self._error_isolator)
        self.stats = StreamStats(
            settings.stall_seconds, lambda: self._model_reloader.moderator.version, settings.max_flag_rate
        )

    def run(self) -> None:
        threads = (
            ReplayOffsetRenewer(self._settings),
            self._model_reloader,
            self._feedback_consumer,
            self._claim_consumer,
            self._deletion_consumer,
            self._edit_tracker,
            self._spread_publisher,
        )
        for thread in threads:
            thread.start()
        try:
            super().run()
        finally:
            stop_threads(threads)
            self._score_cache.close()

    def run_until_stopped(self) -> None:
        self._feedback_consumer.require_ready()
        self._claim_consumer.require_ready()
        with self._session_factory.open_session() as session:
            while not self.stop_requested.is_set():
                if poll_result := session.consumer.poll():
                    self._process_poll_result(poll_result, session)
                    continue
                session.committer.finish_commit()
                if session.consumer.confirm_idle():
                    self.stats.record_lag(ConsumerLag(partition_count=session.consumer.partition_count))
                    self.stats.record_progress()

    def _process_poll_result(self, poll_result: PollResult, session: KafkaSession) -> None:
        """Commit `poll_result` in one batch, or in several if it is expensive or may have a bad record.

        With a backlog, the last commit continues while the next poll is processed. Without one, the next
        poll waits for it, so that the next commit includes the records that arrive meanwhile.
        """
        self._error_isolator.require_confirmed_corruption(poll_result.records)
        polled_count = len(poll_result.records)
        deadline = time.monotonic() + MAX_POLL_PROCESSING_SECONDS
        while True:
            record_count = self._process_batch(poll_result, session)
            poll_result = poll_result._replace(records=poll_result.records[record_count:])
            if not poll_result.records or time.monotonic() > deadline or self.stop_requested.is_set():
                break
        session.consumer.seek_back(poll_result.records)
        lag = session.consumer.measure_lag()
        self.stats.record_lag(lag)
        if lag.record_count < polled_count:
            session.committer.finish_commit()

    def _process_batch(self, poll_result: PollResult, session: KafkaSession) -> int:
        """Process the leading records of `poll_result`, start their commit, and return their number."""
        start_time = time.monotonic()
        moderator = self._model_reloader.moderator  # Read once, so that one model scores the whole batch.
        pipeline = BatchPipeline(
            self._settings,
            self._decoder,
            moderator,
            self._score_cache,
            session.producer.size_limits,
            self._audit_limiter.rate,
            self._edit_tracker,
        )
        batch, checkpoints = self._crash_isolator.process_records(poll_result, session, pipeline)
        session.committer.finish_commit()
        if not session.consumer.format_verified and self._format_check.check_batch(batch.decoded):
            session.consumer.mark_format_verified()

        self.stats.record_commit_attempt()
        poll_result = poll_result._replace(checkpoints=checkpoints)
        record_commit = partial(self._record_commit, batch, poll_result, session, moderator, start_time)
        session.start_commit(poll_result, batch.routed.messages_by_topic, record_commit)
        return len(batch.decoded.records)

    def _record_commit(
        self,
        batch: ProcessedBatch,
        poll_result: PollResult,
        session: KafkaSession,
        moderator: Moderator,
        start_time: float,
    ) -> None:
        """Apply the side effects of the committed `batch`. This runs on the stream's thread."""
        self._score_cache.enqueue_write(batch.lookup.entries_to_store, batch.routed.verdict_messages)
        if not session.consumer.format_verified:
            self._format_check.record_commit(batch.decoded)
        self._audit_limiter.record_posts(len(batch.decoded.posts))
        if self._settings.spreading_stories:
            self._spread_publisher.counter.record_batch(batch.decoded.posts, batch.lookup.scores)
        self.stats.record_commit(batch, moderator.model, poll_result.expired_offset_count)
        self.stats.record_latency(batch.decoded.records, batch.seconds, time.monotonic() - start_time)

    def handle_error(self, error: Exception) -> None:
        """Stop if the input topic is unreadable, which no retry would fix, or else count an interruption."""
        if isinstance(error, UnreadableTopicError):
            self.stats.record_fatal_error(error)
            self.stop_requested.set()
        else:
            self.stats.record_interruption(error)

    def stop(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> None:
        """Finish the current batch and leave the consumer group, waiting up to `timeout_seconds`."""
        super().stop(timeout_seconds)
        log.info("stream_stopped", **self.stats.get_status().counts)
