"""Workarounds for a consumer's handling of bad checksums, and for its slow parser."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch


class _CorruptValue(bytes):
    """A subclass, so that `CORRUPT_VALUE` is not identical to any record's empty value."""


# The value of each placeholder record of `replace_corrupt_batches`. Compare with `is`.
CORRUPT_VALUE = _CorruptValue()


def replace_corrupt_batches(consumer: KafkaConsumer) -> None:
    """Make `consumer` return a record with `CORRUPT_VALUE` for each offset of a batch with a bad checksum.

    Its other records are of the type `InputRecord`, which has no headers.

    Upstream faults:
    - A bad checksum raises an error that has no offset range, and every later poll spins.
    - Parsing a record in Python takes half as long as scoring its post.
    """
    consumer._fetcher.PartitionRecords = _PartitionRecords


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's fetch. The base class still skips control batches and aborted transactions."""

    def __init__(
        self, fetch_offset: int, partition: TopicPartition, batches: MemoryRecords, **options: Any
    ) -> None:
        checked_batches = _CheckedBatches(batches, fetch_offset, partition)
        super().__init__(fetch_offset, partition, checked_batches, **options | {"check_crcs": False})

    def _unpack_records(self, *arguments: Any) -> Iterator[ConsumerRecord]:
        for unpacked in super()._unpack_records(*arguments):
            for record in unpacked.value if isinstance(unpacked.value, list) else [unpacked]:
                self.next_fetch_offset = record.offset + 1
                yield record


class _BulkRecordBatch(DefaultRecordBatch):  # type: ignore[misc]
    """A batch that yields one record, whose value is the list of all its records."""

    def __init__(self, batch: DefaultRecordBatch, partition: TopicPartition) -> None:
        super().__init__(batch._buffer)
        self._partition = partition

    def __iter__(self) -> Iterator[DefaultRecord]:
        # Importing Numba would delay every command that uses Kafka.
        from lexgan_workers.kafka.record_parsing import parse_records

        self._maybe_uncompress()
        has_log_append_time = self.timestamp_type == self.LOG_APPEND_TIME
        records = parse_records(
            bytes(memoryview(self._buffer)[self._pos :]),
            self.records_count,
            self._partition,
            self.base_offset,
            self.max_timestamp if has_log_append_time else self.first_timestamp,
            has_log_append_time,
        )
        yield DefaultRecord(self.size_in_bytes, self.last_offset, -1, 0, None, records, [])


class _PlaceholderBatch(list[SimpleNamespace]):
    magic = 0  # The fetcher reads no transaction fields from a batch of this format.


class _CheckedBatches:
    """The batches of one partition's fetch, up to a placeholder for the first that has a bad checksum.

    The rest is fetched again, because the corrupt batch may have been a transaction's abort marker.
    """

    def __init__(self, batches: MemoryRecords, fetch_offset: int, partition: TopicPartition) -> None:
        self._batches = batches
        self._partition = partition
        self._fetch_offset = fetch_offset

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        while batch is not None and not batch.validate_crc():
            following_batch = self._batches.next_batch()
            if following_batch is None or following_batch.base_offset > self._fetch_offset:
                self._batches = MemoryRecords(b"")
                return self._create_placeholder(batch, following_batch)
            batch = following_batch
        if isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch:
            return _BulkRecordBatch(batch, self._partition)
        return batch

    def _create_placeholder(self, batch: Any, following_batch: Any) -> _PlaceholderBatch:
        """Cover at least one offset of `batch`. Of its offset fields, only `base_offset` is reliable."""
        offset_counts = {batch.last_offset_delta + 1, batch.records_count}
        end_offset = batch.base_offset + min(offset_counts)
        if following_batch is not None:
            end_offset = min(end_offset, following_batch.base_offset)
        elif len(offset_counts) > 1:
            end_offset = batch.base_offset
        start_offset = max(batch.base_offset, self._fetch_offset)
        fields = {"timestamp": -1, "timestamp_type": 0, "key": None, "checksum": None, "size_in_bytes": 0}
        return _PlaceholderBatch(
            SimpleNamespace(offset=offset, value=CORRUPT_VALUE, headers=[], **fields)
            for offset in range(start_offset, max(end_offset, start_offset + 1))
        )
