"""The producer for the feedback and actions topics."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from lexgan.errors import LexganError
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.clients import CLOSE_TIMEOUT_MS, BrokerError, wrap_kafka_errors
from lexgan_workers.kafka.producer import MessageProducer, open_message_producer
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings

# A call times out after `PUBLISH_TIMEOUT_SECONDS + record_count / MIN_RECORDS_PER_SECOND`.
PUBLISH_TIMEOUT_SECONDS = 15
MIN_RECORDS_PER_SECOND = 1000

# Takes a topic and its messages, and returns once Kafka has acknowledged them.
type PublishFunction = Callable[[str, Sequence[Message]], None]


class RecordTooLargeError(LexganError):
    """A feedback record exceeds the topic's message size limit."""


class FeedbackProducer:
    """A thread-safe producer that connects on first use, and reconnects after a failure.

    One thread does all writes, in the order of the calls, so a write that times out overtakes no later one.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._executor = ThreadPoolExecutor(1, "lexgan-feedback-producer")
        self._exit_stack = ExitStack()
        self._producer: MessageProducer | None = None

    def run_write[T](self, write: Callable[[PublishFunction], T], record_count: int) -> T:
        """Return the result of `write`, which publishes about `record_count` records, and runs alone.

        Raises:
            RecordTooLargeError: A record exceeds the size limit. No record of its list is published.
            BrokerError: Kafka is unreachable, rejected a record, or didn't acknowledge in time. After a
                timeout, a write that has started may still complete.
        """
        future = self._executor.submit(write, self._publish_messages)
        timeout_seconds = PUBLISH_TIMEOUT_SECONDS + record_count / MIN_RECORDS_PER_SECOND
        try:
            return future.result(timeout_seconds)
        except TimeoutError:
            future.cancel()  # A write that is still queued never starts.
            raise BrokerError(
                f"can't write to '{self._settings.feedback_topic}': "
                f"no acknowledgement within {timeout_seconds:.0f} seconds"
            ) from None

    def publish_records(self, records: Sequence[FeedbackRecord]) -> None:
        """Publish `records` on the feedback topic, with the errors of `run_write`."""
        messages = [record.to_message() for record in records]
        self.run_write(lambda publish: publish(self._settings.feedback_topic, messages), len(records))

    def close(self) -> None:
        """Disconnect after the queued writes, and wait at most `CLOSE_TIMEOUT_MS` for that."""
        wait([self._executor.submit(self._close_producer)], CLOSE_TIMEOUT_MS / 1000)
        self._executor.shutdown(wait=False)

    def _publish_messages(self, topic: str, messages: Sequence[Message]) -> None:
        if not messages:
            return
        try:
            with wrap_kafka_errors(f"write to '{topic}'"):
                producer = self._get_or_open_producer()
                _validate_sizes(topic, messages, producer.size_limits[topic])
                producer.publish(topic, messages)
        except BrokerError:
            # Discard buffered messages. A review reported as failed could otherwise follow a later one.
            self._close_producer()
            raise

    def _close_producer(self) -> None:
        self._producer = None
        self._exit_stack.close()

    def _get_or_open_producer(self) -> MessageProducer:
        if self._producer is None:
            topics = [self._settings.feedback_topic, self._settings.actions_topic]
            self._producer = self._exit_stack.enter_context(open_message_producer(self._settings, topics))
        return self._producer


def _validate_sizes(topic: str, messages: Sequence[Message], max_size_bytes: int) -> None:
    for message in messages:
        if message.size_bytes > max_size_bytes:
            raise RecordTooLargeError(
                f"the review's record has {message.size_bytes} bytes, "
                f"and the limit of '{topic}' is {max_size_bytes} bytes"
            )
