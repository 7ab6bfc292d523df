"""The thread that keeps a stream replica's history of delete notices current."""

from collections.abc import Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.formats.delete_notice import decode_delete_notices
from lexgan_workers.kafka.offsets import PartitionOffsets
from lexgan_workers.kafka.topic_reader import TopicReader, open_topic_reader
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import HISTORY_POST_COUNT, DeletionHistory


def find_history_start_offsets(
    reader: TopicReader, topic: str, history_size: int = HISTORY_POST_COUNT
) -> PartitionOffsets:
    """Return the offsets from which `topic` has about `history_size` records."""
    start_offsets, end_offsets = reader.get_offset_range(topic)
    record_count = sum(end_offsets.values()) - sum(start_offsets.values())
    skipped_fraction = max(record_count - history_size, 0) / max(record_count, 1)
    return {
        partition: start_offset + int((end_offsets[partition] - start_offset) * skipped_fraction)
        for partition, start_offset in start_offsets.items()
    }


class DeletionConsumer(RetryingThread):
    """Follows the deleted topic into `history`, which keeps deleted posts out of Redis."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("notices")
        self.history = DeletionHistory()
        self._settings = settings
        self._positions: PartitionOffsets = {}  # A retry resumes from these offsets.

    def run_until_stopped(self) -> None:
        if self._settings.redis_url is None:
            return
        topic = self._settings.deleted_topic
        with open_topic_reader(self._settings, self._positions) as reader:
            if not self._positions:
                self._positions.update(find_history_start_offsets(reader, topic))
            for records in reader.read_to_end(topic):
                self._add_records(records)
                if self.stop_requested.is_set():
                    return
            reader.follow_topics([topic])
            while not self.stop_requested.is_set():
                self.history.read_offsets = {
                    partition.partition: offset for partition, offset in self._positions.items()
                }
                self._add_records(reader.poll())

    def _add_records(self, records: Sequence[ConsumerRecord]) -> None:
        self.history.add_notices(decode_delete_notices(records))
