"""A consumer group member that reads one topic in batches and commits its offsets explicitly."""

import time
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, Self

import structlog
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import LogTruncationError, NoOffsetForPartitionError, OffsetOutOfRangeError
from kafka.structs import ConsumerGroupMetadata, MemberState, OffsetAndMetadata

from lexgan_workers.kafka.clients import POLL_TIMEOUT_MS, REQUEST_TIMEOUT_MS, BrokerError
from lexgan_workers.kafka.offsets import (
    Checkpoints,
    OffsetCheckpoint,
    PartitionOffsets,
    fetch_partition_checkpoint,
    fetch_topic_checkpoints,
    get_topic_partitions,
    has_verified_format,
)
from lexgan_workers.kafka.workarounds.consumer import (
    fetch_partition_ids,
    is_rejoin_needed,
    request_group_rejoin,
    require_recent_metadata,
)
from lexgan_workers.kafka.workarounds.record_batches import replace_corrupt_batches
from lexgan_workers.settings import Settings

# Minimum intervals between the end offset requests of `confirm_idle` and of `measure_lag`.
IDLE_CHECK_INTERVAL_SECONDS = 1
LAG_CHECK_INTERVAL_SECONDS = 3
# A batch of this size is scored well within `max_poll_interval_ms`, even if all of it is post text.
MAX_BATCH_BYTES = 4 * 2**20
# How long a batch that is not full waits for the response to one more fetch.
REFETCH_TIMEOUT_MS = 5

type RecordsByPartition = Mapping[TopicPartition, list[ConsumerRecord]]

log = structlog.get_logger()


