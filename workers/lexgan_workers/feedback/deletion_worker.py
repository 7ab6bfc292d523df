"""The thread that removes deleted posts' text from the feedback topic, the archive and Redis."""

import time
from collections.abc import Callable

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.feedback.consumer import FeedbackConsumer
from lexgan_workers.feedback.topic_cleaner import FeedbackTopicCleaner, StoryPostGetter
from lexgan_workers.formats.delete_notice import DeleteNotice, decode_delete_notices
from lexgan_workers.kafka.admin import fetch_segment_roll_interval_ms
from lexgan_workers.kafka.group_consumer import ConsumerConfig
from lexgan_workers.kafka.offsets import Checkpoints
from lexgan_workers.kafka.session import KafkaSession, KafkaSessionFactory
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.cleanup import delete_abandoned_files
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet
from lexgan_workers.storage.object_store import StoreError, open_object_store
from lexgan_workers.storage.redis_client import CacheError
from lexgan_workers.storage.verdict_cache import VerdictCache

NOTICE_BATCH_SIZE = 20_000
# The minimum delay after a failed or small batch. Each batch lists the archive, and an account's notice
# scans Redis, so the delay is also `BATCH_DELAY_FACTOR` times the batch's duration, up to the maximum.
MIN_BATCH_DELAY_SECONDS = 2
MAX_BATCH_DELAY_SECONDS = 20
BATCH_DELAY_FACTOR = 5
# The time for the feedback table to read the cleaner's records, which would otherwise be published again.
FEEDBACK_READ_DELAY_SECONDS = 1
STORE_CLEANUP_INTERVAL_SECONDS = 60
MAX_PENDING_NOTICES = 1_000_000  # Per storage backend.

type DeleteFunction = Callable[[DeletionSet], None]


def create_deletion_consumer_config(settings: Settings) -> ConsumerConfig:
    """Return the config for consuming delete notices.

    They have a dedicated consumer group, so that no notice is missed while lexgan is down.
    """
    return ConsumerConfig(
        topic=settings.deleted_topic,
        group_id=f"{settings.group}-forget",
        start_position="earliest",
        batch_size=NOTICE_BATCH_SIZE,
    )


class DeletionWorker(RetryingThread):
    """Consumes delete notices, and deletes the posts from each storage backend.

    An unreachable backend does not block the others. Offsets are committed only when no backend has
    pending notices. Reviews and archive files that appear after their notice are checked against `history`.
    A deleted post's review gets the text of another post from `get_story_posts`.
    """

    def __init__(
        self,
        settings: Settings,
        feedback_consumer: FeedbackConsumer,
        history: DeletionHistory,
        get_story_posts: StoryPostGetter,
    ) -> None:
        super().__init__("deletion")
        self._settings = settings
        self._feedback_consumer = feedback_consumer
        self._history = history
        self._get_story_posts = get_story_posts
        self._session_factory = KafkaSessionFactory(
            settings,
            create_deletion_consumer_config(settings),
            [settings.feedback_topic],
            transactional=False,
        )
        self._verdict_cache = VerdictCache(settings)
        self._delete_functions: list[DeleteFunction] = [self._delete_verdicts]
        self._object_store = open_object_store(settings)
        self._archive = Archive(self._object_store) if self._object_store else None
        if self._archive:
            self._delete_functions.append(self._archive.delete_posts)
        self._uncommitted_checkpoints: Checkpoints = {}
        self._pending_notices: dict[DeleteFunction, list[DeleteNotice]] = {}
        self._next_store_cleanup_at = 0.0

    def run_until_stopped(self) -> None:
        self._feedback_consumer.require_ready()
        self._uncommitted_checkpoints = {}
        self._pending_notices = {function: [] for function in self._delete_functions}
        feedback_topic = self._settings.feedback_topic
        roll_interval_ms = fetch_segment_roll_interval_ms(self._settings, feedback_topic)
        cleaner = FeedbackTopicCleaner(
            self._feedback_consumer.table, self._history, self._get_story_posts, roll_interval_ms
        )
        with self._session_factory.open_session() as session:
            while not self.stop_requested.is_set():
                notices = self._poll_notices(session)
                started_at = time.monotonic()
                if feedback_messages := cleaner.create_messages(DeletionSet(notices)):
                    session.producer.publish(feedback_topic, feedback_messages)
                has_pending_notices = self._delete_from_backends(notices)
                if self._uncommitted_checkpoints and not has_pending_notices:
                    session.consumer.commit(self._uncommitted_checkpoints)
                    self._uncommitted_checkpoints = {}
                if has_pending_notices or 0 < len(notices) < NOTICE_BATCH_SIZE // 2:
                    delay_seconds = BATCH_DELAY_FACTOR * (time.monotonic() - started_at)
                    self.stop_requested.wait(
                        min(max(delay_seconds, MIN_BATCH_DELAY_SECONDS), MAX_BATCH_DELAY_SECONDS)
                    )
                elif feedback_messages:
                    self.stop_requested.wait(FEEDBACK_READ_DELAY_SECONDS)
                self._clean_store_if_due()

    def _poll_notices(self, session: KafkaSession) -> list[DeleteNotice]:
        if not (poll_result := session.consumer.poll()):
            return []
        self._uncommitted_checkpoints |= poll_result.checkpoints
        notices = decode_delete_notices(poll_result.records, log_unreadable=True)
        # The history's own consumer may be behind, and a review that arrives next must find these notices.
        self._history.add_notices(notices)
        return notices

    def _delete_from_backends(self, new_notices: list[DeleteNotice]) -> bool:
        """Apply each backend's pending notices and `new_notices`, and return whether any remain pending.

        If more than `MAX_PENDING_NOTICES` are pending, raise the error. The thread then restarts from the
        committed offsets.
        """
        for delete_function, notices in self._pending_notices.items():
            notices.extend(new_notices)
            try:
                delete_function(DeletionSet(notices))
            except (CacheError, StoreError) as error:
                if len(notices) > MAX_PENDING_NOTICES:
                    raise
                self.record_failure(error)
            else:
                notices.clear()
        return any(self._pending_notices.values())

    def _delete_verdicts(self, deletions: DeletionSet) -> None:
        notice_offsets = {
            partition.partition: checkpoint.offset
            for partition, checkpoint in self._uncommitted_checkpoints.items()
        }
        self._verdict_cache.delete_verdicts(deletions, notice_offsets)

    def _clean_store_if_due(self) -> None:
        """Delete what a killed writer left: partial files, and rows that it didn't check for deletions."""
        is_due = time.monotonic() >= self._next_store_cleanup_at and self._history.read_offsets is not None
        if self._object_store and self._archive and is_due:
            self._next_store_cleanup_at = time.monotonic() + STORE_CLEANUP_INTERVAL_SECONDS
            try:
                self._archive.check_new_files(self._history)
                delete_abandoned_files(self._object_store)
            except StoreError as error:
                self.record_failure(error)
