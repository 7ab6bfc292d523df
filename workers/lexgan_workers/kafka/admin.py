"""Topic administration: checking that topics exist and are authorized, and creating them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError

from lexgan_workers.kafka.clients import BrokerError, open_admin_client, wrap_kafka_errors
from lexgan_workers.settings import Settings

MILLISECONDS_PER_DAY = 86_400_000
SPREAD_RETENTION_MS = 3_600_000
MAX_COMPACTION_LAG_MS = MILLISECONDS_PER_DAY // 2
# A compacted topic's active segment rolls at the minimum of these.
SEGMENT_ROLL_CONFIG_NAMES = ("segment.ms", "max.compaction.lag.ms")
# Kafka's sentinel for the broker's `default.replication.factor`.
BROKER_DEFAULT_REPLICATION_FACTOR = -1


def verify_topic_access(
    settings: Settings, read_topics: Sequence[str] = (), write_topics: Sequence[str] = ()
) -> None:
    """Raise a `BrokerError` that lists every missing topic and every unauthorized read or write."""
    with open_admin_client(settings) as admin_client, wrap_kafka_errors("describe the topics"):
        descriptions = admin_client.describe_topics(list({*read_topics, *write_topics}))
    topics_by_operation = {"READ": read_topics, "WRITE": write_topics}
    error_messages = []
    for description in descriptions:
        topic = description["name"]
        if _is_topic_missing(description):
            error_messages.append(f"Kafka has no topic '{topic}'")
            continue
        for operation, topics in topics_by_operation.items():
            if topic in topics and _is_operation_denied(description, operation):
                error_messages.append(f"this user may not {operation.lower()} the topic '{topic}'")
    if error_messages:
        raise BrokerError("; ".join(sorted(error_messages)))


def create_missing_topics(settings: Settings, topics: Sequence[str], partition_count: int) -> list[str]:
    """Create the `topics` that don't exist, and return their sorted names.

    They get the broker's default replication factor and, unless they hold state, its retention.
    """
    with open_admin_client(settings) as admin_client, wrap_kafka_errors("create the topics"):
        descriptions = admin_client.describe_topics(list(dict.fromkeys(topics)))
        missing_topics = [
            description["name"] for description in descriptions if _is_topic_missing(description)
        ]
        if missing_topics:
            topic_specs = {
                topic: _build_topic_spec(settings, topic, partition_count) for topic in missing_topics
            }
            admin_client.create_topics(topic_specs, wait_for_metadata=True)
    return sorted(missing_topics)


def fetch_segment_roll_interval_ms(settings: Settings, topic: str) -> int:
    """Return the age at which an append rolls a segment of the compacted `topic`.

    If the broker doesn't report it to this user, return one day, which covers the topics that lexgan creates.
    """
    resource = ConfigResource("topic", topic, list(SEGMENT_ROLL_CONFIG_NAMES))
    topic_config = {}
    with open_admin_client(settings) as admin_client, suppress(KafkaError):
        topic_config = admin_client.describe_configs([resource], config_filter="all")["topic"][topic]
    intervals_ms = [
        int(topic_config[name]["value"]) for name in SEGMENT_ROLL_CONFIG_NAMES if name in topic_config
    ]
    return min(intervals_ms, default=MILLISECONDS_PER_DAY)


def _is_topic_missing(description: dict[str, Any]) -> bool:
    return bool(description["error_code"] == UnknownTopicOrPartitionError.errno)


def _is_operation_denied(description: dict[str, Any], operation: str) -> bool:
    """Return whether the broker denies `operation`. If it lists no operations, all are assumed allowed."""
    if description["error_code"] == TopicAuthorizationFailedError.errno:
        return True
    authorized_operations = description.get("authorized_operations")
    return bool(authorized_operations and operation not in authorized_operations)


def _build_topic_spec(settings: Settings, topic: str, partition_count: int) -> dict[str, Any]:
    """Return the entry for `topic` in the argument of `KafkaAdminClient.create_topics`."""
    topic_config = {}
    if topic == settings.feedback_topic:
        topic_config = {
            "cleanup.policy": "compact,delete",
            "retention.ms": str(round(settings.feedback_days * MILLISECONDS_PER_DAY)),
            "max.compaction.lag.ms": str(MAX_COMPACTION_LAG_MS),
        }
    elif topic == settings.actions_topic:
        topic_config = {"retention.ms": "-1"}
    elif topic in (settings.claims_topic, settings.undelivered_topic):
        topic_config = {"cleanup.policy": "compact", "retention.ms": "-1"}
    elif topic == settings.spread_topic:
        topic_config = {"retention.ms": str(SPREAD_RETENTION_MS), "segment.ms": str(SPREAD_RETENTION_MS)}
    return {
        "num_partitions": partition_count,
        "replication_factor": BROKER_DEFAULT_REPLICATION_FACTOR,
        "configs": topic_config,
    }
