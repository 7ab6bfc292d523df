import json
import logging
import os
import threading
import time

import psutil
import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError

from benchmarks.harness.delivery_check import are_verdicts_equivalent
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Claim
from lexgan_workers import background_thread
from lexgan_workers.claims.consumer import ClaimConsumer
from lexgan_workers.commands.claims import publish_claims
from lexgan_workers.feedback.consumer import FeedbackConsumer
from lexgan_workers.kafka import group_consumer
from lexgan_workers.kafka.clients import POLL_TIMEOUT_MS, open_admin_client, open_consumer
from lexgan_workers.kafka.group_consumer import ConsumerConfig
from lexgan_workers.kafka.session import KafkaSessionFactory
from lexgan_workers.messages import Message
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port
from lexgan_workers.stream.format_check import UnreadableTopicError
from lexgan_workers.stream.preflight import run_preflight_checks

FLAGGED_TEXT = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
PASSED_TEXT = "good morning everyone, coffee first"
ANOMALOUS_TEXT = "صباح الخير يا أصدقاء، الجو جميل اليوم وسأذهب إلى السوق مع عائلتي"
AVRO_VALUE = b"\0\0\0\0\x07\x0cavro"
DELETION_VALUE = b'{"delete": {"status": {"id_str": "9"}}}'


def encode_post_json(post_id, text, **extra_fields):
    return json.dumps({"id": post_id, "text": text, **extra_fields}).encode()


def read_verdict_ids(topic_client):
    return sorted(verdict.id for verdict in topic_client.read_verdicts())


def read_dead_letters(topic_client):
    """Return the dead letters, ordered by the offset of their input records."""
    dead_letters = topic_client.read_records(topic_client.settings.dead_topic)
    return sorted(dead_letters, key=lambda letter: json.loads(get_header(letter, "source"))["offset"])


def get_header(record, name):
    return dict(record.headers())[name]


def set_size_limit(settings, topic, size_bytes):
    """Set `max.message.bytes` of `topic`, and wait until the broker reports the new value."""
    with open_admin_client(settings) as admin_client:
        resource = ConfigResource("topic", topic, {"max.message.bytes": str(size_bytes)})
        admin_client.alter_configs([resource])

        def fetch_size_limit():
            topic_config = admin_client.describe_configs([resource])["topic"][topic]
            return topic_config.get("max.message.bytes", {}).get("value")

        wait_until(lambda: fetch_size_limit() == str(size_bytes), "the new size limit")


def create_session_factory(settings):
    consumer_config = ConsumerConfig.from_settings(settings)
    return KafkaSessionFactory(settings, consumer_config, settings.output_topics, transactional=True)


def get_counter(stream, counter_name):
    return stream.stats.get_status().counts[counter_name]


def test_each_record_type_is_routed_to_its_topic(settings, topic_client, process_pending_records):
    values = [
        encode_post_json("flagged", FLAGGED_TEXT, author="a"),
        encode_post_json("passed", PASSED_TEXT),
        encode_post_json("anomalous", ANOMALOUS_TEXT),
        DELETION_VALUE,
    ]
    topic_client.write_records(values, partition=2)

    process_pending_records(settings.model_copy(update={"copy_fields": ("author",)}))

    flagged, anomalous, passed = topic_client.read_verdicts()
    assert (flagged.id, anomalous.id, passed.id) == ("flagged", "anomalous", "passed")
    assert flagged.tokens
    assert flagged.fields == {"author": "a"}
    assert passed.source.topic == settings.input_topic
    assert (passed.source.partition, passed.source.offset) == (2, 1)
    [notice] = topic_client.read_records(settings.deleted_topic)
    assert (notice.key(), json.loads(notice.value())["id"]) == (b"9", "9")


def test_passed_posts_are_counted_but_not_published_by_default(
    settings, topic_client, process_pending_records
):
    topic_client.write_records(
        [encode_post_json("flagged", FLAGGED_TEXT), encode_post_json("passed", PASSED_TEXT)]
    )

    counts = process_pending_records(settings.model_copy(update={"passed_topic": None}))

    assert read_verdict_ids(topic_client) == ["flagged"]
    assert counts["passed"] == 1


