"""The thread that rebuilds the review queue from Kafka and keeps it current."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec
from kafka.consumer.fetcher import ConsumerRecord

from lexgan.inference.verdict import Verdict
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.feedback.deletion_consumer import find_history_start_offsets
from lexgan_workers.formats.delete_notice import decode_delete_notices
from lexgan_workers.formats.review_event import View
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.topic_reader import POLL_BATCH_SIZE, TopicReader, open_topic_reader
from lexgan_workers.messages import DECODE_ERRORS
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_grouping import QueueGrouper
from lexgan_workers.reviews.queue_schema import QueuedVerdict
from lexgan_workers.settings import Settings
from lexgan_workers.stats.origin import has_other_origin
from lexgan_workers.stream.input_timestamp import get_input_time

EVICTION_INTERVAL_SECONDS = 60
# The delay after a partial batch. Fewer, larger batches leave more interpreter time for HTTP requests.
LINGER_SECONDS = 0.2
GROUPING_BATCH_SIZE = 500
MAX_GROUPING_BATCHES_PER_REBUILD = 30

type VerdictRecords = list[tuple[Verdict, ConsumerRecord]]

_decode_verdict = msgspec.json.Decoder(Verdict).decode


class ReviewQueueConsumer(RetryingThread):
    """Applies the verdict topics and the deleted topic to `queue`.

    It also passes each batch of verdicts, with their records, to `on_verdict_records`.
    """

    def __init__(
        self,
        settings: Settings,
        queue: ReviewQueue,
        history: ReviewHistory,
        on_verdict_records: Callable[[VerdictRecords], None],
        group_on_rebuild: bool = True,
    ) -> None:
        super().__init__("queue")
        self._settings = settings
        self._queue = queue
        self._history = history
        self._on_verdict_records = on_verdict_records
        self._grouper = QueueGrouper(queue.database)
        self._rebuild_grouping_batch_count = MAX_GROUPING_BATCHES_PER_REBUILD if group_on_rebuild else 0
        self._positions: PartitionOffsets = {}
        # A flagged or anomalous verdict's view is its decision. A passed verdict's depends on its topic.
        self._passed_views: dict[str, View] = {
            settings.audit_topic: "audit",
            settings.edited_topic: "unlisted",
        }

    def run_until_stopped(self) -> None:
        settings = self._settings
        verdict_topics = [settings.flagged_topic, settings.anomalous_topic, *self._passed_views]
        topics = list(dict.fromkeys([*verdict_topics, settings.deleted_topic]))
        retention_start = datetime.now(UTC) - timedelta(hours=settings.queue_hours)
        with open_topic_reader(settings, self._positions) as reader:
            if not self._positions:
                self._positions.update(self._find_notice_start_offsets(reader, retention_start))
            # Eviction depends on the reviews.
            while not self._history.caught_up.wait(LINGER_SECONDS):
                if self.stop_requested.is_set():
                    return
            for topic in topics:
                for records in reader.read_to_end(topic, retention_start):
                    self._apply_records(records)
                    if self.stop_requested.is_set():
                        return
            self._queue.search_index.update_signatures()
            for _ in range(self._rebuild_grouping_batch_count):
                self._grouper.group_stories(GROUPING_BATCH_SIZE)
            reader.follow_topics(topics)
            self._queue.deletion_history.read_offsets = {
                partition.partition: offset
                for partition, offset in self._positions.items()
                if partition.topic == settings.deleted_topic
            }
            self._queue.caught_up.set()
            self._poll_until_stopped(reader)

    def _find_notice_start_offsets(self, reader: TopicReader, retention_start: datetime) -> PartitionOffsets:
        """Return offsets that cover the notices since `retention_start`, and fill the deletion history."""
        topic = self._settings.deleted_topic
        retention_offsets, _ = reader.get_offset_range(topic, retention_start)
        return {
            partition: min(offset, retention_offsets.get(partition, offset))
            for partition, offset in find_history_start_offsets(reader, topic).items()
        }

    def _poll_until_stopped(self, reader: TopicReader) -> None:
        next_eviction_time = 0.0
        has_ungrouped_stories = True
        while not self.stop_requested.is_set():
            records = reader.poll()
            self._apply_records(records)
            if records or has_ungrouped_stories:
                has_ungrouped_stories = bool(self._grouper.group_stories(GROUPING_BATCH_SIZE))
            if time.monotonic() >= next_eviction_time:
                next_eviction_time = time.monotonic() + EVICTION_INTERVAL_SECONDS
                self._queue.evictor.evict_expired_stories()
            self._queue.search_index.update_signatures()
            if 0 < len(records) < POLL_BATCH_SIZE:
                self.stop_requested.wait(LINGER_SECONDS)

    def _apply_records(self, records: list[ConsumerRecord]) -> None:
        deleted_topic = self._settings.deleted_topic
        records = [record for record in records if not has_other_origin(record, self._settings)]
        verdict_records = list(
            _decode_verdicts(record for record in records if record.topic != deleted_topic)
        )
        self._on_verdict_records(verdict_records)
        self._queue.add_verdicts(
            QueuedVerdict(verdict, record.timestamp / 1000, view, get_input_time(record))
            for verdict, record in verdict_records
            if (view := self._get_view(verdict, record.topic))
        )
        if notices := decode_delete_notices(record for record in records if record.topic == deleted_topic):
            self._queue.delete_posts(notices)

    def _get_view(self, verdict: Verdict, topic: str) -> View | None:
        return self._passed_views.get(topic) if verdict.decision == "passed" else verdict.decision


def _decode_verdicts(records: Iterable[ConsumerRecord]) -> Iterator[tuple[Verdict, ConsumerRecord]]:
    for record in records:
        try:
            yield _decode_verdict(record.value or b""), record
        except DECODE_ERRORS:
            continue  # Another producer wrote a record that is not a verdict.
