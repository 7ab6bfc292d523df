"""Produces posts with unique ids at a constant rate."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec

from benchmarks.harness.services import TIMEOUT_SECONDS
from benchmarks.harness.topic_client import TopicClient

PRODUCE_INTERVAL_SECONDS = 0.02


def encode_post(post_number: int, texts: Sequence[str], id_offset: int = 0) -> bytes:
    return msgspec.json.encode({"id": str(id_offset + post_number), "text": texts[post_number % len(texts)]})


@contextmanager
def generate_load(
    topic_client: TopicClient, texts: Sequence[str], posts_per_second: int, min_post_count: int = 0
) -> Iterator[list[bytes]]:
    """Produce `posts_per_second` while the block runs, then top up to `min_post_count`.

    Yields the growing list of produced values.
    """
    input_topic = topic_client.settings.input_topic
    producer = topic_client.create_producer()
    stop_requested = threading.Event()
    produced_values: list[bytes] = []

    def produce_up_to(post_count: int) -> None:
        for post_number in range(len(produced_values), post_count):
            produced_values.append(encode_post(post_number, texts))
            producer.produce(input_topic, produced_values[-1])
        producer.poll(0)

    def produce_until_stopped() -> None:
        start_time = time.monotonic()
        while not stop_requested.wait(PRODUCE_INTERVAL_SECONDS):
            produce_up_to(int((time.monotonic() - start_time) * posts_per_second))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(produce_until_stopped)
        try:
            yield produced_values
        finally:
            stop_requested.set()
        future.result()
    produce_up_to(min_post_count)
    producer.flush(TIMEOUT_SECONDS)
    record_count = sum(topic_client.get_end_offsets(input_topic))
    if record_count != len(produced_values):
        raise RuntimeError(f"produced {len(produced_values)} posts, but {input_topic!r} has {record_count}")