def test_invalid_records_do_not_block_their_partition_and_are_all_counted(
    settings, topic_client, process_pending_records
):
    set_size_limit(settings, settings.input_topic, 20_000_000)
    set_size_limit(settings, settings.flagged_topic, 3000)
    invalid_utf8_value = b'{"id": "u", "text": "\xff\xfe"}'
    oversized_value = encode_post_json("oversized", os.urandom(4_000_000).hex())
    unpublishable_value = encode_post_json("unpublishable", FLAGGED_TEXT, author="x" * 5000)
    invalid_values = [None, b"", invalid_utf8_value, oversized_value, unpublishable_value]
    skipped_values = [encode_post_json("blank", " "), DELETION_VALUE]
    values = [
        encode_post_json("first", FLAGGED_TEXT),
        *invalid_values,
        *skipped_values,
        encode_post_json("last", PASSED_TEXT),
    ]
    topic_client.write_records(values, partition=0, **{"message.max.bytes": 20_000_000})

    counts = process_pending_records(settings.model_copy(update={"copy_fields": ("author",)}))

    assert read_verdict_ids(topic_client) == ["first", "last"]
    null_letter, empty_letter, invalid_utf8_letter, truncated_letter, unpublishable_letter = (
        read_dead_letters(topic_client)
    )
    assert (null_letter.value(), empty_letter.value()) == (b"", b"")
    assert invalid_utf8_letter.value() == invalid_utf8_value
    assert len(truncated_letter.value()) > 1_000_000
    assert oversized_value.startswith(truncated_letter.value())
    assert int(get_header(truncated_letter, "size")) == len(oversized_value)
    assert unpublishable_letter.value() == unpublishable_value
    assert b"too large to publish" in get_header(unpublishable_letter, "reason")
    assert counts["interruptions"] == 0
    assert (counts["records"], counts["decoded"], counts["skipped"], counts["dead"]) == (9, 2, 2, 5)
    assert (counts["posts"], counts["flagged"], counts["anomalous"], counts["passed"]) == (2, 1, 0, 1)


def test_claims_are_applied_before_the_first_batch(settings, topic_client, process_pending_records):
    claim = Claim("turbines", "Wind turbines cause miscarriages in sheep", rating="False")
    publish_claims(settings, [claim])
    topic_client.write_records([encode_post_json("1", "wind turbines cause miscarriages in sheep")])

    process_pending_records(settings)

    [verdict] = topic_client.read_verdicts()
    assert (verdict.decision, verdict.claim.id) == ("flagged", "turbines")


def test_input_in_every_compression_codec_is_read(settings, topic_client, process_pending_records):
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    for codec in codecs:
        topic_client.write_records(
            [encode_post_json(codec, PASSED_TEXT + " again" * 200)], **{"compression.type": codec}
        )

    process_pending_records(settings.model_copy(update={"kafka_options": {"compression_type": "zstd"}}))

    assert read_verdict_ids(topic_client) == codecs


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_restart_neither_duplicates_nor_skips_posts(
    services, process_pending_records, moderator, texts, delivery
):
    topic_client = TopicClient(services.create_settings(delivery=delivery, batch_size=37))
    for post_numbers in (range(100), range(100, len(texts))):
        topic_client.write_records(encode_post(post_number, texts) for post_number in post_numbers)
        assert process_pending_records(topic_client.settings)["posts"] == len(post_numbers)

    verdicts = sorted(topic_client.read_verdicts(), key=lambda verdict: int(verdict.id))
    for verdict, expected_verdict in zip(verdicts, moderator.moderate(texts), strict=True):
        assert are_verdicts_equivalent(verdict, expected_verdict)


def test_input_from_an_aborted_transaction_gets_no_verdict(settings, topic_client, process_pending_records):
    producer = topic_client.create_producer(**{"transactional.id": settings.group})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(settings.input_topic, encode_post_json("aborted", FLAGGED_TEXT), partition=0)
    producer.flush()
    producer.abort_transaction()
    wait_until(lambda: topic_client.get_end_offsets(settings.input_topic)[0] == 2, "the abort marker")
    topic_client.write_records([encode_post_json("committed", FLAGGED_TEXT)], partition=0)

    process_pending_records(settings)

    assert read_verdict_ids(topic_client) == ["committed"]


