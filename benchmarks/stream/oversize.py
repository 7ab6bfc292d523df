"""Measures how oversize input is refused, and a small HTTP request's latency beside the largest legal ones.

python -m benchmarks.stream.oversize

RLIMIT_AS would count the address space that Ray and ONNX Runtime reserve but never use. Instead, a thread
samples the resident memory of the process under test, and kills it above the cap, as a container's limit
would. The exit status is 1 if a row misses its target.
"""

import gzip
import json
import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from select import select
from typing import NamedTuple, Self

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from tabulate import tabulate

from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import API_TOKEN, LEXGAN_COMMAND, kill_processes, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.feeds.limits import MAX_POST_COST
from lexgan_workers.api.limits import MAX_POSTS_PER_REQUEST, MAX_REQUEST_BYTES
from lexgan_workers.sockets import LOOPBACK_HOST

MEMORY_CAP_BYTES = 3 * 10**9
MEMORY_SAMPLE_INTERVAL_SECONDS = 0.01
MAX_REFUSAL_SECONDS = 5
MAX_SMALL_REQUEST_SECONDS = 1
LARGE_REQUEST_COUNT = 10
# Scoring all ten can take minutes, so their clients disconnect after this long.
LARGE_REQUEST_TIMEOUT_SECONDS = 30
SMALL_REQUEST_INTERVAL_SECONDS = 0.1
EXPANDING_CHARACTER = "\ufdfa"  # Three bytes that normalise to 18 characters.
SMALL_REQUEST = {"posts": [{"id": 1, "text": "hello"}]}
RUMOR_WORDS = ["BREAKING:", "police", "confirm", "gunman", "holding", "hostages", "reports", "say", "café"]


class Result(NamedTuple):
    input_name: str
    route: str
    outcome: str
    seconds: float
    peak_bytes: int
    meets_target: bool


class MemoryWatchdog(threading.Thread):
    """Records the peak resident memory of `process` and its children, and kills them above the cap."""

    def __init__(self, process: psutil.Process) -> None:
        super().__init__(daemon=True)
        self.peak_bytes = 0
        self._process = process
        self._stop_requested = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set()
        self.join()

    def run(self) -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                processes = [self._process, *self._process.children(recursive=True)]
                resident_bytes = sum(process.memory_info().rss for process in processes)
                self.peak_bytes = max(self.peak_bytes, resident_bytes)
                if resident_bytes > MEMORY_CAP_BYTES:
                    kill_processes(processes)
            if self._stop_requested.wait(MEMORY_SAMPLE_INTERVAL_SECONDS):
                return


def encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def encode_request(texts: list[str]) -> bytes:
    return encode_json({"posts": [{"id": index, "text": text} for index, text in enumerate(texts)]})


def build_oversize_messages() -> dict[str, bytes]:
    references = [{"type": "retweeted", "id": "1"}]
    retweets = [{"id": str(index), "text": "RT", "referenced_tweets": references} for index in range(2, 5002)]
    page = {"data": retweets, "includes": {"tweets": [{"id": "1", "text": "word " * 90_000}]}}
    return {
        "X page: 5,000 retweets of a 450 kB post": encode_json(page),
        "A 900 kB post of U+FDFA": encode_json({"id": "1", "text": EXPANDING_CHARACTER * 300_000}),
    }


def write_oversize_files(directory: Path) -> dict[str, Path]:
    paths = {}
    for index, (input_name, message) in enumerate(build_oversize_messages().items()):
        paths[input_name] = directory / f"message-{index}.jsonl"
        paths[input_name].write_bytes(message + b"\n")

    dictionary_path = directory / "dictionary.parquet"
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 5000, pa.int32()), ["word " * 90_000])
    pq.write_table(pa.table({"text": texts}), dictionary_path, compression="zstd", store_schema=False)
    paths["Parquet: 5,000 references to a 450 kB post"] = dictionary_path

    compressed_path = directory / "compressed.parquet.gz"
    compressed_path.write_bytes(gzip.compress(b"PAR1\x15") + gzip.compress(bytes(2**24)) * 256)
    paths["Parquet in gzip that expands to 4 GiB"] = compressed_path
    return paths


