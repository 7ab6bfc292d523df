"""Commands that use Kafka, Redis and Ray Serve."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from lexgan_workers.cli.options import parse_ip_address
from lexgan_workers.console_output import EXIT_FAILURE, RejectionReporter
from lexgan_workers.signals import run_until_interrupted

MAX_PORT = 65535


def demo(
    open_review_page: Annotated[
        bool, Option("--review", help="Keep running and open the review page.")
    ] = False,
) -> None:
    """Stream sample posts through local Kafka, Redis and Ray Serve."""
    from lexgan_workers.commands.demo import run_demo
    from lexgan_workers.settings import load_settings

    with run_until_interrupted():
        run_demo(load_settings().model, open_review_page)


def local(
    kafka_port: Annotated[int, Option(metavar="PORT", min=1, max=MAX_PORT, help="Kafka's port.")] = 9092,
    redis_port: Annotated[int, Option(metavar="PORT", min=1, max=MAX_PORT, help="Redis's port.")] = 6379,
) -> None:
    """Run Kafka and Redis on loopback until interrupted.

    The topics are created at startup.
    """
    from lexgan_workers.local.stack import run_local_stack
    from lexgan_workers.settings import load_settings

    with run_until_interrupted():
        run_local_stack(load_settings(), kafka_port, redis_port)


def prepare(
    partition_count: Annotated[
        int, Option("--partitions", metavar="N", min=1, help="Partitions per new topic.")
    ] = 8,
) -> None:
    """Create missing topics and initialise an empty model store."""
    from lexgan_workers.commands.prepare import run_prepare
    from lexgan_workers.settings import load_settings

    run_prepare(load_settings(), partition_count)


def check() -> None:
    """Verify settings, connections and permissions; preview the input.

    Nothing is published or committed.
    """
    from lexgan_workers.commands.check import run_check
    from lexgan_workers.settings import load_settings

    raise Exit(run_check(load_settings()))


def serve(
    replica_count: Annotated[
        int, Option("--replicas", metavar="N", min=1, help="Stream replicas, one core each.")
    ] = 1,
    max_replicas: Annotated[
        int | None, Option(metavar="N", min=1, help="Autoscale on lag up to N replicas.")
    ] = None,
    port: Annotated[
        int, Option(metavar="PORT", min=1, max=MAX_PORT, help="HTTP API and review page port.")
    ] = 8000,
    host: Annotated[
        str,
        Option(metavar="IP", parser=parse_ip_address, help="Bind address; non-loopback requires a token."),
    ] = "127.0.0.1",
) -> None:
    """Moderate the input topic with Ray Serve.

    It runs on the cluster at RAY_ADDRESS if that is set, and on a local Ray otherwise.
    """
    from lexgan_workers.serving.launcher import serve_forever
    from lexgan_workers.settings import load_settings

    with run_until_interrupted():
        serve_forever(load_settings(), replica_count, max_replicas, host, port)


def feed(
    source: Annotated[str, Argument(metavar="SOURCE", help="A file, - for standard input, or a wss:// URL.")],
) -> None:
    """Publish a file or Bluesky Jetstream to the input topic.

    A file may have any format that `lexgan scan` reads.
    """
    from lexgan_workers.commands.feed import feed_file
    from lexgan_workers.commands.feed_jetstream import feed_jetstream
    from lexgan_workers.settings import load_settings

    settings = load_settings()
    if source.startswith(("ws://", "wss://")):
        with run_until_interrupted():
            feed_jetstream(settings, source)
        return

    rejection_reporter = RejectionReporter()
    published_count = feed_file(settings, source, rejection_reporter)
    print(f"Put {published_count:,} records on '{settings.input_topic}'.", file=sys.stderr)
    is_all_rejected = rejection_reporter.rejection_count and not published_count
    raise Exit(EXIT_FAILURE if is_all_rejected else rejection_reporter.exit_status)


def replay() -> None:
    """Republish dead letters to the input topic, once each."""
    from lexgan_workers.commands.replay import replay_dead_letters
    from lexgan_workers.settings import load_settings

    settings = load_settings()
    rejection_reporter = RejectionReporter()
    replayed_count = replay_dead_letters(settings, rejection_reporter)
    print(f"Put {replayed_count:,} records back on '{settings.input_topic}'.", file=sys.stderr)
    raise Exit(rejection_reporter.exit_status)
