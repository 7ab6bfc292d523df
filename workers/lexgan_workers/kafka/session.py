"""A consumer and a producer that commit a batch's output messages together with its input offsets."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from lexgan_workers.kafka.background_commit import BackgroundCommitter
from lexgan_workers.kafka.clients import open_consumer
from lexgan_workers.kafka.group_consumer import ConsumerConfig, GroupConsumer, PollResult
from lexgan_workers.kafka.producer import MessageProducer, open_message_producer
from lexgan_workers.kafka.workarounds.consumer import reuse_member_id
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings


@dataclass(frozen=True)
class KafkaSession:
    consumer: GroupConsumer
    producer: MessageProducer
    committer: BackgroundCommitter
    transactional: bool

    def publish_and_commit(
        self, poll_result: PollResult, messages_by_topic: Mapping[str, Sequence[Message]]
    ) -> None:
        """Publish `messages_by_topic` and commit the offsets of `poll_result`, atomically if transactional.

        Discard this session after an exception. The next session reuses the transactional id, which
        aborts the open transaction, and resumes from the committed offsets.
        """
        self.committer.finish_commit()
        self._send_batch(poll_result, messages_by_topic)

    def start_commit(
        self,
        poll_result: PollResult,
        messages_by_topic: Mapping[str, Sequence[Message]],
        on_success: Callable[[], None],
    ) -> None:
        """Run `publish_and_commit` in the background. `committer.finish_commit` reports the outcome."""
        self.committer.start_commit(partial(self._send_batch, poll_result, messages_by_topic), on_success)
        if not self.transactional:  # The commit uses the consumer, which is not thread safe.
            self.committer.finish_commit()

    def _send_batch(
        self, poll_result: PollResult, messages_by_topic: Mapping[str, Sequence[Message]]
    ) -> None:
        if self.transactional:
            self.producer.begin_transaction()
        self.producer.publish_to_topics(messages_by_topic)
        if self.transactional:
            offsets = self.consumer.encode_checkpoints(poll_result.checkpoints)
            self.producer.commit_transaction(offsets, poll_result.group_metadata)
        else:
            self.consumer.commit(poll_result.checkpoints)


class KafkaSessionFactory:
    """Opens successive sessions with one transactional id, so that each fences its predecessor."""

    def __init__(
        self,
        settings: Settings,
        consumer_config: ConsumerConfig,
        output_topics: Sequence[str],
        *,
        transactional: bool,
    ) -> None:
        self._settings = settings
        self._consumer_config = consumer_config
        self._output_topics = output_topics
        self._transactional_id = create_transactional_id(consumer_config.group_id) if transactional else None
        self._last_size_limits: Mapping[str, int] = {}
        self._last_member_id = ""

    @contextmanager
    def open_session(self) -> Iterator[KafkaSession]:
        """Yield a session with new clients, which inherit the previous size limits and group member id."""
        with (
            open_message_producer(
                self._settings, self._output_topics, self._transactional_id, self._last_size_limits
            ) as producer,
            open_consumer(self._settings, group_id=self._consumer_config.group_id) as kafka_consumer,
        ):
            reuse_member_id(kafka_consumer, self._last_member_id)
            committer = BackgroundCommitter()
            consumer = GroupConsumer(kafka_consumer, self._consumer_config, committer.finish_commit)
            try:
                with closing(committer):
                    yield KafkaSession(consumer, producer, committer, self._transactional_id is not None)
            finally:
                self._last_size_limits = producer.size_limits
                self._last_member_id = kafka_consumer.group_metadata().member_id


def uses_transactions(settings: Settings) -> bool:
    return settings.delivery == "exactly-once"


def create_transactional_id(group_id: str) -> str:
    """Return a unique transactional id with the prefix `{group_id}-`.

    It is unique so that old and new replicas can overlap. The consumer group fences a stale member.
    """
    return f"{group_id}-{uuid.uuid4().hex}"
