"""Measures how soon a story that the model passes tops the spreading list of two `lexgan serve` replicas.

python -m benchmarks.stats.spreading DATA [--rate 5000] [--delay 30]
"""

import time
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.input_data import read_ordinary_feed
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.serve_process import ServeProcess
from benchmarks.harness.services import run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Moderator

REPLICA_COUNT = 2
POSTS_PER_STORY_POST = 100
DETECTION_TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.5
MIN_STORY_LENGTH = 80


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="The data sets' directory.")],
    posts_per_second: Annotated[int, typer.Option("--rate", help="Posts per second.")] = 5000,
    delay_seconds: Annotated[int, typer.Option("--delay", help="Seconds of feed before the story.")] = 30,
) -> None:
    """Print the time from the story's first post until it is first in `GET /v1/stats`."""
    feed_texts = read_ordinary_feed(data_directory)
    story = next(
        verdict
        for verdict in Moderator.load().moderate(feed_texts[-100:])
        if verdict.decision == "passed" and len(verdict.text) >= MIN_STORY_LENGTH
    )
    start_index = posts_per_second * delay_seconds
    texts = list(islice(cycle(feed_texts), start_index + posts_per_second * DETECTION_TIMEOUT_SECONDS))
    for index in range(start_index, len(texts), POSTS_PER_STORY_POST):
        texts[index] = story.text

    def get_list_if_story_is_first() -> list[dict[str, Any]] | None:
        time.sleep(POLL_INTERVAL_SECONDS)
        status, stats = serve_process.send_request("/v1/stats")
        stories = stats["spreading"] if status == 200 else []
        return stories if stories and stories[0]["text"] == story.text else None

    with (
        run_services() as services,
        ServeProcess(
            services.create_settings(passed_topic=None), services.directory, REPLICA_COUNT
        ) as serve_process,
    ):
        serve_process.wait_for_healthy_replicas()
        with generate_load(TopicClient(serve_process.settings), texts, posts_per_second) as produced_values:
            time.sleep(delay_seconds)
            wait_until(lambda: len(produced_values) > start_index, "the story's first post")
            start_time = time.monotonic()
            stories = wait_until(
                get_list_if_story_is_first, "the story to be first", DETECTION_TIMEOUT_SECONDS
            )
            detection_seconds = time.monotonic() - start_time
        open_status, _ = serve_process.send_request(f"/v1/stories/{story.story}")
        post_counts = [replica["counts"]["posts"] for replica in serve_process.wait_for_healthy_replicas()]
    rows = [
        ["Seconds until the story is first", f"{detection_seconds:.1f}"],
        [
            "Posts per minute of the first two",
            ", ".join(str(other["posts_per_minute"]) for other in stories[:2]),
        ],
        ["Its decision", stories[0]["decision"]],
        ["HTTP status of opening it", str(open_status)],
        ["Posts of each replica", ", ".join(f"{post_count:,}" for post_count in post_counts)],
    ]
    title = f"A story at {1 / POSTS_PER_STORY_POST:.0%} of {posts_per_second:,} posts per second"
    print(format_markdown_table(title, ("Measurement", "Value"), rows))


if __name__ == "__main__":
    typer.run(main)
