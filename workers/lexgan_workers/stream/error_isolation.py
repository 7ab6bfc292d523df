"""Isolating a record that raises an exception in its batch, so that it alone becomes a dead letter."""

from collections.abc import Sequence
from contextlib import suppress

import structlog
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import to_builtins

from lexgan.feeds.post import Source
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.kafka.workarounds.record_batches import CORRUPT_VALUE
from lexgan_workers.stream.decoded_batch import get_record_source
from lexgan_workers.stream.pipeline import BatchPipeline, ProcessedBatch

# The number of records that are dead-lettered while no record of the topic is known to succeed. Beyond it,
# the cause is assumed to affect every real record, although the control posts pass.
MAX_UNCONFIRMED_FAILURES = 49

log = structlog.get_logger()


class ErrorIsolator:
    """Halves the batch size after each exception and doubles it after each success, up to `batch_size`."""

    def __init__(self, batch_size: int) -> None:
        self._max_batch_size = batch_size
        self._batch_size = batch_size
        self._last_good_record: ConsumerRecord | None = None
        # A set, so that a record whose commit is retried counts once.
        self._unconfirmed_failures: set[Source] = set()
        self._last_corrupt_offsets: dict[int, int] = {}  # by partition

    def process_records(self, records: Sequence[ConsumerRecord], pipeline: BatchPipeline) -> ProcessedBatch:
        """Process at least the first of `records`. Raise only an error that is not specific to a record."""
        while True:
            leading_records = records[: self._batch_size]
            try:
                batch = pipeline.process_records(leading_records)
            except Exception:
                self._batch_size = max(len(leading_records) // 2, 1)
            else:
                self._batch_size = min(self._batch_size * 2, self._max_batch_size)
                self._remember_good_record(batch)
                return batch
            # Outside the `except` block, whose traceback keeps the failed batch in memory.
            if len(leading_records) <= 1:
                return self._retry_or_reject(leading_records, pipeline)

    def require_confirmed_corruption(self, records: Sequence[ConsumerRecord]) -> None:
        """Raise BrokerError the first time that a record has a bad checksum, so that it is fetched again."""
        new_corrupt_offsets = {
            record.partition: record.offset
            for record in records
            if record.value is CORRUPT_VALUE
            and record.offset > self._last_corrupt_offsets.get(record.partition, -1)
        }
        if new_corrupt_offsets:
            self._last_corrupt_offsets |= new_corrupt_offsets
            partition, offset = new_corrupt_offsets.popitem()
            raise BrokerError(f"the batch of partition {partition} offset {offset} has a bad checksum")

    def _retry_or_reject(self, records: Sequence[ConsumerRecord], pipeline: BatchPipeline) -> ProcessedBatch:
        """Reject the only record in `records` if it fails again directly after the control posts pass."""
        pipeline.run_self_test()
        try:
            return pipeline.process_records(records)
        except Exception as error:
            [record] = records
            source = get_record_source(record)
            if not self._retry_good_record(pipeline):
                if len(self._unconfirmed_failures - {source}) >= MAX_UNCONFIRMED_FAILURES:
                    raise
                self._unconfirmed_failures.add(source)
            log.error("record_failed", source=to_builtins(source), exc_info=error)
            return pipeline.reject_record(record, describe_record_error(error))

    def _remember_good_record(self, batch: ProcessedBatch) -> None:
        if posts := batch.decoded.posts:
            self._unconfirmed_failures.clear()
            self._last_good_record = next(
                record for record in batch.decoded.records if get_record_source(record) == posts[0].source
            )

    def _retry_good_record(self, pipeline: BatchPipeline) -> bool:
        """Return whether an earlier record that had a post can still be processed."""
        if self._last_good_record:
            with suppress(Exception):
                pipeline.process_records([self._last_good_record])
                return True
        return False


def describe_record_error(error: Exception) -> str:
    """Return a dead letter reason. It omits the message of `error`, which may quote the record."""
    return f"processing the record raised {type(error).__name__}"
