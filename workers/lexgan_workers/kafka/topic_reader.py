"""Reading topics without a consumer group, to rebuild state from Kafka or to sample records."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.kafka.clients import (
    OPEN_TRANSACTION_TIMEOUT_MS,
    POLL_TIMEOUT_MS,
    REQUEST_TIMEOUT_MS,
    BrokerError,
    open_consumer,
)
from lexgan_workers.kafka.offsets import PartitionOffsets, get_topic_partitions
from lexgan_workers.kafka.workarounds import record_batches
from lexgan_workers.kafka.workarounds.consumer import get_cached_partition_ids, require_recent_metadata
from lexgan_workers.settings import Settings

POLL_BATCH_SIZE = 2000
# `read_range` fails if no position advances for this long.
STALL_TIMEOUT_SECONDS = OPEN_TRANSACTION_TIMEOUT_MS / 1000


class TopicReader:
    """Reads manually assigned partitions, and commits nothing.

    Attributes:
        positions: The next offset of every partition that has been assigned. It is updated in place, so
            that a later reader that is given the same dictionary resumes where this one stopped.
    """

    def __init__(self, consumer: KafkaConsumer, positions: PartitionOffsets) -> None:
        self._consumer = consumer
        self.positions = positions
        self._followed_topics: Sequence[str] = ()

    def get_offset_range(
        self, topic: str, since: datetime | None = None
    ) -> tuple[PartitionOffsets, PartitionOffsets]:
        """Return the start offsets and the current end offsets of the partitions of `topic`.

        With `since`, a partition starts at its first record at or after that time, or else at its end.
        """
        partitions = get_topic_partitions(self._consumer, topic)
        end_offsets = self._consumer.end_offsets(partitions, REQUEST_TIMEOUT_MS)
        if since is None:
            return self._consumer.beginning_offsets(partitions, REQUEST_TIMEOUT_MS), end_offsets
        since_ms = max(int(since.timestamp() * 1000), 0)
        matches = self._consumer.offsets_for_times(dict.fromkeys(partitions, since_ms), REQUEST_TIMEOUT_MS)
        start_offsets = {
            partition: matches[partition].offset if matches[partition] else end_offset
            for partition, end_offset in end_offsets.items()
        }
        return start_offsets, end_offsets

    def read_range(
        self, start_offsets: PartitionOffsets, end_offsets: PartitionOffsets
    ) -> Iterator[list[ConsumerRecord]]:
        """Yield batches of all records from `start_offsets` up to, but not including, `end_offsets`.

        Raises:
            BrokerError: No position advanced for `STALL_TIMEOUT_SECONDS`.
        """
        self._assign_partitions(start_offsets)
        deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        while unfinished_partitions := [
            partition for partition in start_offsets if self.positions[partition] < end_offsets[partition]
        ]:
            self._consumer.pause(*(start_offsets.keys() - unfinished_partitions))
            previous_positions = dict(self.positions)
            yield self.poll(end_offsets)
            if self.positions != previous_positions:
                deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                stalled = unfinished_partitions[0]
                raise BrokerError(
                    f"reading '{stalled.topic}' partition {stalled.partition} timed out at offset "
                    f"{self.positions[stalled]}, before the end offset {end_offsets[stalled]}"
                )

    def read_to_end(self, topic: str, since: datetime | None = None) -> Iterator[list[ConsumerRecord]]:
        """Yield batches of `topic` up to its current end offsets.

        A partition starts at its entry in `positions`, or else at `since`, or else at its beginning.
        """
        start_offsets, end_offsets = self.get_offset_range(topic, since)
        resume_offsets = {
            partition: self.positions.get(partition, offset) for partition, offset in start_offsets.items()
        }
        return self.read_range(resume_offsets, end_offsets)

    def read_sample(
        self,
        start_offsets: PartitionOffsets,
        record_count: int,
        timeout_seconds: float,
        end_offsets: PartitionOffsets | None = None,
    ) -> list[ConsumerRecord]:
        """Return `record_count` records from `start_offsets`.

        Return fewer after `timeout_seconds`, or as soon as every partition has reached `end_offsets`.
        """
        self._assign_partitions(start_offsets)
        records: list[ConsumerRecord] = []
        deadline = time.monotonic() + timeout_seconds
        while len(records) < record_count and time.monotonic() < deadline:
            if end_offsets and all(
                self.positions[partition] >= end_offsets[partition] for partition in start_offsets
            ):
                break
            records += self.poll(max_record_count=record_count - len(records))
        return records

    def follow_topics(self, topics: Sequence[str]) -> None:
        """Make `poll` continue `topics` from `positions`, and read added partitions from their beginning.

        Call `read_to_end` on each of `topics` first.
        """
        self._assign_partitions(
            {partition: offset for partition, offset in self.positions.items() if partition.topic in topics}
        )
        self._followed_topics = topics

    def poll(
        self, end_offsets: PartitionOffsets | None = None, max_record_count: int = POLL_BATCH_SIZE
    ) -> list[ConsumerRecord]:
        """Return the next records of the assigned partitions and advance `positions`, up to `end_offsets`.

        Raises:
            KafkaError: No broker has responded for `REQUEST_TIMEOUT_MS`, or a fetch was rejected.
        """
        require_recent_metadata(self._consumer, REQUEST_TIMEOUT_MS)
        self._follow_added_partitions()
        records_by_partition = self._consumer.poll(POLL_TIMEOUT_MS, max_record_count)
        # `position` can raise, and `positions` must not pass records that the caller never receives.
        self.positions.update(
            {
                partition: min(position, end_offsets[partition]) if end_offsets else position
                for partition in self._consumer.assignment()
                if (position := self._consumer.position(partition, REQUEST_TIMEOUT_MS)) is not None
            }
        )
        return [
            record
            for partition, partition_records in records_by_partition.items()
            for record in partition_records
            if record.offset < self.positions[partition]
        ]

    def _follow_added_partitions(self) -> None:
        partitions = {
            TopicPartition(topic, partition_id)
            for topic in self._followed_topics
            for partition_id in get_cached_partition_ids(self._consumer, topic)
        }
        if added_partitions := partitions - self.positions.keys():
            # If offset 0 has already expired, `auto_offset_reset` moves to the log start offset.
            self.positions.update(dict.fromkeys(added_partitions, 0))
            self.follow_topics(self._followed_topics)

    def _assign_partitions(self, start_offsets: PartitionOffsets) -> None:
        """Replace the assignment with the partitions in `start_offsets`, and seek to those offsets."""
        self._followed_topics = ()
        self.positions.update(start_offsets)
        self._consumer.assign(list(start_offsets))
        self._consumer.resume(*start_offsets)
        for partition, offset in start_offsets.items():
            self._consumer.seek(partition, offset)


@contextmanager
def open_topic_reader(
    settings: Settings, positions: PartitionOffsets | None = None, *, replace_corrupt_batches: bool = False
) -> Iterator[TopicReader]:
    """Yield a reader that resumes from `positions`, if given, and updates that dictionary in place.

    With `replace_corrupt_batches`, a bad checksum gives records with `CORRUPT_VALUE`, not an error. Records
    are then also parsed several times as fast, and have no headers.
    """
    with open_consumer(settings, auto_offset_reset="earliest") as consumer:
        if replace_corrupt_batches:
            record_batches.replace_corrupt_batches(consumer)
        yield TopicReader(consumer, {} if positions is None else positions)


def read_first_records(
    settings: Settings, topics: Sequence[str], record_count: int, timeout_seconds: float
) -> list[ConsumerRecord]:
    """Return `record_count` records from the beginning of `topics`, or fewer after `timeout_seconds`."""
    with open_topic_reader(settings) as reader:
        start_offsets: PartitionOffsets = {}
        for topic in topics:
            topic_start_offsets, _ = reader.get_offset_range(topic)
            start_offsets |= topic_start_offsets
        return reader.read_sample(start_offsets, record_count, timeout_seconds)
