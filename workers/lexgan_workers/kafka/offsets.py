"""A topic's partitions, and the checkpoints that a consumer group commits for them."""

import zlib
from typing import Self

import msgspec
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import OffsetAndMetadata

from lexgan_workers.kafka.clients import OPEN_TRANSACTION_TIMEOUT_MS, BrokerError
from lexgan_workers.kafka.workarounds.consumer import fetch_partition_ids, get_cached_partition_ids
from lexgan_workers.kafka.workarounds.record_batches import CORRUPT_VALUE


class OffsetCheckpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    """A partition's next offset to read, with the state that is stored as JSON in the commit's metadata.

    Attributes:
        last_timestamp_ms: The timestamp of the record before `offset`.
        format_verified: Whether the group has decoded enough records to accept the topic's format.
        last_record_checksum: Identifies the record before `offset`, which a truncation would replace.
        failure_count: How many replicas in a row died on the records from `offset` to `failure_end_offset`.
    """

    offset: int
    last_timestamp_ms: int | None = msgspec.field(default=None, name="time_ms")
    format_verified: bool = msgspec.field(default=False, name="proven")
    last_record_checksum: int | None = msgspec.field(default=None, name="crc")
    failure_count: int = 0
    failure_end_offset: int = 0

    @classmethod
    def from_last_record(cls, record: ConsumerRecord) -> Self:
        """Return the checkpoint that follows `record`."""
        if record.value is CORRUPT_VALUE:
            return cls(record.offset + 1)
        return cls(record.offset + 1, record.timestamp, last_record_checksum=_compute_record_checksum(record))

    def matches_last_record(self, record: ConsumerRecord) -> bool:
        """Return whether `record`, read again from before `offset`, may be the one that was committed."""
        is_unreadable = record.value is CORRUPT_VALUE
        return is_unreadable or _compute_record_checksum(record) == self.last_record_checksum

    @classmethod
    def from_commit(cls, commit: OffsetAndMetadata) -> Self:
        """Decode `commit`. If another tool set the offset, its metadata is absent or foreign, and ignored."""
        try:
            stored_checkpoint = msgspec.json.decode(commit.metadata or "", type=cls)
        except msgspec.DecodeError:
            return cls(commit.offset)
        if stored_checkpoint.offset == commit.offset:
            return stored_checkpoint
        return cls(commit.offset, stored_checkpoint.last_timestamp_ms, stored_checkpoint.format_verified)

    def to_commit(self, format_verified: bool) -> OffsetAndMetadata:
        """Encode this checkpoint as a commit, with the group's current value of `format_verified`."""
        checkpoint = msgspec.structs.replace(self, format_verified=format_verified)
        return OffsetAndMetadata(self.offset, msgspec.json.encode(checkpoint).decode())


PartitionOffsets = dict[TopicPartition, int]
Checkpoints = dict[TopicPartition, OffsetCheckpoint]


def _compute_record_checksum(record: ConsumerRecord) -> int:
    """Return the CRC-32 of the timestamp and the value of `record`."""
    return zlib.crc32(record.value or b"", zlib.crc32(b"%d" % record.timestamp))


def get_topic_partitions(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    """Return the partitions of `topic` in ascending order, or raise `BrokerError` if it doesn't exist."""
    cached_ids = get_cached_partition_ids(consumer, topic)
    if partition_ids := cached_ids or fetch_partition_ids(consumer, topic):
        return [TopicPartition(topic, partition_id) for partition_id in sorted(partition_ids)]
    raise BrokerError(f"Kafka has no topic '{topic}'")


def fetch_partition_checkpoint(consumer: KafkaConsumer, partition: TopicPartition) -> OffsetCheckpoint | None:
    """Return the checkpoint that the group of `consumer` has committed for `partition`, if any."""
    commit = consumer.committed(partition, metadata=True, timeout_ms=OPEN_TRANSACTION_TIMEOUT_MS)
    return OffsetCheckpoint.from_commit(commit) if commit else None


def fetch_topic_checkpoints(consumer: KafkaConsumer, topic: str) -> Checkpoints:
    """Return the group's committed checkpoints for `topic`, omitting partitions that have none."""
    return {
        partition: checkpoint
        for partition in get_topic_partitions(consumer, topic)
        if (checkpoint := fetch_partition_checkpoint(consumer, partition))
    }


def has_verified_format(checkpoints: Checkpoints) -> bool:
    """Return whether any of `checkpoints` records that the group has verified the topic's format."""
    return any(checkpoint.format_verified for checkpoint in checkpoints.values())
