"""A producer that waits for acknowledgements and tracks each topic's message size limit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from kafka import KafkaProducer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError
from kafka.structs import ConsumerGroupMetadata, OffsetAndMetadata

from lexgan_workers.kafka.clients import (
    REQUEST_TIMEOUT_MS,
    build_client_config,
    open_admin_client,
    open_producer,
)
from lexgan_workers.kafka.workarounds.producer import (
    commit_transaction,
    disable_epoch_bump,
    flush_producer,
    is_message_too_large_error,
    send_messages,
)
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings

ACKNOWLEDGEMENT_TIMEOUT_SECONDS = REQUEST_TIMEOUT_MS / 1000
SIZE_LIMIT_CONFIG_NAME = "max.message.bytes"


class MessageProducer:
    """Publishes messages synchronously, optionally in a transaction."""

    def __init__(self, producer: KafkaProducer, size_limits: Mapping[str, int]) -> None:
        self._producer = producer
        self._size_limits = dict(size_limits)
        self._max_acknowledged_bytes: dict[str, int] = {}  # by topic

    @property
    def size_limits(self) -> Mapping[str, int]:
        """The largest `Message.size_bytes` that each topic accepts."""
        return self._size_limits

    def publish(self, topic: str, messages: Sequence[Message]) -> None:
        """Send `messages` to `topic` and wait until the broker has acknowledged all of them.

        Raises:
            KafkaError: A message was not acknowledged. If one was too large, `size_limits[topic]` is lowered.
        """
        largest_message_bytes = _get_largest_size(messages)
        try:
            self._send_and_wait({topic: messages})
        except KafkaError as error:
            if is_message_too_large_error(error):
                # The broker did not report this topic's limit. Estimate it, or a retry would fail too.
                self._size_limits[topic] = largest_message_bytes * 3 // 4
            raise
        self._max_acknowledged_bytes[topic] = max(
            largest_message_bytes, self._max_acknowledged_bytes.get(topic, 0)
        )

    def publish_to_topics(self, messages_by_topic: Mapping[str, Sequence[Message]]) -> None:
        """Do the same as `publish` for each topic, usually with one request for all of them.

        One topic's error fails a whole transaction. So that it can be attributed, a topic is published alone
        if it has not yet acknowledged a message as large as these.
        """
        combined_messages = {}
        for topic, messages in messages_by_topic.items():
            if _get_largest_size(messages) > self._max_acknowledged_bytes.get(topic, 0):
                self.publish(topic, messages)
            else:
                combined_messages[topic] = messages
        self._send_and_wait(combined_messages)

    def _send_and_wait(self, messages_by_topic: Mapping[str, Sequence[Message]]) -> None:
        futures = [
            future
            for topic, messages in messages_by_topic.items()
            for future in send_messages(self._producer, topic, messages)
        ]
        flush_producer(self._producer, ACKNOWLEDGEMENT_TIMEOUT_SECONDS)
        for future in futures:
            if not future.succeeded():
                future.get(ACKNOWLEDGEMENT_TIMEOUT_SECONDS)

    def begin_transaction(self) -> None:
        self._producer.begin_transaction()

    def commit_transaction(
        self,
        offsets: dict[TopicPartition, OffsetAndMetadata] | None = None,
        group_metadata: ConsumerGroupMetadata | None = None,
    ) -> None:
        """Commit the open transaction with any `offsets`. The broker rejects a stale `group_metadata`."""
        commit_transaction(self._producer, offsets, group_metadata, REQUEST_TIMEOUT_MS)


@contextmanager
def open_message_producer(
    settings: Settings,
    topics: Sequence[str],
    transactional_id: str | None = None,
    fallback_size_limits: Mapping[str, int] | None = None,
) -> Iterator[MessageProducer]:
    """Yield a producer for `topics`, which is transactional if `transactional_id` is given.

    A topic's size limit is the one that the broker reports, or else its entry in `fallback_size_limits`.
    It never exceeds the client's `max_request_size`.
    """
    client_config = build_client_config(settings)
    max_request_bytes = client_config["max_request_size"]
    known_limits = {**(fallback_size_limits or {}), **_fetch_size_limits(settings, topics)}
    size_limits = {
        topic: min(known_limits.get(topic, max_request_bytes), max_request_bytes) for topic in topics
    }
    batch_bytes = min(client_config["batch_size"], *size_limits.values())
    with open_producer(settings, transactional_id=transactional_id, batch_size=batch_bytes) as producer:
        if transactional_id:
            disable_epoch_bump(producer)
            producer.init_transactions()
        yield MessageProducer(producer, size_limits)


def _get_largest_size(messages: Sequence[Message]) -> int:
    return max([message.size_bytes for message in messages], default=0)


def _fetch_size_limits(settings: Settings, topics: Sequence[str]) -> dict[str, int]:
    """Return each topic's `max.message.bytes`, omitting those that the broker doesn't report to this user."""
    resources = [ConfigResource("topic", topic, [SIZE_LIMIT_CONFIG_NAME]) for topic in topics]
    with open_admin_client(settings) as admin_client, suppress(KafkaError):
        config_by_topic = admin_client.describe_configs(resources, config_filter="all")["topic"]
        return {
            topic: int(config[SIZE_LIMIT_CONFIG_NAME]["value"])
            for topic, config in config_by_topic.items()
            if config
        }
    return {}
