"""The checks that run before a stream starts. They publish and commit nothing."""

from kafka.consumer.fetcher import ConsumerRecord

from lexgan.feeds.messages import Decoder
from lexgan_workers.feedback.deletion_worker import create_deletion_consumer_config
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import REQUEST_TIMEOUT_MS, open_consumer, wrap_kafka_errors
from lexgan_workers.kafka.group_consumer import ConsumerConfig
from lexgan_workers.kafka.offsets import Checkpoints, fetch_topic_checkpoints, has_verified_format
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.session import create_transactional_id, uses_transactions
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.kafka.webhook_group import create_webhook_consumer_config
from lexgan_workers.settings import Settings
from lexgan_workers.storage.redis_client import require_redis
from lexgan_workers.stream.decoded_batch import DecodedBatch
from lexgan_workers.stream.error_isolation import describe_record_error
from lexgan_workers.stream.format_check import MIN_RECORDS_TO_VERIFY, TopicFormatCheck

SAMPLE_RECORD_COUNT = MIN_RECORDS_TO_VERIFY
MAX_SAMPLE_COST = 16_000_000
SAMPLE_TIMEOUT_SECONDS = REQUEST_TIMEOUT_MS / 1000


def run_preflight_checks(settings: Settings) -> DecodedBatch:
    """Check the topics, Redis, the consumer groups, transactions and the input format.

    Return a decoded sample of the input topic, or raise a `LexganError` for the first check that fails.
    """
    decoder = settings.create_decoder()
    write_only_topics = (settings.passed_topic, settings.dead_topic)
    verify_topic_access(
        settings,
        read_topics=[topic for topic in settings.topics if topic not in write_only_topics],
        write_topics=[*settings.output_topics, settings.feedback_topic, settings.actions_topic],
    )
    require_redis(settings)
    checkpoints = _fetch_group_checkpoints(settings, ConsumerConfig.from_settings(settings))
    # Called only to check that this user may use the second group.
    _fetch_group_checkpoints(settings, create_deletion_consumer_config(settings))
    if settings.webhook_url:
        verify_topic_access(settings, write_topics=[settings.undelivered_topic])
        _fetch_group_checkpoints(settings, create_webhook_consumer_config(settings))
    _verify_producer_access(settings)
    sample = _decode_sample(_read_input_sample(settings, checkpoints), decoder)
    if not has_verified_format(checkpoints):
        TopicFormatCheck(settings.input_topic).check_batch(sample)
    return sample


def _fetch_group_checkpoints(settings: Settings, config: ConsumerConfig) -> Checkpoints:
    """Return the checkpoints of `config.group_id`.

    `read_uncommitted` avoids waiting for the open transaction of a replica that has just crashed.
    """
    with (
        wrap_kafka_errors(f"use the consumer group '{config.group_id}'"),
        open_consumer(settings, group_id=config.group_id, isolation_level="read_uncommitted") as consumer,
    ):
        return fetch_topic_checkpoints(consumer, config.topic)


def _verify_producer_access(settings: Settings) -> None:
    """Open and close a producer like the stream's, which initializes transactions if they are enabled."""
    transactional_id = create_transactional_id(settings.group) if uses_transactions(settings) else None
    with (
        wrap_kafka_errors("use transactions (delivery = 'at-least-once' doesn't need them)"),
        open_message_producer(settings, settings.output_topics, transactional_id),
    ):
        pass


def _read_input_sample(settings: Settings, checkpoints: Checkpoints) -> list[ConsumerRecord]:
    """Return the records that the group would read next, or a partition's newest ones if few are unread."""
    with (
        wrap_kafka_errors(f"read '{settings.input_topic}'"),
        open_topic_reader(settings, replace_corrupt_batches=True) as reader,
    ):
        log_start_offsets, end_offsets = reader.get_offset_range(settings.input_topic)
        default_offsets = end_offsets if settings.start == "latest" else log_start_offsets
        start_offsets = {}
        for partition, end_offset in end_offsets.items():
            checkpoint = checkpoints.get(partition)
            next_offset = checkpoint.offset if checkpoint else default_offsets[partition]
            sample_offset = min(next_offset, end_offset - SAMPLE_RECORD_COUNT)
            start_offsets[partition] = max(sample_offset, log_start_offsets[partition])
        return reader.read_sample(start_offsets, SAMPLE_RECORD_COUNT, SAMPLE_TIMEOUT_SECONDS, end_offsets)


def _decode_sample(records: list[ConsumerRecord], decoder: Decoder) -> DecodedBatch:
    """Decode `records` up to `MAX_SAMPLE_COST`. A record that raises is rejected, so the stream can start."""
    sample = DecodedBatch([], decoder)
    for record in records:
        try:
            sample.extend(DecodedBatch([record], decoder))
        except Exception as error:
            sample.extend(DecodedBatch.from_rejection(record, describe_record_error(error)))
        if sample.cost > MAX_SAMPLE_COST:
            break
    return sample
