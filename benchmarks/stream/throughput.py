"""Measures Kafka-to-Kafka throughput of one `lexgan serve` replica with exactly-once delivery.

python -m benchmarks.stream.throughput DATA [--baseline CHECKOUT] [--peer] [--redis-faults] [--reposts]
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from random import Random
from statistics import median
from typing import Annotated, NamedTuple

import psutil
import typer
from redis import Redis

from benchmarks.harness.checkouts import (
    BASELINE_NAME,
    CURRENT_NAME,
    BaselineOption,
    DataArgument,
    build_checkout_variables,
    list_checkouts,
    pin_to_one_core,
)
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import generate_unique_texts, read_breaking_news, read_ordinary_feed
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import TIMEOUT_SECONDS, Services, get_cpu_seconds, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.quix_baseline import spawn_quix_process
from lexgan import Moderator
from lexgan_workers.local.servers import ServerProcess
from lexgan_workers.storage.score_cache import BACKOFF_SECONDS

POST_COUNT = 60_000
PEER_POST_COUNT = 3000
WARM_UP_POST_COUNT = 500  # For each scenario.
REPOST_FRACTIONS = (0.1, 0.25, 0.5)
ANY_PARTITION = -1
FEED_SAMPLE_NAME = f"{POST_COUNT:,} posts of the feed"


class RedisState(StrEnum):
    COLD = "cold cache"
    WARM = "warm cache"
    STOPPED = "Redis stopped"
    SUSPENDED = "Redis suspended"


class Throughput(NamedTuple):
    """Posts per second of wall-clock time, and per second of the scoring process's CPU time."""

    posts_per_wall_second: float
    posts_per_cpu_second: float


class Scenario(NamedTuple):
    input_name: str
    texts: Sequence[str]
    redis_state: RedisState = RedisState.COLD
    partition: int = ANY_PARTITION
    has_baseline: bool = False


class Replica(NamedTuple):
    topic_client: TopicClient
    pid: int


# (input name, Redis state) -> implementation name -> the throughput of each run.
ThroughputTable = dict[tuple[str, str], dict[str, list[Throughput]]]


@contextmanager
def apply_redis_state(redis_server: ServerProcess, state: RedisState) -> Iterator[None]:
    """Keep Redis in `state` while the block runs."""
    # The previous run's cache writes must finish first, and any backoff after a Redis error must expire.
    time.sleep(1.5 * BACKOFF_SECONDS)
    if state == RedisState.COLD:
        Redis.from_url(f"redis://{redis_server.address}").flushall()
    elif state == RedisState.STOPPED:
        redis_server.stop()
    elif state == RedisState.SUSPENDED:
        psutil.Process(redis_server.process.pid).suspend()
    yield
    if state == RedisState.STOPPED:
        redis_server.start()
    elif state == RedisState.SUSPENDED:
        psutil.Process(redis_server.process.pid).resume()


def measure_throughput(
    topic_client: TopicClient, pid: int, texts: Sequence[str], partition: int = ANY_PARTITION
) -> Throughput:
    """Produce `texts` to the input topic, and time process `pid` until its group has committed them.

    The posts are written in one transaction, so they become visible together and the producer uses no CPU
    during the measurement. Their ids are new, because the stream treats a reused id as an edit.
    """
    input_topic = topic_client.settings.input_topic
    process = psutil.Process(pid)
    producer = topic_client.create_producer(**{"transactional.id": "benchmark"})
    producer.init_transactions()
    producer.begin_transaction()
    id_offset = sum(topic_client.get_end_offsets(input_topic))
    for post_number in range(len(texts)):
        producer.produce(input_topic, encode_post(post_number, texts, id_offset), partition=partition)
    producer.flush(TIMEOUT_SECONDS)
    target_offsets = topic_client.get_end_offsets(input_topic)
    if partition != ANY_PARTITION:
        # The other partitions end in a transaction marker, and the group never commits past one.
        target_offsets = [offset if index == partition else 0 for index, offset in enumerate(target_offsets)]

    def has_committed_all() -> bool:
        offset_pairs = zip(topic_client.get_committed_offsets(), target_offsets, strict=True)
        return all(committed >= target for committed, target in offset_pairs)

    start_time = time.perf_counter()
    start_cpu_seconds = get_cpu_seconds(process)
    producer.commit_transaction()
    wait_until(has_committed_all, f"the group to commit offsets {target_offsets}")
    wall_seconds = time.perf_counter() - start_time
    cpu_seconds = get_cpu_seconds(process) - start_cpu_seconds
    return Throughput(len(texts) / wall_seconds, len(texts) / cpu_seconds)


def add_reposts(texts: Sequence[str], repost_fraction: float) -> list[str]:
    """Replace `repost_fraction` of `texts` with copies of earlier ones.

    The original is drawn from all earlier texts, so it is seldom in the same batch as its repost.
    """
    rng = Random(0)
    mixed_texts = [texts[0]]
    for text in texts[1:]:
        mixed_texts.append(rng.choice(mixed_texts) if rng.random() < repost_fraction else text)
    return mixed_texts