def test_member_that_exceeded_its_poll_interval_cannot_commit(
    settings, topic_client, process_pending_records
):
    topic_client.write_records([encode_post_json("once", FLAGGED_TEXT)])
    short_timeouts = {"max_poll_interval_ms": 2000, "session_timeout_ms": 2000, "heartbeat_interval_ms": 200}
    session_factory = create_session_factory(settings.model_copy(update={"kafka_options": short_timeouts}))

    with session_factory.open_session() as stale_session:
        poll_result = wait_until(stale_session.consumer.poll, "the record")
        process_pending_records(settings)
        with pytest.raises(KafkaError, match="CommitFailed"):
            stale_session.publish_and_commit(
                poll_result, {settings.flagged_topic: [Message(b"once", b"stale")]}
            )

    with session_factory.open_session():
        assert read_verdict_ids(topic_client) == ["once"]


def test_new_partition_is_read_when_its_assignment_exceeds_the_poll_timeout(
    settings, topic_client, run_stream, monkeypatch
):
    original_assign = CooperativeStickyAssignor.assign
    assignment_started = threading.Event()

    def assign_with_first_call_delayed(*arguments):
        if not assignment_started.is_set():
            assignment_started.set()
            time.sleep(2 * POLL_TIMEOUT_MS / 1000)
        return original_assign(*arguments)

    with run_stream(settings.model_copy(update={"kafka_options": {"metadata_max_age_ms": 500}})) as stream:
        topic_client.write_records([encode_post_json("before", FLAGGED_TEXT)])
        topic_client.wait_until_committed()
        monkeypatch.setattr(CooperativeStickyAssignor, "assign", assign_with_first_call_delayed)
        new_partition_id = len(topic_client.get_end_offsets(settings.input_topic))
        with open_admin_client(settings) as admin_client:
            admin_client.create_partitions({settings.input_topic: new_partition_id + 1})
        wait_until(assignment_started.is_set, "the rebalance for the new partition")
        topic_client.write_records([encode_post_json("after", FLAGGED_TEXT)], new_partition_id)
        wait_until(lambda: get_counter(stream, "flagged") == 2, "the verdict from the new partition")

    assert read_verdict_ids(topic_client) == ["after", "before"]


def test_group_that_starts_at_latest_keeps_its_offsets_across_a_restart(
    settings, topic_client, process_pending_records
):
    latest_settings = settings.model_copy(update={"start": "latest"})
    topic_client.write_records([encode_post_json("before", PASSED_TEXT)])
    process_pending_records(latest_settings)
    topic_client.write_records([encode_post_json("while stopped", PASSED_TEXT)])

    process_pending_records(latest_settings)

    assert read_verdict_ids(topic_client) == ["while stopped"]


def test_offsets_that_expired_unread_are_counted(settings, topic_client, process_pending_records):
    topic_client.write_records([encode_post_json("0", PASSED_TEXT)], partition=1)
    process_pending_records(settings)
    topic_client.write_records(
        [encode_post_json(str(offset), PASSED_TEXT) for offset in range(1, 10)], partition=1
    )
    with open_admin_client(settings) as admin_client:
        admin_client.delete_records({TopicPartition(settings.input_topic, 1): 8})

    counts = process_pending_records(settings)

    assert counts["expired"] == 7
    assert read_verdict_ids(topic_client) == ["0", "8", "9"]


def test_truncated_partition_resumes_at_the_first_new_record(
    settings, topic_client, process_pending_records, run_stream
):
    topic_client.write_records(
        [encode_post_json(f"old {offset}", PASSED_TEXT) for offset in range(3)], partition=1
    )
    process_pending_records(settings)
    partition = TopicPartition(settings.input_topic, 1)
    # A committed offset beyond the end offset is what a truncated log looks like to the consumer.
    with open_consumer(settings, group_id=settings.group) as consumer:
        commit = consumer.committed(partition, metadata=True)
        consumer.commit({partition: commit._replace(offset=10)})
    topic_client.write_records([encode_post_json("new", PASSED_TEXT)], partition=1)

    with run_stream(settings):
        wait_until(lambda: topic_client.get_committed_offsets()[1] == 4, "the new record's commit")

    assert read_verdict_ids(topic_client) == ["new", "old 0", "old 1", "old 2"]