@dataclass(frozen=True)
class ConsumerConfig:
    """The topic that a `GroupConsumer` reads, and how.

    Attributes:
        start_position: Where a group that has no committed offsets starts.
        batch_size: The maximum number of records that one poll returns.
        replace_corrupt_batches: Whether a bad checksum gives records with `CORRUPT_VALUE`, not an error.
    """

    topic: str
    group_id: str
    start_position: Literal["earliest", "latest"]
    batch_size: int
    replace_corrupt_batches: bool = False

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the configuration with which the stream reads the input topic."""
        return cls(
            settings.input_topic,
            settings.group,
            settings.start,
            settings.batch_size,
            replace_corrupt_batches=True,
        )


class PollResult(NamedTuple):
    """One batch of records.

    Attributes:
        checkpoints: The offsets to commit once `records` are processed.
        group_metadata: The only group generation and member id that may commit `checkpoints`.
        expired_offset_count: The number of offsets that retention deleted before they were read.
    """

    records: list[ConsumerRecord]
    checkpoints: Checkpoints
    group_metadata: ConsumerGroupMetadata
    expired_offset_count: int = 0


class ConsumerLag(NamedTuple):
    """The backlog of one group member.

    Attributes:
        record_count: The number of unread records in the member's assigned partitions.
        age_seconds: The age of the oldest unread record.
        partition_count: The number of partitions in the whole topic.
    """

    record_count: int = 0
    age_seconds: float = 0.0
    partition_count: int = 0


class GroupConsumer:
    """Subscribes `consumer` to `config.topic`, and seeks to the committed offsets after a rebalance.

    It calls `finish_commit` before it rebalances or reads a committed offset, so that a commit on another
    thread is neither fenced nor missed.
    """

    def __init__(
        self,
        consumer: KafkaConsumer,
        config: ConsumerConfig,
        finish_commit: Callable[[], None] = lambda: None,
    ) -> None:
        self._finish_commit = finish_commit
        self._consumer = consumer
        self._config = config
        self._max_poll_records = config.batch_size
        # None until the assigned partitions are positioned at their committed offsets.
        self._group_metadata: ConsumerGroupMetadata | None = None
        # The partitions that are rereading their last committed record, to detect a truncation.
        self._unverified_checkpoints: Checkpoints = {}
        # A rebalance may wait `max_poll_interval_ms` for another member.
        self._stall_timeout_seconds = (consumer.config["max_poll_interval_ms"] + REQUEST_TIMEOUT_MS) / 1000
        self._last_progress_time = time.monotonic()
        self._next_idle_check_time = 0.0
        self._next_lag_check_time = 0.0
        self._cached_end_offsets: PartitionOffsets = {}
        # For each partition, a Unix time in seconds such that all older records have been read.
        self._watermark_times: dict[TopicPartition, float] = {}
        self._partitions = get_topic_partitions(consumer, config.topic)
        checkpoints = fetch_topic_checkpoints(consumer, config.topic)
        self._format_verified = has_verified_format(checkpoints)
        if not checkpoints and config.start_position == "latest":
            # Without this commit, a restart before the first record would start later and skip records.
            end_offsets = self.fetch_end_offsets()
            self.commit({partition: OffsetCheckpoint(offset) for partition, offset in end_offsets.items()})
        if config.replace_corrupt_batches:
            replace_corrupt_batches(consumer)
        consumer.subscribe([config.topic])
        # Otherwise the first metadata of the subscription would arrive after the join, and repeat it.
        fetch_partition_ids(consumer, config.topic)

    @property
    def partition_count(self) -> int:
        """The number of partitions in the topic, as of the last rebalance."""
        return len(self._partitions)

    @property
    def has_joined(self) -> bool:
        """Whether this member has finished its last rebalance."""
        return self._group_metadata is not None

    @property
    def format_verified(self) -> bool:
        """Whether the group has decoded enough records to accept the topic's format."""
        return self._format_verified

    def mark_format_verified(self) -> None:
        """Record in every later commit that the topic's format has been verified."""
        self._format_verified = True

    def poll(self, end_offsets: PartitionOffsets | None = None) -> PollResult | None:
        """Return the next batch, or None if there are no records or the group has rebalanced.

        Records at or after `end_offsets` are dropped and stay uncommitted, for the group's next run.
        """
        require_recent_metadata(self._consumer, REQUEST_TIMEOUT_MS)
        if is_rejoin_needed(self._consumer):
            self._finish_commit()
        records_by_partition: RecordsByPartition = {}
        out_of_range_offsets = {}
        try:
            records_by_partition = self._poll_latest_records()
        except NoOffsetForPartitionError, LogTruncationError:
            self._group_metadata = None
        except OffsetOutOfRangeError as error:
            out_of_range_offsets = error.args[0]
        # Read now and not at commit time: a member that has since left the group has blank metadata,
        # with which the broker would accept its commit instead of fencing it.
        group_metadata = self._consumer.group_metadata()
        if group_metadata != self._group_metadata:
            self._seek_to_committed_offsets(group_metadata)
            return None
        if invalid_offsets := out_of_range_offsets or self._verify_checkpoints(records_by_partition):
            self.seek_back([records[0] for records in records_by_partition.values() if records])
            return self._reset_invalid_offsets(invalid_offsets, group_metadata)
        records = _flatten_records(records_by_partition, end_offsets)
        if not records:
            return None
        records = self._limit_batch_bytes(records)
        checkpoints = create_checkpoints(records)
        self._advance_watermarks(checkpoints)
        self._last_progress_time = time.monotonic()
        return PollResult(records, checkpoints, group_metadata)

    def seek_back(self, records: Sequence[ConsumerRecord]) -> None:
        """Seek each partition in `records` to the first of its records, so that they are polled again."""
        for record in {record.partition: record for record in reversed(records)}.values():
            self._consumer.seek(TopicPartition(record.topic, record.partition), record.offset)

    def fetch_checkpoint(self, partition: TopicPartition) -> OffsetCheckpoint | None:
        """Return the checkpoint that the group has committed for `partition`, if any."""
        self._finish_commit()
        return fetch_partition_checkpoint(self._consumer, partition)

    def commit(self, checkpoints: Checkpoints) -> None:
        """Commit `checkpoints` synchronously, outside any transaction."""
        self._consumer.commit(self.encode_checkpoints(checkpoints), REQUEST_TIMEOUT_MS)

    def encode_checkpoints(self, checkpoints: Checkpoints) -> dict[TopicPartition, OffsetAndMetadata]:
        """Return `checkpoints` in the form that kafka-python commits, with the current `format_verified`."""
        return {
            partition: checkpoint.to_commit(self._format_verified)
            for partition, checkpoint in checkpoints.items()
        }

    def fetch_end_offsets(self) -> PartitionOffsets:
        """Return the current end offset of every partition of the topic."""
        return dict(self._consumer.end_offsets(self._partitions, REQUEST_TIMEOUT_MS))

    def has_all_partitions(self) -> bool:
        """Return whether this member is assigned every partition of the topic."""
        return bool(self._consumer.assignment() >= set(self._partitions))

    def has_reached_offsets(self, end_offsets: PartitionOffsets) -> bool:
        """Return whether this member has joined and has read its assigned partitions up to `end_offsets`."""
        return self.has_joined and all(
            self._get_position(partition) >= end_offsets.get(partition, 0)
            for partition in self._consumer.assignment()
        )

    def confirm_idle(self) -> bool:
        """Return True if the broker confirms that this member has no unread records.

        An empty poll doesn't show that, because a poll is also empty when the broker is unreachable.
        Within `IDLE_CHECK_INTERVAL_SECONDS` of the last request, return False without another.

        Raises:
            BrokerError: This member has had neither a batch nor a confirmation for longer than a rebalance
                may take, as when its group has no coordinator.
        """
        if time.monotonic() - self._last_progress_time > self._stall_timeout_seconds:
            raise BrokerError(
                f"the group '{self._config.group_id}' could not read '{self._config.topic}' "
                f"for {self._stall_timeout_seconds:g} seconds"
            )
        if not self.has_joined or time.monotonic() < self._next_idle_check_time:
            return False
        self._next_idle_check_time = time.monotonic() + IDLE_CHECK_INTERVAL_SECONDS
        is_idle = self.has_reached_offsets(self.fetch_end_offsets())
        if is_idle:
            self._last_progress_time = time.monotonic()
            self._watermark_times = dict.fromkeys(self._partitions, time.time())
        return is_idle

    def measure_lag(self) -> ConsumerLag:
        """Return this member's backlog.

        Each fetch response includes the high watermark, but a consumer with a backlog fetches rarely. So
        when at least a full poll is unread, the end offsets are also requested from the broker.
        """
        now = time.time()
        unread_counts = self._count_unread_records()
        has_backlog = sum(unread_counts.values()) >= self._max_poll_records
        if has_backlog and time.monotonic() >= self._next_lag_check_time:
            self._cached_end_offsets = self.fetch_end_offsets()
            self._next_lag_check_time = time.monotonic() + LAG_CHECK_INTERVAL_SECONDS
            unread_counts = self._count_unread_records()
        self._watermark_times |= {partition: now for partition, count in unread_counts.items() if not count}
        watermark_times = [self._watermark_times.get(partition, now) for partition in unread_counts]
        age_seconds = max(now - min(watermark_times, default=now), 0)
        return ConsumerLag(sum(unread_counts.values()), age_seconds, self.partition_count)

    def _poll_latest_records(self) -> RecordsByPartition:
        """Poll, and poll again if the batch is not full.

        The first poll returns the fetch that was sent before the previous batch was processed. The records
        that have arrived since would otherwise wait for one more commit.
        """
        records_by_partition: dict[TopicPartition, list[ConsumerRecord]] = self._consumer.poll(
            POLL_TIMEOUT_MS, self._max_poll_records
        )
        missing_count = self._max_poll_records - sum(map(len, records_by_partition.values()))
        if records_by_partition and missing_count:
            with suppress(OffsetOutOfRangeError):  # The next poll raises it again.
                for partition, records in self._consumer.poll(REFETCH_TIMEOUT_MS, missing_count).items():
                    records_by_partition.setdefault(partition, []).extend(records)
        return records_by_partition

    def _get_position(self, partition: TopicPartition) -> int:
        return self._consumer.position(partition, REQUEST_TIMEOUT_MS) or 0

    def _count_unread_records(self) -> dict[TopicPartition, int]:
        """Return the distance from each assigned partition's position to its last known end offset."""
        unread_counts = {}
        for partition in self._consumer.assignment():
            high_watermark = self._consumer.highwater(partition) or 0
            end_offset = max(high_watermark, self._cached_end_offsets.get(partition, 0))
            unread_counts[partition] = max(end_offset - self._get_position(partition), 0)
        return unread_counts

    def _advance_watermarks(self, checkpoints: Checkpoints) -> None:
        """Set each partition's watermark time to the timestamp of its last polled record, if it has one."""
        for partition, checkpoint in checkpoints.items():
            timestamp_ms = checkpoint.last_timestamp_ms or 0
            if timestamp_ms > 0:
                self._watermark_times[partition] = timestamp_ms / 1000

    def _seek_to_committed_offsets(self, group_metadata: ConsumerGroupMetadata) -> None:
        """Seek every assigned partition to its committed offset, once the rebalance has finished.

        Another member may have processed any partition since the last poll, so local positions are invalid.
        """
        self._group_metadata = None
        if group_metadata.state != MemberState.STABLE:
            request_group_rejoin(self._consumer)
            return
        assigned_partitions = self._consumer.assignment()
        self._watermark_times = {}
        self._unverified_checkpoints = {}
        # The group's leader may have assigned a partition that this member's metadata doesn't have yet.
        self._partitions = sorted(
            {*get_topic_partitions(self._consumer, self._config.topic), *assigned_partitions}
        )
        for partition in assigned_partitions:
            checkpoint = self.fetch_checkpoint(partition)
            if checkpoint is None:
                self._consumer.seek_to_beginning(partition)
            elif checkpoint.last_record_checksum is None:
                self._consumer.seek(partition, checkpoint.offset)
            else:
                self._consumer.seek(partition, checkpoint.offset - 1)
                self._unverified_checkpoints[partition] = checkpoint
        self._group_metadata = group_metadata
        partition_ids = sorted(partition.partition for partition in assigned_partitions)
        log.info("partitions_assigned", topic=self._config.topic, partitions=partition_ids)

    def _verify_checkpoints(self, records_by_partition: RecordsByPartition) -> PartitionOffsets:
        """Remove each reread record from `records_by_partition`, and return the offsets of those that differ.

        A record differs if its partition was truncated or restored, and has regrown past the commit.
        """
        invalid_offsets = {}
        for partition in self._unverified_checkpoints.keys() & records_by_partition.keys():
            checkpoint = self._unverified_checkpoints.pop(partition)
            records = records_by_partition[partition]
            is_reread = records[0].offset < checkpoint.offset  # False if compaction has removed the record.
            if is_reread and not checkpoint.matches_last_record(records.pop(0)):
                invalid_offsets[partition] = checkpoint.offset
        return invalid_offsets

    def _limit_batch_bytes(self, records: list[ConsumerRecord]) -> list[ConsumerRecord]:
        """Return the leading `records` that fit `MAX_BATCH_BYTES`, at least one, and seek back to the rest.

        Also size the next poll to half of `MAX_BATCH_BYTES`, so that seeking back is rarely necessary.
        """
        cumulative_bytes = list(accumulate([len(record.value or b"") for record in records]))
        half_batch_record_count = MAX_BATCH_BYTES * len(records) // (2 * cumulative_bytes[-1] + 1) + 1
        self._max_poll_records = min(half_batch_record_count, self._config.batch_size)
        kept_count = max(bisect_right(cumulative_bytes, MAX_BATCH_BYTES), 1)
        self.seek_back(records[kept_count:])
        return records[:kept_count]

    def _reset_invalid_offsets(
        self, requested_offsets: PartitionOffsets, group_metadata: ConsumerGroupMetadata
    ) -> PollResult:
        """Seek each partition in `requested_offsets` to a valid offset, and return an empty batch.

        After retention, seek to the log start offset. After truncation, seek to the first record whose
        timestamp is later than that of the last committed record.
        """
        checkpoints = {}
        total_expired_count = 0
        self._cached_end_offsets = {}
        log_start_offsets = self._consumer.beginning_offsets(list(requested_offsets), REQUEST_TIMEOUT_MS)
        for partition, log_start_offset in log_start_offsets.items():
            unverified_checkpoint = self._unverified_checkpoints.pop(partition, None)
            next_offset = (
                unverified_checkpoint.offset if unverified_checkpoint else requested_offsets[partition]
            )
            if unverified_checkpoint and next_offset == log_start_offset:  # Only the reread record expired.
                self._consumer.seek(partition, next_offset)
                checkpoints[partition] = unverified_checkpoint
                continue
            expired_count = max(log_start_offset - next_offset, 0)
            total_expired_count += expired_count
            committed_checkpoint = self.fetch_checkpoint(partition)
            last_timestamp_ms = committed_checkpoint.last_timestamp_ms if committed_checkpoint else None
            resume_offset = log_start_offset
            if not expired_count and last_timestamp_ms is not None:
                resume_offset = self._find_offset_after_time(partition, last_timestamp_ms)
            self._consumer.seek(partition, resume_offset)
            checkpoints[partition] = OffsetCheckpoint(resume_offset, last_timestamp_ms)
            log.warning(
                "offsets_expired" if expired_count else "partition_truncated",
                partition=partition.partition,
                requested_offset=next_offset,
                resume_offset=resume_offset,
            )
        return PollResult([], checkpoints, group_metadata, total_expired_count)

    def _find_offset_after_time(self, partition: TopicPartition, timestamp_ms: int) -> int:
        """Return the first offset with a timestamp after `timestamp_ms`, or else the end offset."""
        # Fetched first, so that a record that is appended between the two requests is not skipped.
        end_offset = self.fetch_end_offsets()[partition]
        matches = self._consumer.offsets_for_times({partition: timestamp_ms + 1}, REQUEST_TIMEOUT_MS)
        return int(matches[partition].offset) if matches[partition] else end_offset


def _flatten_records(
    records_by_partition: RecordsByPartition, end_offsets: PartitionOffsets | None
) -> list[ConsumerRecord]:
    """Concatenate the partitions' records, omitting those at or after `end_offsets` if it is given."""
    records: list[ConsumerRecord] = []
    for partition, partition_records in records_by_partition.items():
        if end_offsets:
            end_offset = end_offsets.get(partition, 0)
            records += [record for record in partition_records if record.offset < end_offset]
        else:
            records += partition_records
    return records


def create_checkpoints(records: Sequence[ConsumerRecord]) -> Checkpoints:
    """Return, for each partition in `records`, the checkpoint that follows its last record."""
    last_record_by_partition = {record.partition: record for record in records}
    return {
        TopicPartition(record.topic, record.partition): OffsetCheckpoint.from_last_record(record)
        for record in last_record_by_partition.values()
    }
