"""Workarounds for a producer's sends, transactions and shutdown."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError, UnknownError
from kafka.future import Future
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from lexgan_workers.kafka.partitioning import compute_key_partition
from lexgan_workers.messages import Message


def disable_epoch_bump(producer: KafkaProducer) -> None:
    """Make a stale producer epoch, as after a transaction's timeout, fail all records of `producer` at once.

    Upstream fault: the producer bumps its epoch and forgets the transaction's partitions, but keeps their
    buffered batches. These can never be sent, so `flush` blocks until its timeout.
    """
    producer._transaction_manager._supports_epoch_bump = lambda: False


def commit_transaction(
    producer: KafkaProducer,
    offsets: dict[TopicPartition, OffsetAndMetadata] | None,
    group_metadata: ConsumerGroupMetadata | None,
    timeout_ms: int,
) -> None:
    """Add any `offsets` to the open transaction and commit it, waiting up to `timeout_ms` for each step.

    Upstream fault: `send_offsets_to_transaction` and `commit_transaction` have no timeout.
    """

    def wait_for_result(result: Any, action: str) -> None:
        producer._sender.wakeup()
        if not result.wait(timeout_ms):
            raise KafkaTimeoutError(f"{action} timed out after {timeout_ms} ms")

    manager = producer._transaction_manager
    if offsets is not None:
        wait_for_result(manager.send_offsets_to_transaction(offsets, group_metadata), "sending the offsets")
    wait_for_result(manager.begin_commit(), "committing the transaction")


def stop_sender_thread(producer: KafkaProducer) -> None:
    """Stop the sender thread of `producer`, discarding any unsent records.

    Upstream fault: if a record is still unsent, `KafkaProducer.close` times out before it stops the thread.
    """
    producer._sender.force_close()


def send_messages(producer: KafkaProducer, topic: str, messages: Sequence[Message]) -> list[Future]:
    """Buffer `messages` in order, as `producer.send` does, and return their futures. Then flush `producer`.

    Upstream faults:
    - `send` repeats its checks and lookups for each record, which takes two thirds of its time.
    - It wakes the sender for each new batch, so each partition joins a transaction by a separate request.
    """
    partition_count = len(producer._metadata.partitions_for_topic(topic) or ())
    partitions: dict[int, TopicPartition] = {}
    timestamp_ms = int(time.time() * 1000)
    futures = []
    for message in messages:
        is_ordinary = message.partition is None and message.size_bytes <= producer.config["batch_size"]
        if not (is_ordinary and partition_count and message.key is not None):
            futures.append(
                producer.send(topic, message.value, message.key, message.headers, message.partition)
            )
            partition_count = len(producer._metadata.partitions_for_topic(topic) or ())
            continue
        partition_id = compute_key_partition(message.key, partition_count)
        if partition_id not in partitions:
            partitions[partition_id] = TopicPartition(topic, partition_id)
            if producer.config["transactional_id"]:
                producer._transaction_manager.maybe_add_partition_to_transaction(partitions[partition_id])
        future, *_ = producer._accumulator.append(
            partitions[partition_id], timestamp_ms, message.key, message.value, message.headers or []
        )
        futures.append(future)
    return futures


def flush_producer(producer: KafkaProducer, timeout_seconds: float) -> None:
    """Send the buffered records of `producer`. The caller must then check the future of every record.

    Upstream fault: `KafkaProducer.flush` raises `UnknownError` when a batch was only split and resent, and
    returns normally when a batch has failed.
    """
    with suppress(UnknownError):
        producer.flush(timeout_seconds)


def is_message_too_large_error(error: KafkaError) -> bool:
    """Return whether `error` was caused by a message or batch that exceeds a size limit.

    Upstream fault: a send in a transaction that has already failed raises a generic error, which has the
    class of the cause only in its text.
    """
    return "TooLargeError" in str(error)
