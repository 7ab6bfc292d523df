"""A thread that materialises a compacted topic, and applies the result to a replica after each change."""

import threading
import time
from abc import abstractmethod
from collections.abc import Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.clients import REQUEST_TIMEOUT_MS, BrokerError
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.topic_reader import POLL_BATCH_SIZE, open_topic_reader
from lexgan_workers.settings import Settings

# The duration of `apply_table` grows with the table, so calls are throttled: the delay before the next call
# is `min(THROTTLE_FACTOR * duration, MAX_THROTTLE_SECONDS)`.
THROTTLE_FACTOR = 10
MAX_THROTTLE_SECONDS = 2
# A change is applied after a delay of `min(duration, MAX_LINGER_SECONDS)`, so that `apply_table` doesn't
# compete for the CPU with the request that made the change.
MAX_LINGER_SECONDS = 0.15


class TableConsumer(RetryingThread):
    """Reads all of `topic` and then follows it. `ready` is set once the whole topic has been applied."""

    def __init__(self, task_name: str, settings: Settings, topic: str) -> None:
        super().__init__(task_name)
        self.ready = threading.Event()
        self._settings = settings
        self._topic = topic
        self._positions: PartitionOffsets = {}  # A retry resumes from these offsets.
        self._throttled_until = 0.0
        self._linger_seconds = 0.0

    @abstractmethod
    def update_table(self, records: Sequence[ConsumerRecord]) -> bool:
        """Add the result of one poll, which may be empty, and return whether the table changed."""

    @abstractmethod
    def apply_table(self) -> None:
        """Make the replica use the current table."""

    def require_ready(self) -> None:
        """Wait for `ready`. Raise BrokerError after `REQUEST_TIMEOUT_MS`."""
        if not self.ready.wait(REQUEST_TIMEOUT_MS / 1000):
            raise BrokerError(f"still catching up on '{self._topic}'")

    def run_until_stopped(self) -> None:
        with open_topic_reader(self._settings, self._positions) as reader:
            for records in reader.read_to_end(self._topic):
                self.update_table(records)
            reader.follow_topics([self._topic])
            has_changes = True
            has_backlog = False
            while not self.stop_requested.is_set():
                if has_changes and not has_backlog and time.monotonic() >= self._throttled_until:
                    self._apply_and_throttle()
                    has_changes = False
                records = reader.poll()
                if records and not has_changes:
                    self.stop_requested.wait(self._linger_seconds)
                has_changes |= self.update_table(records)
                has_backlog = len(records) >= POLL_BATCH_SIZE

    def _apply_and_throttle(self) -> None:
        started_at = time.monotonic()
        self.apply_table()
        finished_at = time.monotonic()
        throttle_seconds = min(THROTTLE_FACTOR * (finished_at - started_at), MAX_THROTTLE_SECONDS)
        self._throttled_until = finished_at + throttle_seconds
        self._linger_seconds = min(finished_at - started_at, MAX_LINGER_SECONDS)
        self.ready.set()
