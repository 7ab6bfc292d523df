"""Times the review page with a million flags, a fifth of them reposts of one rumor, and 100,000 reviews.

python -m benchmarks.learning.queue DATA
"""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil
import typer
from msgspec.json import encode
from msgspec.structs import replace
from playwright.sync_api import Page

from benchmarks.harness.browser import ReviewPage, launch_browser
from benchmarks.harness.input_data import read_breaking_news
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import API_TOKEN, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from benchmarks.stream.latency import format_latency_percentiles
from lexgan import Moderator
from lexgan.inference.verdict import Verdict
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.sockets import LOOPBACK_HOST

REPOST_INTERVAL = 5  # One flag in this many is a repost.
REPOSTED_RUMOR = "Dam reportedly bursts near Tolvik, 40 feared drowned, officials say"
FIRST_POST_ID = 10**17
KEY_PRESS_COUNT = 20
REBUILD_TIMEOUT_SECONDS = 900
REBUILD_POLL_INTERVAL_SECONDS = 1  # Each request takes CPU time from the rebuild.

# Presses a key, and resolves to the seconds until another story is selected.
NEXT_STORY_SCRIPT = """key => new Promise((resolve) => {
    const getSelectedRow = () => document.querySelector("#queue > li[aria-current=true]");
    const [row, startTime] = [getSelectedRow(), performance.now()];
    const check = () =>
        getSelectedRow() === row ? setTimeout(check) : resolve((performance.now() - startTime) / 1000);
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    check();
})"""


def generate_flags(templates: list[Verdict], flag_count: int) -> Iterator[Verdict]:
    """Yield copies of `templates`, each with its own id, author and link, as a repost or a new story."""
    for index, template in enumerate(islice(cycle(templates), flag_count)):
        post_id, author = str(FIRST_POST_ID + index), f"user{index}"
        verdict = replace(template, id=post_id, author=author, url=f"https://x.example/{author}/{post_id}")
        if index % REPOST_INTERVAL:
            yield replace(verdict, text=f"{template.text} n{index}")
        else:
            yield replace(verdict, text=f"RT @{author}: {REPOSTED_RUMOR}", tokens=())


def generate_reviews(texts: list[str], review_count: int) -> Iterator[FeedbackRecord]:
    for index, text in enumerate(islice(cycle(texts), review_count)):
        yield FeedbackRecord(
            id=f"r{index}",
            label="rumor" if index % 2 else "non-rumor",
            reviewer="ann",
            created_at=datetime.now(UTC),
            text=f"{text} r{index}",
        )


def publish_data(topic_client: TopicClient, data_directory: Path, flag_count: int, review_count: int) -> None:
    texts = read_breaking_news(data_directory)
    templates = [verdict for verdict in Moderator.load().moderate(texts) if verdict.decision == "flagged"]
    settings = topic_client.settings
    topic_client.write_records(
        map(encode, generate_flags(templates, flag_count)), topic=settings.flagged_topic
    )
    producer = topic_client.create_producer()
    for review in generate_reviews(texts, review_count):
        producer.produce(settings.feedback_topic, encode(review), review.id)
    producer.flush()


def measure_seconds(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return time.perf_counter() - start_time


def report_rebuild(server: ServeProcess) -> None:
    """Print the time from the first HTTP response until the queue is ready, and its story counts."""

    def get_story_counts() -> dict[str, int] | None:
        time.sleep(REBUILD_POLL_INTERVAL_SECONDS)
        status, response = server.send_request("/v1/queue/sync", {})
        return response["waiting"] if status == 200 else None

    wait_until(lambda: server.send_request("/")[0] == 200, "the review page", REBUILD_TIMEOUT_SECONDS)
    start_time = time.perf_counter()
    story_counts = wait_until(get_story_counts, "the queue", REBUILD_TIMEOUT_SECONDS)
    print(f"Rebuilt after {time.perf_counter() - start_time:.0f} s: {story_counts}", flush=True)


def report_page_latency(page_url: str, flag_count: int) -> None:
    """Print the times to open the page, to search, to show the next story after each key, and in History."""
    repost_index = (flag_count - 1) // REPOST_INTERVAL * REPOST_INTERVAL
    link = f"https://x.example/user{repost_index}/{FIRST_POST_ID + repost_index}?s=20"
    queries = ["police", "Tolvik", str(FIRST_POST_ID + repost_index), f"@user{repost_index}", link, "zzzz"]
    with launch_browser() as browser:
        page = browser.new_page()
        review_page = ReviewPage(page)
        open_seconds = measure_seconds(partial(page.goto, page_url)) + measure_seconds(
            review_page.story_text.wait_for
        )
        print(f"The page opens in {open_seconds:.2f} s")
        search_seconds = [measure_seconds(partial(review_page.search_queue, query)) for query in queries * 3]
        print(f"Search: {format_latency_percentiles(search_seconds)}")
        review_page.search_queue("")
        for key in "jcd":
            key_seconds = []
            for _ in range(KEY_PRESS_COUNT):
                review_page.wait_until_reviewable()
                key_seconds.append(page.evaluate(NEXT_STORY_SCRIPT, key))
            print(f"From `{key}` to the next story: {format_latency_percentiles(key_seconds)}", flush=True)
        review_page.press_keys("h")
        history_queries = [*queries, "r500", "ann"]
        search_seconds = [
            measure_seconds(partial(search_history, page, query)) for query in history_queries * 3
        ]
        print(f"History search: {format_latency_percentiles(search_seconds)}")


def search_history(page: Page, query: str) -> None:
    page.fill("#history-search", query)
    page.keyboard.press("Enter")
    page.wait_for_selector("#history[aria-busy=false]", state="attached")


def report_memory(server: ServeProcess) -> None:
    def is_http_replica(process: psutil.Process) -> bool:
        return any(connection.laddr.port == server.port for connection in process.net_connections("tcp"))

    resident_bytes = max(
        process.memory_info().rss for process in filter(is_http_replica, server.list_processes())
    )
    print(f"The HTTP replica's resident memory: {resident_bytes / 1e6:,.0f} MB")


def main(data: Path, flags: int = 1_000_000, reviews: int = 100_000) -> None:
    with run_services() as services:
        settings = services.create_settings()
        publish_data(TopicClient(settings), data, flags, reviews)
        with ServeProcess(settings, services.directory) as server:
            report_rebuild(server)
            report_page_latency(f"http://{LOOPBACK_HOST}:{server.port}/#token={API_TOKEN}", flags)
            report_memory(server)


if __name__ == "__main__":
    typer.run(main)