def test_poll_over_the_byte_limit_is_split_into_batches_without_loss(settings, topic_client, monkeypatch):
    monkeypatch.setattr(group_consumer, "MAX_BATCH_BYTES", 10_000)
    topic_client.write_records(
        encode_post_json(str(number), "word " * 10 * (number % 50)) for number in range(200)
    )
    batches = []

    with create_session_factory(settings).open_session() as session:
        while sum(map(len, batches)) < 200:
            poll_result = wait_until(session.consumer.poll, "the next batch")
            session.publish_and_commit(poll_result, {})
            batches.append([record.value for record in poll_result.records])

    assert max(sum(map(len, batch)) for batch in batches) <= 10_000
    assert sorted(int(json.loads(value)["id"]) for batch in batches for value in batch) == list(range(200))
    topic_client.wait_until_committed()


def test_unsupported_format_is_also_rejected_after_a_restart(settings, topic_client, process_pending_records):
    topic_client.write_records([AVRO_VALUE] * 30)
    process_pending_records(settings)
    topic_client.write_records([AVRO_VALUE] * 30)

    with pytest.raises(UnreadableTopicError):
        run_preflight_checks(settings)


def test_leading_nulls_and_later_undecodable_records_do_not_stop_a_readable_topic(
    settings, topic_client, process_pending_records
):
    posts = [encode_post_json(str(number), PASSED_TEXT) for number in range(100)]
    topic_client.write_records([None] * 150 + posts, partition=0)
    run_preflight_checks(settings)
    assert process_pending_records(settings)["posts"] == 100

    topic_client.write_records([AVRO_VALUE] * 150, partition=0)
    run_preflight_checks(settings)
    assert process_pending_records(settings)["dead"] == 150


def test_idle_stream_is_healthy_and_fails_when_the_topic_is_unreadable(settings, topic_client, run_stream):
    with run_stream(settings) as stream:
        wait_until(lambda: stream.stats.get_status().healthy, "a healthy status")
        topic_client.write_records([AVRO_VALUE] * 200, partition=0, **{"linger.ms": 500})
        failure_message = wait_until(lambda: stream.stats.get_status().failure_message, "the stream to fail")

    assert "Avro or Protobuf" in failure_message
    assert not stream.stats.get_status().healthy
    assert topic_client.get_committed_offsets() == [0, 0, 0, 0]
    assert read_dead_letters(topic_client) == []


def test_dead_letters_are_replayed_once_and_truncated_ones_are_reported(
    settings, topic_client, process_pending_records, run_stream, run_lexgan
):
    set_size_limit(settings, settings.dead_topic, 2000)
    topic_client.write_records([b'{"id": "custom", "note": "good morning"}', b"never JSON", b"x" * 5000])
    process_pending_records(settings)
    corrected_settings = settings.model_copy(update={"text_path": "note"})

    first_replay = run_lexgan(corrected_settings, "replay")
    second_replay = run_lexgan(corrected_settings, "replay")
    with run_stream(corrected_settings) as stream:
        wait_until(lambda: get_counter(stream, "records") == 2, "the replayed records")

    assert (first_replay.returncode, second_replay.returncode) == (1, 0)
    assert "is truncated" in first_replay.stderr
    assert "Put 2 records" in first_replay.stderr
    assert "Put 0 records" in second_replay.stderr
    assert read_verdict_ids(topic_client) == ["custom"]
    assert len(read_dead_letters(topic_client)) == 4


def test_retrying_an_unreachable_broker_leaks_no_thread_or_socket(settings, run_stream, monkeypatch, caplog):
    # A captured log record would keep a reference to the socket of each failed attempt.
    caplog.set_level(logging.CRITICAL, "kafka")
    monkeypatch.setattr(background_thread, "RETRY_DELAY_SECONDS", 0)
    # Otherwise the stream would wait for these consumers, and only their threads would keep connecting.
    monkeypatch.setattr(ClaimConsumer, "require_ready", lambda _: None)
    monkeypatch.setattr(FeedbackConsumer, "require_ready", lambda _: None)
    overrides = {
        "kafka_servers": (f"{LOOPBACK_HOST}:{find_free_port()}",),
        "kafka_options": {"bootstrap_timeout_ms": 20},
    }
    initial_thread_count = threading.active_count()
    initial_descriptor_count = psutil.Process().num_fds()

    with run_stream(settings.model_copy(update=overrides)) as stream:
        wait_until(lambda: get_counter(stream, "interruptions") >= 25, "25 connection attempts")
        assert not stream.stats.get_status().healthy
        assert threading.active_count() < initial_thread_count + 20
        assert psutil.Process().num_fds() < initial_descriptor_count + 20
