"""The thread that keeps the review history current, and consistent with the feedback topic."""

from itertools import batched

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.feedback.consumer import FeedbackConsumer
from lexgan_workers.formats.review_event import decode_review_events
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.writer import ReviewWriter
from lexgan_workers.settings import Settings

POLL_INTERVAL_SECONDS = 0.5
RECONCILIATION_BATCH_SIZE = 500  # A moderator's review waits for at most one batch.


class HistoryConsumer(RetryingThread):
    """Reads the actions topic into `history`, and passes new feedback records to `writer`."""

    def __init__(
        self,
        settings: Settings,
        history: ReviewHistory,
        feedback_consumer: FeedbackConsumer,
        writer: ReviewWriter,
    ) -> None:
        super().__init__("history")
        self._settings = settings
        self._history = history
        self._feedback_consumer = feedback_consumer
        self._writer = writer
        self._positions: PartitionOffsets = {}  # A retry resumes from these offsets.
        self._reconciled_record_count = 0

    def run_until_stopped(self) -> None:
        self._feedback_consumer.require_ready()
        with open_topic_reader(self._settings, self._positions) as reader:
            while not self.stop_requested.is_set():
                with self._feedback_consumer.table.lock_log() as feedback_log:
                    feedback_records = feedback_log.get_records_since(self._reconciled_record_count)
                    record_count = feedback_log.record_count
                # The history is read second, so it has the events that a command published with the records.
                for records in reader.read_to_end(self._settings.actions_topic):
                    self._history.add_events(decode_review_events(records))
                    if self.stop_requested.is_set():
                        return
                for batch in batched(feedback_records, RECONCILIATION_BATCH_SIZE, strict=False):
                    self._writer.reconcile_history(batch)
                self._reconciled_record_count = record_count
                self._history.caught_up.set()
                self.stop_requested.wait(POLL_INTERVAL_SECONDS)
