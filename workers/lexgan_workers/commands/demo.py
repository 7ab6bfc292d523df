"""`lexgan demo`: starts the services and the stream, feeds the sample posts, and prints their verdicts."""

import logging
import sys
import threading
import webbrowser
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import msgspec
from rich.console import Console

from lexgan.datasets.claim_files import read_claims
from lexgan.errors import LexganError
from lexgan.inference.verdict import Verdict
from lexgan_workers.commands.claims import publish_claims
from lexgan_workers.commands.feed import feed_file
from lexgan_workers.console_output import RejectionReporter, format_decision_summary, print_verdict
from lexgan_workers.kafka.topic_reader import read_first_records
from lexgan_workers.local.downloads import DownloadError
from lexgan_workers.local.servers import ServerProcess, create_kafka_server, create_redis_server
from lexgan_workers.local.stack import (
    PASSED_TOPIC,
    create_local_settings,
    create_temporary_directory,
    create_topics,
)
from lexgan_workers.serving.launcher import prepare_token_and_page_url, start_ray_serve
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import LOOPBACK_HOST, find_free_port

SAMPLE_POSTS_PATH = Path(__file__).with_name("demo_posts.txt")
SAMPLE_CLAIMS_PATH = Path(__file__).with_name("demo_claims.csv")
MAX_PRINTED_VERDICTS = {"flagged": 10, "anomalous": 3}
VERDICT_TIMEOUT_SECONDS = 120
METADATA_TIMEOUT_SECONDS = 10


def run_demo(model_directory: Path | None, review: bool) -> None:
    """Run the demo. If `review` is True, then open the review page and keep running until interrupted."""
    # Bind the original standard output, because `sys.stdout` is redirected while Ray runs.
    console = Console(file=sys.stdout, markup=False, highlight=False, soft_wrap=True)
    with ExitStack() as exit_stack:
        settings = _start_kafka_and_redis(exit_stack, console).model_copy(update={"model": model_directory})
        claims = read_claims(SAMPLE_CLAIMS_PATH)
        publish_claims(settings, claims)
        console.print(f"Imported {len(claims)} invented fact-checks", style="dim")
        console.print("Starting Ray Serve with one replica", style="dim")
        port = find_free_port()
        settings, review_page_url = prepare_token_and_page_url(settings, LOOPBACK_HOST, port)
        deploy_application = exit_stack.enter_context(
            start_ray_serve(settings, cpu_count=1, port=port, log_level=logging.ERROR)
        )
        deploy_application(1, None)  # One replica, without autoscaling.
        post_count = feed_file(settings, str(SAMPLE_POSTS_PATH), RejectionReporter())
        console.print(f"Fed {post_count} invented posts to the topic '{settings.input_topic}'", style="dim")
        _print_report(console, _read_verdicts(settings, post_count), settings)
        if not review:
            console.print("`lexgan demo --review` stays running and opens the review page.", style="dim")
            return
        console.print(f"Review page: {review_page_url}\nCtrl-C stops everything and deletes its data.")
        threading.Thread(target=webbrowser.open, args=[review_page_url], daemon=True).start()
        threading.Event().wait()


def _start_kafka_and_redis(exit_stack: ExitStack, console: Console) -> Settings:
    """Start Redis and Kafka, with a fallback if either can't be downloaded, and return their settings."""
    directory = exit_stack.enter_context(create_temporary_directory())
    redis = None
    try:
        redis = exit_stack.enter_context(create_redis_server(directory, find_free_port()))
    except DownloadError as error:
        console.print(f"Running without a cache: {error}")
    try:
        kafka = create_kafka_server(directory, find_free_port())
    except DownloadError as error:
        console.print(f"Using an in-process broker, without exactly-once delivery: {error}")
        return _start_mock_broker(exit_stack, redis)
    console.print(f"Starting Kafka{' and Redis' if redis else ''} on loopback", style="dim")
    exit_stack.enter_context(kafka)
    settings = create_local_settings(kafka.address, redis, passed_topic=PASSED_TOPIC)
    create_topics(settings, settings.topics)
    return settings


def _start_mock_broker(exit_stack: ExitStack, redis: ServerProcess | None) -> Settings:
    """Start librdkafka's in-process mock cluster, and return the settings for it."""
    from confluent_kafka import Producer

    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    # The cluster runs while its producer exists, and this callback keeps a reference to the producer.
    exit_stack.callback(producer.flush, 0)
    [broker] = producer.list_topics(timeout=METADATA_TIMEOUT_SECONDS).brokers.values()
    settings = create_local_settings(
        f"{broker.host}:{broker.port}",
        redis,
        passed_topic=PASSED_TOPIC,
        delivery="at-least-once",
        kafka_options={"api_version": (2, 3)},
    )
    # The mock cluster creates a topic when its metadata is requested.
    for topic in settings.topics:
        producer.list_topics(topic, timeout=METADATA_TIMEOUT_SECONDS)
    return settings


def _read_verdicts(settings: Settings, expected_count: int) -> list[Verdict]:
    topics = [settings.flagged_topic, settings.anomalous_topic, PASSED_TOPIC]
    records = read_first_records(settings, topics, expected_count, VERDICT_TIMEOUT_SECONDS)
    missing_count = expected_count - len(records)
    if missing_count > 0:
        raise LexganError(
            f"{missing_count} of {expected_count} posts had no verdict after {VERDICT_TIMEOUT_SECONDS} s"
        )
    return [msgspec.json.decode(record.value, type=Verdict) for record in records]


def _print_report(console: Console, verdicts: list[Verdict], settings: Settings) -> None:
    """Print the top flagged and anomalous verdicts, claim matches first, and the count of each decision."""
    ranked_verdicts = sorted(
        verdicts,
        key=lambda verdict: (bool(verdict.claim), verdict.rumor_score or 0, verdict.anomaly_score),
        reverse=True,
    )
    topics_by_decision = {"flagged": settings.flagged_topic, "anomalous": settings.anomalous_topic}
    for decision, topic in topics_by_decision.items():
        topic_verdicts = [verdict for verdict in ranked_verdicts if verdict.decision == decision]
        top_verdicts = topic_verdicts[: MAX_PRINTED_VERDICTS[decision]]
        console.print(f"\n{topic}: the top {len(top_verdicts)} of {len(topic_verdicts)}", style="bold")
        for verdict in top_verdicts:
            print_verdict(console, verdict)
    console.print()
    console.print(format_decision_summary(Counter(verdict.decision for verdict in verdicts), skipped_count=0))
    console.print("A flag marks an unverified claim for review. It doesn't say that the claim is false.")