def build_largest_requests() -> dict[str, bytes]:
    """Return legal bodies within 2% of `MAX_REQUEST_BYTES`."""
    text_bytes = int(MAX_REQUEST_BYTES * 0.99)
    words = " ".join(random.Random(0).choices(RUMOR_WORDS, k=text_bytes // 4)).encode()

    def split_words(post_count: int) -> list[str]:
        length = text_bytes // post_count
        return [words[index * length :][:length].decode(errors="ignore") for index in range(post_count)]

    long_post_count = text_bytes // MAX_POST_COST + 1
    return {
        "1,000 rumors": encode_request(split_words(MAX_POSTS_PER_REQUEST)),
        f"{long_post_count} long rumors": encode_request(split_words(long_post_count)),
        "2 posts of emoji": encode_request(["😀" * (text_bytes // 8)] * 2),
    }


def measure_refusal(
    input_name: str, route: str, process: psutil.Process, refuse: Callable[[], tuple[str, bool]]
) -> Result:
    """Time `refuse`, which returns the outcome and whether it is a refusal."""
    with MemoryWatchdog(process) as watchdog:
        start_time = time.monotonic()
        outcome, is_refused = refuse()
        seconds = time.monotonic() - start_time
    meets_target = is_refused and seconds <= MAX_REFUSAL_SECONDS
    return Result(input_name, route, outcome, seconds, watchdog.peak_bytes, meets_target)


def measure_scan(directory: Path) -> Iterator[Result]:
    """Time `lexgan scan` from its start to its exit."""

    def wait_for_exit(process: subprocess.Popen[str]) -> tuple[str, bool]:
        _, stderr = process.communicate()
        print(stderr.strip(), flush=True)
        return f"exit status {process.returncode}", process.returncode > 0 and "Traceback" not in stderr

    for input_name, path in write_oversize_files(directory).items():
        command = [*LEXGAN_COMMAND, "scan", str(path)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as scan:
            yield measure_refusal(input_name, "scan", psutil.Process(scan.pid), partial(wait_for_exit, scan))


def measure_stream(serve_process: ServeProcess) -> Iterator[Result]:
    """Time each message from its write until its dead letter and the next record's verdict are committed."""
    topic_client = TopicClient(serve_process.settings)
    [replica] = serve_process.wait_for_healthy_replicas()

    def write_and_wait(message: bytes) -> tuple[str, bool]:
        expected_counts = {name: serve_process.get_counter(name) + 1 for name in ("dead", "posts")}
        record_count = serve_process.get_counter("records") + 2
        topic_client.write_records([message, encode_json(SMALL_REQUEST["posts"][0])], partition=0)
        wait_until(lambda: serve_process.get_counter("records") == record_count, "both records' commit")
        is_refused = {name: serve_process.get_counter(name) for name in expected_counts} == expected_counts
        return "dead letter" if is_refused else "no dead letter", is_refused

    for input_name, message in build_oversize_messages().items():
        refuse = partial(write_and_wait, message)
        yield measure_refusal(input_name, "stream", psutil.Process(replica["pid"]), refuse)


def measure_http(serve_process: ServeProcess) -> Iterator[Result]:
    [http_process] = [
        process for process in serve_process.list_processes() if ":http" in " ".join(process.cmdline()[:1])
    ]

    def send_oversize_body(body: bytes) -> tuple[str, bool]:
        status, _ = serve_process.send_request("/v1/moderate", body)
        return f"status {status}", status == 413

    serve_process.send_request("/v1/moderate", SMALL_REQUEST)
    for input_name, texts in {
        "4 MB of U+FDFA in one post": [EXPANDING_CHARACTER * 1_390_000],
        "4 MB of U+FDFA in 1,000 posts": [EXPANDING_CHARACTER * 1380] * MAX_POSTS_PER_REQUEST,
        "4 MB of words in one post": ["word " * 830_000],
    }.items():
        refuse = partial(send_oversize_body, encode_request(texts))
        yield measure_refusal(input_name, "HTTP", http_process, refuse)
    for input_name, body in build_largest_requests().items():
        yield measure_small_requests(serve_process, http_process, input_name, body)


def measure_small_requests(
    serve_process: ServeProcess, http_process: psutil.Process, input_name: str, large_body: bytes
) -> Result:
    """Return the highest latency of one-word requests, which are sent while a large one is in progress."""
    deadline = time.monotonic() + LARGE_REQUEST_TIMEOUT_SECONDS

    def send_large_request() -> int | None:
        """Return the status, or disconnect at `deadline` and return None."""
        with closing(HTTPConnection(LOOPBACK_HOST, serve_process.port)) as connection:
            connection.request("POST", "/v1/moderate", large_body, {"Authorization": f"Bearer {API_TOKEN}"})
            if not select([connection.sock], [], [], max(deadline - time.monotonic(), 0))[0]:
                return None
            response = connection.getresponse()
            response.read()
            return response.status

    latencies = []
    statuses = set()
    with MemoryWatchdog(http_process) as watchdog, ThreadPoolExecutor(LARGE_REQUEST_COUNT) as pool:
        futures = [pool.submit(send_large_request) for _ in range(LARGE_REQUEST_COUNT)]
        while not all(future.done() for future in futures):
            request_time = time.monotonic()
            statuses.add(serve_process.send_request("/v1/moderate", SMALL_REQUEST)[0])
            latencies.append(time.monotonic() - request_time)
            time.sleep(SMALL_REQUEST_INTERVAL_SECONDS)
    large_statuses = [status for future in futures if (status := future.result())]
    statuses.update(large_statuses)
    return Result(
        f"The slowest of {len(latencies)} one-word requests, beside ten of {input_name}",
        "HTTP",
        f"statuses {sorted(statuses)}, {len(large_statuses)} large answered",
        max(latencies),
        watchdog.peak_bytes,
        statuses == {200} and max(latencies) <= MAX_SMALL_REQUEST_SECONDS,
    )


def main() -> None:
    with run_services() as services:
        results = list(measure_scan(services.directory))
        with ServeProcess(services.create_settings(), services.directory) as serve_process:
            results += measure_stream(serve_process)
            results += measure_http(serve_process)
    rows = [
        (*result[:3], f"{result.seconds:.2f}", f"{result.peak_bytes / 1e6:,.0f}", result.meets_target)
        for result in results
    ]
    header = ("Input", "Route", "Outcome", "Seconds", "Peak MB", "Meets its target")
    print(tabulate(rows, header, tablefmt="github", disable_numparse=True))
    raise typer.Exit(0 if all(result.meets_target for result in results) else 1)


if __name__ == "__main__":
    typer.run(main)
