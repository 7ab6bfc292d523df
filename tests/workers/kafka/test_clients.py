import gc
import signal

import pytest
from kafka import TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.connection import KafkaConnection
from kafka.protocol.consumer import ListOffsetsResponse
from kafka.structs import ConsumerGroupMetadata

from benchmarks.harness.services import listen_without_responding, wait_until
from benchmarks.stream.broker_faults import take_broker_down
from lexgan.errors import LexganError
from lexgan_workers.kafka import producer, topic_reader
from lexgan_workers.kafka.clients import BrokerError, build_client_config, open_admin_client, open_consumer
from lexgan_workers.messages import Message


def test_default_options_are_within_the_ranges_that_event_hubs_permits(settings):
    config = build_client_config(settings)

    assert config["max_request_size"] < 1_046_528
    assert max(config["metadata_max_age_ms"], config["connections_max_idle_ms"]) < 240_000
    assert config["request_timeout_ms"] > 20_000
    assert 6000 <= config["session_timeout_ms"] <= 300_000


@pytest.mark.parametrize("options", [{}, {"api_version": [3, 0]}])
def test_connecting_to_an_unresponsive_address_times_out(settings, options):
    with listen_without_responding() as address:
        overrides = {"kafka_servers": (address,), "kafka_options": {"bootstrap_timeout_ms": 200} | options}

        with (
            pytest.raises(BrokerError, match=f"{address}.*timed out"),
            open_consumer(settings.model_copy(update=overrides)),
        ):
            pass


def test_error_of_another_library_ends_a_bootstrap_from_several_addresses(settings, monkeypatch):
    async def fail_like_a_token_provider(*_):
        raise LexganError("no token")

    monkeypatch.setattr(KafkaConnection, "_get_api_versions", fail_like_a_token_provider)
    settings = settings.model_copy(update={"kafka_servers": settings.kafka_servers * 2})

    with pytest.raises(LexganError, match="no token"), open_consumer(settings):
        pass


def test_publish_in_an_expired_transaction_fails_before_its_timeout(settings):
    settings = settings.model_copy(update={"kafka_options": {"transaction_timeout_ms": 1000}})
    topic = settings.dead_topic

    def is_aborted():
        return admin_client.describe_transactions([settings.group])[settings.group].state == "CompleteAbort"

    with (
        producer.open_message_producer(settings, [topic], settings.group) as message_producer,
        open_admin_client(settings) as admin_client,
    ):
        message_producer.begin_transaction()
        message_producer.publish(topic, [Message(b"key", b"value")])
        wait_until(is_aborted, "the transaction's timeout")

        with pytest.raises(KafkaError, match="InvalidProducerEpoch"):
            message_producer.publish(topic, [Message(b"key", b"x" * 200_000)] * 10)


def test_commit_and_poll_time_out_on_a_frozen_broker(services, settings, monkeypatch):
    with (
        producer.open_message_producer(settings, [settings.dead_topic], settings.group) as message_producer,
        topic_reader.open_topic_reader(settings) as reader,
        take_broker_down(services.kafka, signal.SIGSTOP),
    ):
        monkeypatch.setattr(producer, "REQUEST_TIMEOUT_MS", 100)
        monkeypatch.setattr(topic_reader, "REQUEST_TIMEOUT_MS", 100)
        message_producer.begin_transaction()

        with pytest.raises(KafkaTimeoutError, match="sending the offsets timed out"):
            message_producer.commit_transaction({}, ConsumerGroupMetadata(settings.group))
        with pytest.raises(KafkaTimeoutError, match="no broker has responded"):
            wait_until(reader.poll, "the poll to fail")


def test_responses_are_decoded_after_a_duplicate_response_class_is_collected(settings):
    with open_consumer(settings) as consumer:
        partition = TopicPartition(settings.input_topic, 0)
        # A thread that loses the race to create a version's class leaves such an unreferenced copy.
        type("Duplicate", tuple(ListOffsetsResponse.mro()), {"_class_version": 1}, init=False)
        gc.collect()

        assert consumer.end_offsets([partition], timeout_ms=5000) == {partition: 0}
