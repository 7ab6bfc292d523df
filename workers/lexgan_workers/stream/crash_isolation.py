"""Isolating a record that kills or hangs its replica, by counting failures in the group's committed offsets.

A replica that dies can't report it, so the count is a write-ahead marker: it is committed before a batch is
processed, and restored afterwards. That costs two commits, so a partition is marked only from its assignment
until it has passed one poll and any suspect offsets. After an unmarked crash, the partition is assigned
again, and the same record crashes in a marked batch.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.structs import ConsumerGroupMetadata
from msgspec.structs import replace

from lexgan_workers.kafka.group_consumer import PollResult, create_checkpoints
from lexgan_workers.kafka.offsets import Checkpoints, OffsetCheckpoint
from lexgan_workers.kafka.session import KafkaSession
from lexgan_workers.stream.error_isolation import ErrorIsolator
from lexgan_workers.stream.pipeline import BatchPipeline, ProcessedBatch

# The maximum number of records in a batch, by `failure_count`. A record must fail twice alone.
BATCH_SIZES_BY_FAILURE_COUNT = (None, 64, 1, 1)
# If the group expels a replica whose batch took longer than this, that counts as a failure of the batch.
HANG_SECONDS = 10
CRASH_REASON = "the replica repeatedly died or hung while processing the record"


class CrashIsolator:
    """Chooses and marks a replica's batches. All state that must survive a crash is in Kafka."""

    def __init__(self, error_isolator: ErrorIsolator) -> None:
        self._error_isolator = error_isolator
        self._group_metadata: ConsumerGroupMetadata | None = None
        self._verified_partitions: set[TopicPartition] = set()
        self._is_marked_batch_pending = False
        # A marker that a Kafka error may have left committed, and the checkpoint that it replaced.
        self._stale_markers: dict[TopicPartition, tuple[OffsetCheckpoint, OffsetCheckpoint]] = {}

    def process_records(
        self, poll_result: PollResult, session: KafkaSession, pipeline: BatchPipeline
    ) -> tuple[ProcessedBatch, Checkpoints]:
        """Process at least the first record of `poll_result`. Also return the checkpoints to commit."""
        if poll_result.group_metadata != self._group_metadata:
            self._group_metadata = poll_result.group_metadata
            self._verified_partitions = set()
        records = poll_result.records
        if not records:  # Only an offset was reset.
            return pipeline.process_records(records), poll_result.checkpoints
        if self._is_marked_batch_pending:
            # A crash in the next batch must not also abort this commit, or every replica would repeat both.
            session.committer.finish_commit()
            self._is_marked_batch_pending = False
        if not poll_result.checkpoints.keys() <= self._verified_partitions:
            partition = TopicPartition(records[0].topic, records[0].partition)
            records = list(takewhile(lambda record: record.partition == partition.partition, records))
            if partition not in self._verified_partitions:
                batch, checkpoint = self._process_unverified_records(partition, records, session, pipeline)
                self._is_marked_batch_pending = True
                return batch, {partition: checkpoint}
        batch = self._error_isolator.process_records(records, pipeline)
        return batch, create_checkpoints(batch.decoded.records)

    def _process_unverified_records(
        self,
        partition: TopicPartition,
        records: list[ConsumerRecord],
        session: KafkaSession,
        pipeline: BatchPipeline,
    ) -> tuple[ProcessedBatch, OffsetCheckpoint]:
        # A model that crashes on every post crashes here, where no record is counted as the cause.
        pipeline.run_self_test()
        committed = self._fetch_checkpoint(session, partition) or OffsetCheckpoint(records[0].offset)
        failure_count = committed.failure_count if records[0].offset < committed.failure_end_offset else 0
        if failure_count >= len(BATCH_SIZES_BY_FAILURE_COUNT):
            batch = pipeline.reject_record(records[0], CRASH_REASON)
        else:
            marked_records = records[: BATCH_SIZES_BY_FAILURE_COUNT[failure_count]]
            marker = replace(
                committed, failure_count=failure_count + 1, failure_end_offset=marked_records[-1].offset + 1
            )
            with self._commit_marker(session, partition, marker, committed):
                batch = self._error_isolator.process_records(marked_records, pipeline)

        checkpoint = create_checkpoints(batch.decoded.records)[partition]
        if checkpoint.offset < committed.failure_end_offset:
            checkpoint = replace(
                checkpoint, failure_count=failure_count, failure_end_offset=committed.failure_end_offset
            )
        elif len(batch.decoded.records) == len(records):
            self._verified_partitions.add(partition)
        return batch, checkpoint

    def _fetch_checkpoint(self, session: KafkaSession, partition: TopicPartition) -> OffsetCheckpoint | None:
        """Return the committed checkpoint, ignoring a marker that this replica wrote and survived."""
        committed = session.consumer.fetch_checkpoint(partition)
        if committed and partition in self._stale_markers:
            marker, original = self._stale_markers.pop(partition)
            if replace(committed, format_verified=marker.format_verified) == marker:
                return original
        return committed

    @contextmanager
    def _commit_marker(
        self,
        session: KafkaSession,
        partition: TopicPartition,
        marker: OffsetCheckpoint,
        original: OffsetCheckpoint,
    ) -> Iterator[None]:
        """Commit `marker`, and commit `original` again unless the thread dies in the context.

        The batch is published after that, so a failure to publish is never counted against a record.
        """

        def commit(checkpoint: OffsetCheckpoint) -> None:
            # The same fenced path as a batch's commit, so that a stale member can't move the offset back.
            session.publish_and_commit(PollResult([], {partition: checkpoint}, self._group_metadata), {})

        self._stale_markers[partition] = (marker, original)
        commit(marker)
        start_time = time.monotonic()
        try:
            yield
        except Exception:
            commit(original)
            raise
        if time.monotonic() - start_time > HANG_SECONDS:
            del self._stale_markers[partition]
        commit(original)
        self._stale_markers.pop(partition, None)
