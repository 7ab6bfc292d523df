"""The `feed` command for files, and the batched publishing to the input topic that all its sources use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader, KeyedMessage, Rejection
from lexgan.feeds.input_stream import UnreadableFileError
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.producer import MessageProducer, open_message_producer
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings

# A batch is published as soon as it reaches this size.
MAX_BATCH_BYTES = 2**21
MAX_ID_CHARACTERS_IN_ERROR = 100


class BatchPublisher:
    """Publishes messages to `topic` in batches.

    The Kafka key is the post id, so a post, its edits and its deletion stay in order on one partition.

    Attributes:
        published_count: The number of records that the broker has acknowledged.
    """

    def __init__(self, producer: MessageProducer, topic: str, reject: Callable[[Exception], None]) -> None:
        self.published_count = 0
        self._producer = producer
        self._topic = topic
        self._reject = reject
        self._batch: list[Message] = []
        self._batch_bytes = 0

    @property
    def max_page_bytes(self) -> int:
        """The size above which a page of posts is split, with a margin for its key and Kafka's overhead."""
        return self._producer.size_limits[self._topic] * 9 // 10

    def add_message(self, keyed_message: KeyedMessage) -> None:
        """Add `keyed_message` to the batch, or call `reject` if it exceeds the topic's size limit."""
        post_id = keyed_message.post_id
        message = Message(post_id.encode() or None, keyed_message.value)
        size_limit = self._producer.size_limits[self._topic]
        if message.size_bytes > size_limit:
            reason = f"it has {message.size_bytes} bytes, and the limit of '{self._topic}' is {size_limit}"
            self._reject(LexganError(f"post '{post_id[:MAX_ID_CHARACTERS_IN_ERROR]}' was not fed: {reason}"))
            return
        self._batch.append(message)
        self._batch_bytes += message.size_bytes
        if self._batch_bytes >= MAX_BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        """Publish the batch and wait for acknowledgement. A batch that raises `BrokerError` is discarded."""
        batch = self._batch
        self._batch = []
        self._batch_bytes = 0
        with wrap_kafka_errors(f"write to '{self._topic}' after {self.published_count} records"):
            self._producer.publish(self._topic, batch)
        self.published_count += len(batch)


@contextmanager
def open_publisher(settings: Settings, reject: Callable[[Exception], None]) -> Iterator[BatchPublisher]:
    """Verify write access to the input topic and yield a publisher for it. The caller must flush it."""
    verify_topic_access(settings, write_topics=[settings.input_topic])
    with open_message_producer(settings, [settings.input_topic]) as producer:
        yield BatchPublisher(producer, settings.input_topic, reject)


def feed_file(settings: Settings, path: str, reject: Callable[[Rejection | Exception], None]) -> int:
    """Publish the records in `path` to the input topic, and return how many the broker acknowledged.

    `reject` is called for each invalid or oversized record, and for a read error after the first record.

    Raises:
        UnreadableFileError: Reading `path` failed before any record was published.
    """
    with open_publisher(settings, reject) as publisher:
        reader = FileReader(settings.create_decoder(), reject, before_blocking_read=publisher.flush)
        try:
            for keyed_message in reader.read_messages(path, publisher.max_page_bytes):
                publisher.add_message(keyed_message)
        except UnreadableFileError as error:
            publisher.flush()
            if not publisher.published_count:
                raise
            reject(error)
        finally:
            publisher.flush()
    return publisher.published_count
