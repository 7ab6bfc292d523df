"""Measures `POST /v1/moderate` on the HTTP replica's own port, and through Serve's proxy as on a cluster.

python -m benchmarks.stream.http_latency DATA [--baseline CHECKOUT]
"""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import batched, islice
from typing import Any

import msgspec
import typer

from benchmarks.harness.checkouts import (
    BaselineOption,
    DataArgument,
    build_checkout_variables,
    list_checkouts,
)
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import API_TOKEN, run_services
from benchmarks.stream.latency import format_latency_percentiles
from lexgan_workers.sockets import LOOPBACK_HOST

MEASUREMENT_SECONDS = 8
REQUESTS_PER_SECOND = 100
WARM_UP_REQUEST_COUNT = 200
UNTHROTTLED_REQUEST_COUNT = 1500
BATCH_SIZE = 256
BATCH_COUNT = 200
HAPROXY_VARIABLES = {"RAY_SERVE_ENABLE_HA_PROXY": "1"}  # As in k8s/base/rayservice.yaml.
HEADER = (
    "Server",
    f"{REQUESTS_PER_SECOND} single posts a second",
    "Most single posts a second",
    "CPU ms a single post",
    f"Posts/s in batches of {BATCH_SIZE}",
)


def measure_http_latencies(
    port: int, text_batches: Sequence[Sequence[str]], client_count: int, requests_per_second: float
) -> list[float]:
    """Send one request for each batch, and return the seconds from its scheduled send time to its response.

    Timing from the schedule avoids coordinated omission, in which a slow response reduces the load.
    """
    request_bodies = [_encode_request_body(texts) for texts in text_batches]
    start_time = time.perf_counter()

    def run_client(client_index: int) -> list[float]:
        latencies = []
        with closing(HTTPConnection(LOOPBACK_HOST, port)) as connection:
            for request_index in range(client_index, len(request_bodies), client_count):
                scheduled_time = start_time + request_index / requests_per_second
                time.sleep(max(scheduled_time - time.perf_counter(), 0))
                _request_verdicts(connection, request_bodies[request_index], len(text_batches[request_index]))
                latencies.append(time.perf_counter() - scheduled_time)
        return latencies

    with ThreadPoolExecutor(client_count) as executor:
        latencies_by_client = executor.map(run_client, range(client_count))
        return [latency for latencies in latencies_by_client for latency in latencies]


def _encode_request_body(texts: Sequence[str]) -> bytes:
    return msgspec.json.encode({"posts": [{"id": index, "text": text} for index, text in enumerate(texts)]})


def _request_verdicts(connection: HTTPConnection, request_body: bytes, post_count: int) -> None:
    """Send a moderation request. Raise RuntimeError unless the response has `post_count` verdicts."""
    connection.request("POST", "/v1/moderate", request_body, {"Authorization": f"Bearer {API_TOKEN}"})
    response = connection.getresponse()
    response_body = response.read()
    if response.status != HTTPStatus.OK or len(msgspec.json.decode(response_body)["verdicts"]) != post_count:
        raise RuntimeError(
            f"expected {post_count} verdicts, got status {response.status}: {response_body[:200]!r}"
        )


def measure_server(serve_process: ServeProcess, feed_texts: Sequence[str]) -> list[str]:
    """Return the cells of `HEADER` after the first. The CPU time is that of all of Ray's processes."""
    unused_texts = iter(feed_texts)

    def send_requests(request_count: int, batch_size: int, client_count: int, rate: float) -> list[float]:
        batches = list(islice(batched(unused_texts, batch_size, strict=False), request_count))
        return measure_http_latencies(serve_process.port, batches, client_count, rate)

    # At an infinite rate all requests are scheduled at time 0, so the maximum latency is the total duration.
    send_requests(WARM_UP_REQUEST_COUNT, 1, 4, math.inf)
    latencies = send_requests(MEASUREMENT_SECONDS * REQUESTS_PER_SECOND, 1, 16, REQUESTS_PER_SECOND)
    start_cpu_seconds = serve_process.get_cpu_seconds()
    single_post_seconds = max(send_requests(UNTHROTTLED_REQUEST_COUNT, 1, 16, math.inf))
    cpu_seconds = serve_process.get_cpu_seconds() - start_cpu_seconds
    batch_seconds = max(send_requests(BATCH_COUNT, BATCH_SIZE, 4, math.inf))
    return [
        format_latency_percentiles(latencies),
        f"{UNTHROTTLED_REQUEST_COUNT / single_post_seconds:,.0f}",
        f"{cpu_seconds / UNTHROTTLED_REQUEST_COUNT * 1000:.2f}",
        f"{BATCH_COUNT * BATCH_SIZE / batch_seconds:,.0f}",
    ]


def main(data_directory: DataArgument, baseline: BaselineOption = None) -> None:
    """Print the latency and the throughput of each server as a Markdown table."""
    feed_texts = read_ordinary_feed(data_directory)
    options_by_name: dict[str, dict[str, Any]] = {
        name: {"variables": build_checkout_variables(checkout)}
        for name, checkout in list_checkouts(baseline).items()
    }
    options_by_name["Through Serve's Python proxy"] = {"proxied": True}
    options_by_name["Through Serve's HAProxy"] = {"proxied": True, "variables": HAPROXY_VARIABLES}
    rows = []
    with run_services() as services:
        for name, options in options_by_name.items():
            with ServeProcess(services.create_settings(), services.directory, **options) as serve_process:
                serve_process.wait_for_healthy_replicas()
                rows.append([name, *measure_server(serve_process, feed_texts)])
                print(*rows[-1], sep="; ", flush=True)
    print(format_markdown_table("HTTP", HEADER, rows))


if __name__ == "__main__":
    typer.run(main)
