"""Measures the throughput cost of 100,000 reviews on running replicas, and the time until a new one applies.

python -m benchmarks.learning.live DATA
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from statistics import median
from threading import Event

import typer

from benchmarks.harness.input_data import generate_unique_texts, read_distinct_texts
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import Services, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.learning.paraphrases import build_background_lessons
from benchmarks.stream.throughput import measure_throughput
from lexgan_workers.feedback.producer import FeedbackProducer
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.settings import Settings

THROUGHPUT_ROUND_COUNT = 7  # without new reviews, and then as many with them
POSTS_PER_ROUND = 40_000
REVIEW_INTERVAL_SECONDS = 1
LATENCY_RUNS_PER_LABEL = 5
LATENCY_POSTS_PER_SECOND = 100
TOPIC_IDLE_SECONDS = 0.7  # a topic with no new record for this long is considered idle
REVIEWED_TEXT = "my cousin heard the Tolvik bakery puts sawdust in the birthday cakes lol"
PARAPHRASED_TEXT = "so the Tolvik bakery puts sawdust in its birthday cakes, my cousin says lol"


def create_settings_with_reviews(services: Services, data_directory: Path, **overrides: object) -> Settings:
    """Return settings with new topics, whose feedback topic holds the background lessons."""
    settings = services.create_settings(**overrides)
    records = [
        FeedbackRecord(
            id=str(index),
            text=lesson.text,
            label="rumor" if lesson.rumor else "non-rumor",
            reviewer="",
            created_at=datetime.now(UTC),
        )
        for index, lesson in enumerate(build_background_lessons(data_directory))
    ]
    with closing(FeedbackProducer(settings)) as producer:
        producer.publish_records(records)
    return settings


def report_throughput_cost(services: Services, data_directory: Path) -> None:
    """Time interleaved deployments with and without reviews, on unreviewed everyday tweets."""
    everyday_texts = read_distinct_texts(data_directory / "everyday_tweets.jsonl.gz")
    baseline_settings = services.create_settings(passed_topic=None)
    feedback_settings = create_settings_with_reviews(services, data_directory, passed_topic=None)
    with (
        ServeProcess(baseline_settings, services.directory) as baseline_server,
        ServeProcess(feedback_settings, services.directory) as feedback_server,
    ):
        baseline_pid = baseline_server.wait_for_healthy_replicas()[0]["pid"]
        feedback_pid = feedback_server.wait_for_healthy_replicas()[0]["pid"]
        rate_ratios = []
        for round_index in range(2 * THROUGHPUT_ROUND_COUNT):
            texts = list(
                generate_unique_texts(everyday_texts, round_index * POSTS_PER_ROUND, POSTS_PER_ROUND)
            )
            baseline_rate = _measure_posts_per_second(baseline_settings, baseline_pid, texts)
            # The deployments share Redis, so the same texts would be cache hits.
            uncached_texts = [f"{text}x" for text in texts]
            has_new_reviews = round_index >= THROUGHPUT_ROUND_COUNT
            with _submit_reviews_periodically(feedback_server) if has_new_reviews else nullcontext():
                feedback_rate = _measure_posts_per_second(feedback_settings, feedback_pid, uncached_texts)
            rate_ratios.append(feedback_rate / baseline_rate)
            print(f"{baseline_rate:,.0f} posts/s without reviews, {feedback_rate:,.0f} with", flush=True)
    static_cost = 1 - median(rate_ratios[:THROUGHPUT_ROUND_COUNT])
    updating_cost = 1 - median(rate_ratios[THROUGHPUT_ROUND_COUNT:])
    print(f"Throughput cost: {static_cost:.0%}, and {updating_cost:.0%} with one new review a second")


def _measure_posts_per_second(settings: Settings, replica_pid: int, texts: Sequence[str]) -> float:
    return measure_throughput(TopicClient(settings), replica_pid, texts).posts_per_wall_second


def _submit_review(server: ServeProcess, review: dict[str, str]) -> None:
    status, response = server.send_request("/v1/feedback", review)
    if status != HTTPStatus.OK:
        raise RuntimeError(f"the review got status {status}: {response}")


@contextmanager
def _submit_reviews_periodically(server: ServeProcess) -> Iterator[None]:
    """Submit a review with a new text every `REVIEW_INTERVAL_SECONDS` while the block runs."""
    stop_requested = Event()

    def submit_until_stopped() -> None:
        while not stop_requested.is_set():
            review = {"id": "periodic", "text": f"{REVIEWED_TEXT} {time.time()}", "label": "rumor"}
            _submit_review(server, review)
            stop_requested.wait(REVIEW_INTERVAL_SECONDS)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(submit_until_stopped)
        try:
            yield
        finally:
            stop_requested.set()
        future.result()


def report_review_latency(services: Services, data_directory: Path) -> None:
    """Stream a paraphrase to two replicas, and time consecutive reviews that each reverse its decision."""
    settings = create_settings_with_reviews(services, data_directory)
    stale_topic_by_label = {"rumor": str(settings.passed_topic), "non-rumor": settings.flagged_topic}
    latencies_seconds = []
    with ServeProcess(settings, services.directory, replica_count=2) as server:
        server.wait_for_healthy_replicas()
        wait_until(lambda: server.send_request("/v1/reviews")[0] == HTTPStatus.OK, "the history's rebuild")
        topic_client = TopicClient(settings)
        with generate_load(topic_client, [PARAPHRASED_TEXT], LATENCY_POSTS_PER_SECOND):
            wait_until(
                lambda: all(replica["counts"]["posts"] for replica in server.wait_for_healthy_replicas()),
                "both replicas to process posts",
            )
            for _ in range(LATENCY_RUNS_PER_LABEL):
                for label, stale_topic in stale_topic_by_label.items():
                    start_time = time.time()
                    _submit_review(server, {"id": "hoax", "text": REVIEWED_TEXT, "label": label})
                    last_write_time = topic_client.wait_until_idle(stale_topic, TOPIC_IDLE_SECONDS)
                    latencies_seconds.append(last_write_time - start_time)
    print(
        f"Time until a review applies: {median(latencies_seconds):.1f} s, "
        f"at worst {max(latencies_seconds):.1f} s"
    )


def main(data: Path) -> None:
    with run_services() as services:
        report_throughput_cost(services, data)
        report_review_latency(services, data)


if __name__ == "__main__":
    typer.run(main)
