"""Takes one broker of a replicated cluster down, and measures how soon a stream commits without it."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kafka.errors import KafkaError

from benchmarks.harness.services import TIMEOUT_SECONDS, wait_until
from lexgan_workers.kafka.clients import BrokerError, open_admin_client, open_consumer
from lexgan_workers.kafka.offsets import fetch_topic_checkpoints
from lexgan_workers.local.servers import CLUSTER_NODE_COUNT, ServerProcess
from lexgan_workers.local.stack import PARTITION_COUNT
from lexgan_workers.settings import Settings

GROUP_COORDINATOR = "group coordinator"
TRANSACTION_COORDINATOR = "transaction coordinator"
ACTIVE_CONTROLLER = "active controller"
PREFERRED_LEADER_ELECTION = 0
CLUSTER_POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def take_broker_down(broker: ServerProcess, broker_signal: signal.Signals) -> Iterator[None]:
    """Run the block once `broker_signal` has frozen or ended `broker`, then resume or restart it."""
    broker.process.send_signal(broker_signal)
    if broker_signal == signal.SIGSTOP:
        try:
            yield
        finally:
            broker.process.send_signal(signal.SIGCONT)
    else:
        broker.process.wait(TIMEOUT_SECONDS)
        yield
        broker.start()


def wait_for_new_commits(settings: Settings) -> None:
    """Wait until every input partition has committed a record that was produced after this call."""
    start_time_ms = time.time() * 1000

    def have_all_partitions_committed() -> bool:
        with (
            suppress(KafkaError, BrokerError),
            open_consumer(settings, group_id=settings.group, isolation_level="read_uncommitted") as consumer,
        ):
            checkpoints = fetch_topic_checkpoints(consumer, settings.input_topic).values()
            timestamps = [checkpoint.last_timestamp_ms or 0 for checkpoint in checkpoints]
            if len(timestamps) == PARTITION_COUNT and min(timestamps) > start_time_ms:
                return True
        time.sleep(CLUSTER_POLL_INTERVAL_SECONDS)
        return False

    wait_until(have_all_partitions_committed, "new commits on all partitions")


def restore_preferred_leaders(settings: Settings) -> None:
    """Wait until all replicas are in sync and each broker again leads its share of the partitions."""

    def are_preferred_replicas_leaders() -> bool:
        time.sleep(CLUSTER_POLL_INTERVAL_SECONDS)
        with suppress(KafkaError, BrokerError), open_admin_client(settings) as admin_client:
            partitions = [
                partition for topic in admin_client.describe_topics() for partition in topic["partitions"]
            ]
            if all(len(partition["isr_nodes"]) == CLUSTER_NODE_COUNT for partition in partitions):
                if all(partition["leader_id"] == partition["replica_nodes"][0] for partition in partitions):
                    return True
                admin_client.elect_leaders(PREFERRED_LEADER_ELECTION, raise_errors=False)
        return False

    wait_until(are_preferred_replicas_leaders, "in-sync replicas and preferred leaders")


def find_broker_roles(settings: Settings) -> dict[int, list[str]]:
    """Return each node's roles for the running stream, as the brokers report them."""
    start_time_ms = time.time() * 1000
    wait_for_new_commits(settings)
    with open_admin_client(settings) as admin_client:
        listings_by_node = admin_client.list_transactions()
        transactional_ids = [
            listing.transactional_id for listings in listings_by_node.values() for listing in listings
        ]
        node_ids_by_role = {
            GROUP_COORDINATOR: [
                node_id
                for node_id in listings_by_node
                if any(group["group_id"] == settings.group for group in admin_client.list_groups([node_id]))
            ],
            # The transactional id of a former replica has no recent transaction.
            TRANSACTION_COORDINATOR: [
                transaction.coordinator_id
                for transaction in admin_client.describe_transactions(transactional_ids).values()
                if transaction.transaction_start_time_ms > start_time_ms
            ],
            ACTIVE_CONTROLLER: [
                admin_client.describe_metadata_quorum()["topics"][0]["partitions"][0]["leader_id"]
            ],
        }
    return {
        node_id: [role for role, node_ids in node_ids_by_role.items() if node_id in node_ids]
        for node_id in listings_by_node
    }