def _build_repost_inputs(feed_sample: Sequence[str], news_texts: Sequence[str]) -> dict[str, list[str]]:
    texts_by_name = {
        f"{FEED_SAMPLE_NAME}, {fraction:.0%} reposts": add_reposts(feed_sample, fraction)
        for fraction in REPOST_FRACTIONS
    }
    verdicts = Moderator.load().moderate(news_texts)
    rumor_texts = [verdict.text for verdict in verdicts if verdict.decision == "flagged"]
    texts_by_name[f"{len(rumor_texts):,} repeated rumors"] = Random(0).choices(rumor_texts, k=POST_COUNT // 2)
    return texts_by_name


def _build_scenarios(
    feed_texts: Sequence[str], news_texts: Sequence[str], redis_faults: bool, reposts: bool
) -> list[Scenario]:
    """Return the scenarios of one round."""
    unique_news_texts = list(generate_unique_texts(news_texts, start_index=0, count=POST_COUNT // 2))
    scenarios = [
        Scenario("The feed", feed_texts, has_baseline=True),
        Scenario("Breaking news", unique_news_texts, has_baseline=True),
        Scenario("The feed, on one partition", feed_texts, partition=0),
    ]
    feed_sample = feed_texts[:POST_COUNT]
    if redis_faults or reposts:
        repost_inputs = _build_repost_inputs(feed_sample, news_texts) if reposts else {}
        for name, texts in {FEED_SAMPLE_NAME: feed_sample, **repost_inputs}.items():
            scenarios += [Scenario(name, texts, state) for state in (RedisState.COLD, RedisState.STOPPED)]
    if redis_faults:
        scenarios.append(Scenario(FEED_SAMPLE_NAME, feed_sample, RedisState.SUSPENDED))
    return scenarios


@contextmanager
def run_replicas(services: Services, baseline: Path | None) -> Iterator[dict[str, Replica]]:
    """Yield one replica of each checkout, by name. Each has its own topics, and is limited to one core."""
    with ExitStack() as exit_stack:
        serve_processes = {
            name: exit_stack.enter_context(
                ServeProcess(
                    services.create_settings(passed_topic=None),
                    services.directory,
                    variables=build_checkout_variables(checkout),
                )
            )
            for name, checkout in list_checkouts(baseline).items()
        }
        replicas = {}
        for name, serve_process in serve_processes.items():
            [status] = serve_process.wait_for_healthy_replicas()
            pin_to_one_core(status["pid"])
            replicas[name] = Replica(TopicClient(serve_process.settings), status["pid"])
        yield replicas


def _measure_replicas(
    services: Services, replicas: dict[str, Replica], feed_texts: Sequence[str], scenarios: Sequence[Scenario]
) -> ThroughputTable:
    """Time `replicas` in turn on each of `scenarios`, and then the current one with a warm cache."""
    throughputs: ThroughputTable = defaultdict(lambda: defaultdict(list))
    warm_up_texts = [text for scenario in scenarios for text in scenario.texts[:WARM_UP_POST_COUNT]]
    for replica in replicas.values():
        measure_throughput(*replica, list(generate_unique_texts(warm_up_texts, 0, len(warm_up_texts))))
    for run_number, scenario in enumerate(scenarios, 1):
        # Each run appends a different number of spaces, because a replica tracks the texts that it has seen.
        texts = [text + " " * run_number for text in scenario.texts]
        for name in replicas if scenario.has_baseline else [CURRENT_NAME]:
            with apply_redis_state(services.redis, scenario.redis_state):
                throughput = measure_throughput(*replicas[name], texts, scenario.partition)
            throughputs[scenario.input_name, scenario.redis_state][name].append(throughput)
    # Most scores are cached only when their text repeats, so the cache is warm from the third run.
    for _ in range(3):
        with apply_redis_state(services.redis, RedisState.WARM):
            throughput = measure_throughput(*replicas[CURRENT_NAME], feed_texts[:POST_COUNT])
    throughputs[FEED_SAMPLE_NAME, RedisState.WARM][CURRENT_NAME].append(throughput)
    return throughputs


def _format_throughput_table(throughputs: ThroughputTable) -> str:
    rows = []
    for (input_name, condition), runs_by_name in throughputs.items():
        medians = {
            name: Throughput(*map(median, zip(*runs, strict=True))) for name, runs in runs_by_name.items()
        }
        for name, (wall_rate, cpu_rate) in medians.items():
            speedup = medians[CURRENT_NAME][0] / wall_rate if name == BASELINE_NAME else None
            speedup_cell = f"{speedup:.2f}" if speedup else ""
            rows.append([input_name, condition, name, f"{wall_rate:,.0f}", f"{cpu_rate:,.0f}", speedup_cell])
    header = (
        "Input",
        "Condition",
        "Code",
        "Posts per wall-clock second",
        "Per CPU second",
        "lexgan's speedup",
    )
    return format_markdown_table("Throughput", header, rows)


def main(
    data_directory: DataArgument,
    baseline: BaselineOption = None,
    round_count: Annotated[int, typer.Option("--rounds", help="Runs of each scenario.")] = 3,
    peer: bool = False,
    redis_faults: bool = False,
    reposts: bool = False,
) -> None:
    """Print the median throughput of each scenario as a Markdown table."""
    feed_texts = read_ordinary_feed(data_directory)
    scenarios = _build_scenarios(feed_texts, read_breaking_news(data_directory), redis_faults, reposts)
    with run_services() as services:
        with run_replicas(services, baseline) as replicas:
            throughputs = _measure_replicas(services, replicas, feed_texts, scenarios * round_count)
        if peer:
            topic_client = TopicClient(services.create_settings())
            with spawn_quix_process(data_directory, topic_client) as pid:
                pin_to_one_core(pid)
                throughput = measure_throughput(topic_client, pid, feed_texts[:PEER_POST_COUNT])
            peer_input = (f"{PEER_POST_COUNT:,} posts of the feed", "at-least-once")
            throughputs[peer_input]["Quix Streams with MiniLM"].append(throughput)
    print(_format_throughput_table(throughputs))


if __name__ == "__main__":
    typer.run(main)
