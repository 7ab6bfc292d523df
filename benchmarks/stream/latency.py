"""Measures verdict latency from the input topic to a `read_committed` consumer.

python -m benchmarks.stream.latency DATA [--baseline CHECKOUT]
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from itertools import product
from typing import Annotated

import numpy as np
import typer
from confluent_kafka import TopicPartition

from benchmarks.harness.checkouts import BaselineOption, DataArgument
from benchmarks.harness.input_data import generate_unique_texts, read_ordinary_feed
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import run_services
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.throughput import run_replicas

WARM_UP_SECONDS = 3
MEASUREMENT_SECONDS = 10
POSTS_PER_SECOND = 6000
# The consumer reads for this long after the last commit, which precedes the transaction's markers.
DRAIN_SECONDS = 0.5


def measure_kafka_latencies(
    topic_client: TopicClient, texts: Sequence[str], posts_per_second: int
) -> list[float]:
    """Return the seconds from each flagged post's scheduled send time until its verdict is consumed.

    Posts that are scheduled in the first `WARM_UP_SECONDS` are excluded.
    """
    input_topic = topic_client.settings.input_topic
    flagged_topic = topic_client.settings.flagged_topic
    producer = topic_client.create_producer(**{"linger.ms": 2})
    post_count = posts_per_second * (WARM_UP_SECONDS + MEASUREMENT_SECONDS)
    id_offset = sum(topic_client.get_end_offsets(input_topic))  # A reused id would be an edit.
    sent_count = 0
    latencies = []

    with closing(topic_client.create_consumer(committed_only=True)) as consumer:
        end_offsets = enumerate(topic_client.get_end_offsets(flagged_topic))
        consumer.assign(
            [TopicPartition(flagged_topic, partition, offset) for partition, offset in end_offsets]
        )
        start_time = time.perf_counter()
        end_time = math.inf
        while time.perf_counter() < end_time:
            is_finishing = sent_count == post_count and end_time == math.inf
            if is_finishing and topic_client.get_committed_offsets() == topic_client.get_end_offsets(
                input_topic
            ):
                end_time = time.perf_counter() + DRAIN_SECONDS
            while sent_count < min((time.perf_counter() - start_time) * posts_per_second, post_count):
                producer.produce(input_topic, encode_post(sent_count, texts, id_offset))
                sent_count += 1
            for message in consumer.consume(num_messages=1000, timeout=0.002):
                if message.error():
                    continue
                # A verdict's key is its post's id, which is `id_offset` plus its index in the schedule.
                scheduled_seconds = (int(message.key()) - id_offset) / posts_per_second
                if scheduled_seconds >= WARM_UP_SECONDS:
                    latencies.append(time.perf_counter() - start_time - scheduled_seconds)
    return latencies


def format_latency_percentiles(latencies_seconds: Sequence[float]) -> str:
    median_ms, p99_ms = np.percentile(latencies_seconds, (50, 99)) * 1000
    return f"median {median_ms:.0f} ms, p99 {p99_ms:.0f} ms"


def main(
    data_directory: DataArgument,
    baseline: BaselineOption = None,
    posts_per_second: Annotated[int, typer.Option("--rate", help="Posts per second.")] = POSTS_PER_SECOND,
    round_count: Annotated[int, typer.Option("--rounds", help="Runs of each checkout.")] = 3,
) -> None:
    """Print the median and 99th percentile latency of one replica, in each run and over all runs."""
    feed_texts = read_ordinary_feed(data_directory)
    post_count = posts_per_second * (WARM_UP_SECONDS + MEASUREMENT_SECONDS)
    latencies_by_name = defaultdict[str, list[float]](list)
    with run_services() as services, run_replicas(services, baseline) as replicas:
        for run_index, (_, name) in enumerate(product(range(round_count), replicas)):
            # Each run has its own index range, so no text is cached from an earlier one.
            texts = list(generate_unique_texts(feed_texts, run_index * post_count, post_count))
            latencies = measure_kafka_latencies(replicas[name].topic_client, texts, posts_per_second)
            latencies_by_name[name] += latencies
            print(f"{name}: {format_latency_percentiles(latencies)}", flush=True)
    for name, latencies in latencies_by_name.items():
        print(f"{name}, all runs at {posts_per_second:,} posts/s: {format_latency_percentiles(latencies)}")


if __name__ == "__main__":
    typer.run(main)
