"""Compares a replica's throughput with and without auditing, story counts, trusted authors and the webhook.

python -m benchmarks.stats.overhead DATA [--rounds 7] [--posts 60000]

Both replicas run under `lexgan serve`, and are timed in alternating order. 1% of the feed reposts a confirmed
story, so each run also publishes actions.
"""

import secrets
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from pydantic import SecretStr

from benchmarks.harness.checkouts import pin_to_one_core
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.throughput import (
    RedisState,
    Replica,
    Throughput,
    apply_redis_state,
    measure_throughput,
)
from lexgan_workers.sockets import LOOPBACK_HOST

CONFIRMED_TEXT = "garlic tea cures diabetes in three days and doctors are hiding it"
POSTS_PER_CONFIRMED_POST = 100
TRUSTED_AUTHOR_COUNT = 1000


class _WebhookHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(HTTPStatus.NO_CONTENT)
        self.end_headers()


@contextmanager
def _run_webhook_receiver() -> Iterator[str]:
    with ThreadingHTTPServer((LOOPBACK_HOST, 0), _WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK_HOST}:{server.server_port}/"
        server.shutdown()


def _prepare_replica(serve_process: ServeProcess) -> Replica:
    """Limit the replica to one core, and confirm the story of `CONFIRMED_TEXT`."""
    [status] = serve_process.wait_for_healthy_replicas()
    pin_to_one_core(status["pid"])
    review = {"id": "confirmed", "text": CONFIRMED_TEXT, "label": "rumor"}
    wait_until(lambda: serve_process.send_request("/v1/feedback", review)[0] == HTTPStatus.OK, "the review")
    return Replica(TopicClient(serve_process.settings), status["pid"])


def _format_results(runs_on: list[Throughput], runs_off: list[Throughput]) -> str:
    rows = []
    for index, clock_name in enumerate(["Wall-clock", "The replica's CPU"]):
        rates_on, rates_off = [run[index] for run in runs_on], [run[index] for run in runs_off]
        costs = [1 - on / off for on, off in zip(rates_on, rates_off, strict=True)]
        rates = [f"{median(rates_off):,.0f}", f"{median(rates_on):,.0f}"]
        rows.append([clock_name, *rates, f"{median(costs):.1%}", f"{min(costs):.1%} to {max(costs):.1%}"])
    header = ("Time", "Posts per second, off", "On", "Median cost", "Range")
    return format_markdown_table("Cost of auditing, statistics and enforcement", header, rows)


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="The data sets' directory.")],
    round_count: Annotated[int, typer.Option("--rounds", help="Timed runs of each replica.")] = 7,
    post_count: Annotated[int, typer.Option("--posts", help="Posts in each run.")] = 60_000,
) -> None:
    """Print the median throughput of each replica, and the relative cost, as a Markdown table."""
    feed_texts = read_ordinary_feed(data_directory)[:post_count]
    for index in range(0, len(feed_texts), POSTS_PER_CONFIRMED_POST):
        feed_texts[index] = CONFIRMED_TEXT
    with run_services() as services, _run_webhook_receiver() as webhook_url, ExitStack() as exit_stack:
        settings_on = services.create_settings(
            passed_topic=None,
            trusted_authors=tuple(f"x:{number}" for number in range(TRUSTED_AUTHOR_COUNT)),
            webhook_url=SecretStr(webhook_url),
            webhook_secret=SecretStr(f"whsec_{b64encode(secrets.token_bytes()).decode()}"),
        )
        settings_off = services.create_settings(passed_topic=None, audit_sample_rate=0, spreading_stories=0)
        serve_processes = [
            exit_stack.enter_context(ServeProcess(settings, services.directory))
            for settings in (settings_on, settings_off)
        ]
        replicas = list(map(_prepare_replica, serve_processes))
        runs: tuple[list[Throughput], list[Throughput]] = ([], [])
        for round_index in range(1 + round_count):
            # Each round appends a different number of spaces, because a replica tracks the texts it has seen.
            texts = [text + " " * round_index for text in feed_texts]
            for index in (0, 1) if round_index % 2 else (1, 0):
                with apply_redis_state(services.redis, RedisState.COLD):
                    runs[index].append(measure_throughput(*replicas[index], texts))
    print(_format_results(runs[0][1:], runs[1][1:]))  # The first round is a warm-up.


if __name__ == "__main__":
    typer.run(main)
