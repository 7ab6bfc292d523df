from contextlib import contextmanager

import pytest
from kafka import TopicPartition
from msgspec.structs import replace

from benchmarks.harness.services import wait_until
from lexgan_workers.kafka import group_consumer
from lexgan_workers.kafka.clients import BrokerError, open_admin_client, open_consumer
from lexgan_workers.kafka.group_consumer import ConsumerConfig, GroupConsumer
from lexgan_workers.kafka.offsets import OffsetCheckpoint


@contextmanager
def join_group(settings):
    with open_consumer(settings, group_id=settings.group) as consumer:
        yield GroupConsumer(consumer, ConsumerConfig.from_settings(settings))


def poll_records(consumer, record_count):
    """Return the next `record_count` records, and the number of offsets reported as expired."""
    poll_results = []
    while sum(len(poll_result.records) for poll_result in poll_results) < record_count:
        poll_results.append(wait_until(consumer.poll, "the next batch"))
    records = [record for poll_result in poll_results for record in poll_result.records]
    return records, sum(poll_result.expired_offset_count for poll_result in poll_results)


def test_partition_that_regrew_past_the_commit_after_a_truncation_is_not_skipped(settings, topic_client):
    topic_client.write_records([b"kept"], partition=0)
    with join_group(settings) as consumer:
        [kept_record], _ = poll_records(consumer, 1)
    # The group had processed offsets 1 and 2 before they were lost, and new records have taken their offsets.
    lost_record = replace(kept_record, offset=2, value=b"lost")
    with open_consumer(settings, group_id=settings.group) as consumer:
        commit = OffsetCheckpoint.from_last_record(lost_record).to_commit(format_verified=True)
        consumer.commit({TopicPartition(settings.input_topic, 0): commit})
    topic_client.write_records([b"new 1", b"new 2", b"new 3"], partition=0)
    topic_client.write_records([b"other partition"], partition=1)

    with join_group(settings) as consumer:
        records, _ = poll_records(consumer, 4)

    assert sorted(record.value for record in records) == [b"new 1", b"new 2", b"new 3", b"other partition"]


def test_member_that_never_joins_times_out(settings, monkeypatch):
    monkeypatch.setattr(group_consumer, "REQUEST_TIMEOUT_MS", 0)
    settings = settings.model_copy(update={"kafka_options": {"max_poll_interval_ms": 100}})

    with join_group(settings) as consumer, pytest.raises(BrokerError, match=r"for 0\.1 seconds"):
        wait_until(consumer.confirm_idle, "the timeout")


def test_expiry_of_only_committed_records_is_not_a_loss(settings, topic_client):
    topic_client.write_records([b"committed"], partition=0)
    with join_group(settings) as consumer:
        consumer.commit(wait_until(consumer.poll, "the first record").checkpoints)
    topic_client.write_records([b"unread"], partition=0)
    with open_admin_client(settings) as admin_client:
        admin_client.delete_records({TopicPartition(settings.input_topic, 0): 1})

    with join_group(settings) as consumer:
        records, expired_count = poll_records(consumer, 1)

    assert ([record.value for record in records], expired_count) == ([b"unread"], 0)
