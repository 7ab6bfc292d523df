"""The thread that tells within seconds whether Kafka responds."""

import time

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.settings import Settings

PROBE_INTERVAL_SECONDS = 1
RESPONSE_TIMEOUT_SECONDS = 4


class BrokerProbe(RetryingThread):
    """Requests the offsets of `topic` from its partitions' leaders, every `PROBE_INTERVAL_SECONDS`."""

    def __init__(self, settings: Settings, topic: str) -> None:
        super().__init__("probe")
        self._settings = settings
        self._topic = topic
        self._waiting_since: float | None = None  # The start of the first probe that has not succeeded.

    @property
    def is_reachable(self) -> bool:
        waiting_since = self._waiting_since
        return waiting_since is None or time.monotonic() - waiting_since < RESPONSE_TIMEOUT_SECONDS

    def run_until_stopped(self) -> None:
        self._waiting_since = self._waiting_since or time.monotonic()
        with open_topic_reader(self._settings) as reader:
            while True:
                reader.get_offset_range(self._topic)
                self._waiting_since = None
                if self.stop_requested.wait(PROBE_INTERVAL_SECONDS):
                    return
                self._waiting_since = time.monotonic()
