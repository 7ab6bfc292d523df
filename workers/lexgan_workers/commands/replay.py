"""`lexgan replay`: republishes dead letters to the input topic."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan.errors import LexganError
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import OPEN_TRANSACTION_TIMEOUT_MS, BrokerError, wrap_kafka_errors
from lexgan_workers.kafka.group_consumer import GroupConsumer, PollResult
from lexgan_workers.kafka.replay_group import create_replay_consumer_config
from lexgan_workers.kafka.session import KafkaSessionFactory, uses_transactions
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings

STALL_TIMEOUT_SECONDS = OPEN_TRANSACTION_TIMEOUT_MS / 1000
# How long a replay waits for the partitions of another member: a `ReplayOffsetRenewer` releases them
# at once, and a concurrent replay processes them itself.
REASSIGNMENT_TIMEOUT_SECONDS = 10


def replay_dead_letters(settings: Settings, report_rejection: Callable[[Exception], None]) -> int:
    """Republish the dead letters that no earlier replay has committed, and return their number.

    It stops at the end offsets that the dead-letter topic had when it started. Otherwise a record that is
    rejected again would be replayed forever. `report_rejection` gets an error for each letter it skips.
    """
    input_topic = settings.input_topic
    verify_topic_access(settings, read_topics=[settings.dead_topic], write_topics=[input_topic])
    configure_logging(settings, logging.WARNING)
    consumer_config = create_replay_consumer_config(settings)
    session_factory = KafkaSessionFactory(
        settings, consumer_config, [input_topic], transactional=uses_transactions(settings)
    )
    replayed_count = 0
    with wrap_kafka_errors("replay the dead letters"), session_factory.open_session() as session:
        for poll_result in _poll_to_end_offsets(session.consumer):
            size_limit = session.producer.size_limits[input_topic]
            messages = _restore_messages(poll_result.records, size_limit, report_rejection)
            session.publish_and_commit(poll_result, {input_topic: messages})
            replayed_count += len(messages)
    return replayed_count


def _poll_to_end_offsets(consumer: GroupConsumer) -> Iterator[PollResult]:
    """Yield batches up to the current end offsets. Raise `BrokerError` after `STALL_TIMEOUT_SECONDS` idle."""
    end_offsets = consumer.fetch_end_offsets()
    last_batch_time = time.monotonic()
    while True:
        idle_seconds = time.monotonic() - last_batch_time
        if consumer.has_reached_offsets(end_offsets):
            if consumer.has_all_partitions() or idle_seconds > REASSIGNMENT_TIMEOUT_SECONDS:
                return
        elif idle_seconds > STALL_TIMEOUT_SECONDS:
            raise BrokerError(
                f"reading the dead letters timed out after {STALL_TIMEOUT_SECONDS:g} seconds; "
                "another replay resumes where this one stopped"
            )
        if poll_result := consumer.poll(end_offsets):
            yield poll_result
            last_batch_time = time.monotonic()


def _restore_messages(
    dead_letters: Sequence[ConsumerRecord], size_limit: int, report_rejection: Callable[[Exception], None]
) -> list[Message]:
    """Return the original message of each dead letter that is not truncated and fits `size_limit` bytes."""
    messages = []
    for dead_letter in dead_letters:
        message = Message(dead_letter.key, dead_letter.value or b"")
        is_complete = dict(dead_letter.headers).get("size") == b"%d" % len(message.value)
        if is_complete and message.size_bytes <= size_limit:
            messages.append(message)
            continue
        location = f"{dead_letter.topic} partition {dead_letter.partition} offset {dead_letter.offset}"
        reason = f"exceeds the input topic's limit of {size_limit} bytes" if is_complete else "is truncated"
        report_rejection(
            LexganError(f"{location}: the record {reason}; its `source` header locates the original")
        )
    return messages
