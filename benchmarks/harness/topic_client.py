"""Reads and writes topics with librdkafka, so that the stream is checked by an independent client."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition

from benchmarks.harness.services import TIMEOUT_SECONDS, wait_until
from lexgan.inference.verdict import Verdict
from lexgan_workers.local.stack import PARTITION_COUNT
from lexgan_workers.settings import Settings

REQUEST_TIMEOUT_SECONDS = 5

_decode_verdict = msgspec.json.Decoder(Verdict).decode


class TopicClient:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._connection_config = {
            "bootstrap.servers": ",".join(settings.kafka_servers),
            "reconnect.backoff.max.ms": 500,
            # With librdkafka's defaults, a frozen broker would stop the load for a minute.
            "socket.timeout.ms": 3000,
            "socket.connection.setup.timeout.ms": 2000,
            "topic.metadata.refresh.interval.ms": 1000,
            "metadata.max.age.ms": 900_000,
            "log_level": 0,
        }
        # This consumer never subscribes, so it reads the group's offsets without joining the group.
        self._observer = self.create_consumer(committed_only=False)

    def create_producer(self, **options: Any) -> Any:
        """Return an idempotent producer that spreads keyless records over all partitions."""
        producer_config = {
            "sticky.partitioning.linger.ms": 0,
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
        }
        return Producer(self._connection_config | producer_config | options)

    def create_consumer(self, committed_only: bool) -> Any:
        consumer_config = {
            "group.id": self.settings.group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
            "isolation.level": "read_committed" if committed_only else "read_uncommitted",
        }
        return Consumer(self._connection_config | consumer_config)

    def write_records(
        self, values: Iterable[bytes | None], partition: int = -1, topic: str | None = None, **options: Any
    ) -> None:
        """Write `values` to `topic`, by default the input topic, and wait for acknowledgement."""
        topic = topic or self.settings.input_topic
        producer = self.create_producer(**options)
        errors = []
        for value in values:
            producer.produce(
                topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error)
            )
        if producer.flush(TIMEOUT_SECONDS) or any(errors):
            raise RuntimeError(f"failed to write records to {topic!r}: {set(map(str, errors))}")

    def read_records(self, topic: str, committed_only: bool = True) -> Iterator[Any]:
        """Yield every record written so far. With `committed_only`, wait for open transactions to end."""
        end_offsets = {partition: end for partition, end in enumerate(self.get_end_offsets(topic)) if end}
        with closing(self.create_consumer(committed_only)) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in end_offsets])
            while end_offsets:
                for message in wait_until(lambda: consumer.consume(10_000, 0.05), f"the end of {topic}"):
                    if not message.error():
                        yield message
                    elif message.error().code() != KafkaError._PARTITION_EOF:
                        raise RuntimeError(message.error())
                    elif message.offset() >= end_offsets.get(message.partition(), 0):
                        end_offsets.pop(message.partition(), None)

    def read_verdicts(self, committed_only: bool = True) -> Iterator[Verdict]:
        for decision in ("flagged", "anomalous", "passed"):
            topic = getattr(self.settings, f"{decision}_topic")
            for message in self.read_records(topic, committed_only):
                verdict = _decode_verdict(message.value())
                if (verdict.decision, verdict.id.encode()) != (decision, message.key()):
                    raise RuntimeError(
                        f"{verdict.decision} verdict {verdict.id!r} is on {topic!r} with key {message.key()}"
                    )
                yield verdict

    def get_end_offsets(self, topic: str) -> list[int]:
        def request_end_offsets() -> list[int]:
            return [
                self._observer.get_watermark_offsets(partition, timeout=REQUEST_TIMEOUT_SECONDS)[1]
                for partition in _list_partitions(topic)
            ]

        return _call_with_retries(request_end_offsets)

    def get_committed_offsets(self) -> list[int]:
        def request_committed_offsets() -> list[int]:
            partitions = _list_partitions(self.settings.input_topic)
            commits = self._observer.committed(partitions, REQUEST_TIMEOUT_SECONDS)
            return [max(commit.offset, 0) for commit in commits]

        return _call_with_retries(request_committed_offsets)

    def wait_until_committed(self) -> None:
        """Wait until the group has committed every record that is on the input topic now."""
        end_offsets = self.get_end_offsets(self.settings.input_topic)

        def has_committed_all() -> bool:
            offset_pairs = zip(self.get_committed_offsets(), end_offsets, strict=True)
            return all(committed >= end for committed, end in offset_pairs)

        wait_until(has_committed_all, f"the group to commit offsets {end_offsets}")

    def wait_until_idle(self, topic: str, idle_seconds: float) -> float:
        """Wait until `topic` has no new record for `idle_seconds`, and return the time of its last one."""
        last_end_offsets = self.get_end_offsets(topic)
        last_write_time = time.time()

        def is_idle() -> bool:
            nonlocal last_end_offsets, last_write_time
            if (end_offsets := self.get_end_offsets(topic)) != last_end_offsets:
                last_end_offsets, last_write_time = end_offsets, time.time()
            return time.time() - last_write_time >= idle_seconds

        wait_until(is_idle, f"'{topic}' to have no new record for {idle_seconds} seconds")
        return last_write_time

    def has_uncommitted_verdict(self) -> bool:
        """Return whether a `passed_topic` partition ends in a verdict whose input offset is uncommitted."""
        topic = str(self.settings.passed_topic)
        end_offsets = enumerate(self.get_end_offsets(topic))
        self._observer.assign([TopicPartition(topic, index, end - 1) for index, end in end_offsets if end])
        messages = self._observer.consume(2 * PARTITION_COUNT, 0.3)
        self._observer.unassign()
        sources = [_decode_verdict(message.value()).source for message in messages if not message.error()]
        committed_offsets = self.get_committed_offsets()
        return any(source and source.offset >= committed_offsets[source.partition] for source in sources)


def _list_partitions(topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, partition) for partition in range(PARTITION_COUNT)]


def _call_with_retries(request_offsets: Callable[[], list[int]]) -> list[int]:
    """Retry `request_offsets`, because a restarted broker has no leaders or coordinators at first."""

    def try_request() -> list[int] | None:
        with suppress(KafkaException):
            return request_offsets()
        return None

    return wait_until(try_request, "the broker's response")
