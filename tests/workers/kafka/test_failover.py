"""The clients on three brokers, of which one is down. benchmarks/stream/faults.py has the long form."""

import signal
from collections import Counter

import pytest

from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.services import listen_without_responding, run_replicated_services, wait_until
from benchmarks.stream.broker_faults import (
    GROUP_COORDINATOR,
    TRANSACTION_COORDINATOR,
    find_broker_roles,
    take_broker_down,
    wait_for_new_commits,
)
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.messages import Message
from lexgan_workers.stream.preflight import run_preflight_checks


@pytest.fixture(scope="module")
def cluster(services):
    """Depends on `services` only to be skipped with it, if Kafka can't be downloaded."""
    with run_replicated_services({"broker.session.timeout.ms": 4000}) as replicated_services:
        yield replicated_services


@pytest.fixture
def settings(cluster):
    return cluster.create_settings()


def test_preflight_passes_ten_times_with_an_unresponsive_bootstrap_address(settings, run_lexgan):
    with listen_without_responding() as unresponsive_address:
        addresses = (unresponsive_address, *settings.kafka_servers[1:])
        settings = settings.model_copy(update={"kafka_servers": addresses})

        samples = [run_preflight_checks(settings) for _ in range(10)]
        result = run_lexgan(settings, "check")

    assert [sample.records for sample in samples] == [[]] * 10
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("broker_signal", "role"),
    [(signal.SIGSTOP, GROUP_COORDINATOR), (signal.SIGKILL, TRANSACTION_COORDINATOR)],
    ids=["frozen-group-coordinator", "killed-transaction-coordinator"],
)
def test_clients_continue_while_a_coordinator_is_down(
    cluster, settings, topic_client, texts, run_stream, broker_signal, role
):
    notices = [Message(b"%d" % number, b"%d" % number) for number in range(20)]
    received_values = []

    def have_all_notices_arrived():
        received_values.extend(record.value for record in reader.poll())
        return len(received_values) >= len(notices)

    with (
        run_stream(settings),
        run_stream(settings),
        open_message_producer(settings, [settings.deleted_topic]) as producer,
        open_topic_reader(settings) as reader,
    ):
        list(reader.read_to_end(settings.deleted_topic))
        reader.follow_topics([settings.deleted_topic])
        with generate_load(topic_client, texts, posts_per_second=100) as produced_values:
            node_id = next(node_id for node_id, roles in find_broker_roles(settings).items() if role in roles)
            with take_broker_down(cluster.brokers[node_id], broker_signal):
                run_preflight_checks(settings)
                producer.publish(settings.deleted_topic, notices)
                wait_until(have_all_notices_arrived, "the notices")
                wait_for_new_commits(settings)
        topic_client.wait_until_committed()

    assert sorted(received_values) == sorted(notice.value for notice in notices)
    verdict_counts = Counter(verdict.id for verdict in topic_client.read_verdicts())
    assert verdict_counts == Counter(map(str, range(len(produced_values))))
