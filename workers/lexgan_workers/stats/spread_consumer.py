"""The thread that follows the replicas' story counts."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.messages import DECODE_ERRORS
from lexgan_workers.settings import Settings
from lexgan_workers.stats.origin import has_other_origin
from lexgan_workers.stats.spread_counter import MinuteCounts
from lexgan_workers.stats.spread_table import WINDOW_MINUTES, SpreadTable

_decoder = msgspec.json.Decoder(MinuteCounts)


class SpreadConsumer(RetryingThread):
    """Applies the spread topic to `table`. `caught_up` is set once its existing records have been read."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("spread")
        self.table = SpreadTable()
        self.caught_up = threading.Event()
        self._settings = settings

    def run_until_stopped(self) -> None:
        topic = self._settings.spread_topic
        with open_topic_reader(self._settings) as reader:
            for records in reader.read_to_end(topic, datetime.now(UTC) - timedelta(minutes=WINDOW_MINUTES)):
                self.table.add_counts(self._decode_counts(records))
            reader.follow_topics([topic])
            self.caught_up.set()
            while not self.stop_requested.is_set():
                self.table.add_counts(self._decode_counts(reader.poll()))

    def _decode_counts(self, records: Sequence[ConsumerRecord]) -> Iterator[MinuteCounts]:
        for record in records:
            if not has_other_origin(record, self._settings):
                with suppress(*DECODE_ERRORS):
                    yield _decoder.decode(record.value or b"")
