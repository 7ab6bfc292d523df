"""Counts the seeded runs in which the intervals of `GET /v1/stats` contain the true precision and recall.

python -m benchmarks.stats.coverage DATA [--runs 20]

Each run streams a labelled feed through Kafka and Redis, and reviews it over HTTP. The stream and the API run
in this process, because starting Ray for each run would take most of the time.
"""

import gzip
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, NamedTuple
from uuid import uuid4

import msgspec
import numpy as np
import typer

from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.in_process import RequestSender, run_api_in_process, run_stream_in_process
from benchmarks.harness.services import Services, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan.text.story_key import compute_story_key
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.settings import load_settings
from lexgan_workers.stats.aggregation import SPOT_CHECK_COUNT

# The starter model is not trained on the evaluation posts, so it misses many of their rumors.
STORY_COUNTS_BY_FILE = {
    "pheme.jsonl": 700,
    "evaluation_posts.jsonl.gz": 2500,
    "everyday_tweets.jsonl.gz": 1000,
}
# A story's post count follows Zipf's law with this exponent, up to the maximum.
ZIPF_EXPONENT = 2.2
MAX_POSTS_PER_STORY = 500
AUDIT_SAMPLE_RATE = 0.1
TOP_FRACTION = 0.25
SPOT_CHECK_ROUND_COUNT = 4
AUDIT_REVIEW_COUNT = 150
MAX_STORIES_PER_REQUEST = 1000
CONCURRENT_RUN_COUNT = 3  # Much of a run is spent waiting for Kafka.


class Story(NamedTuple):
    text: str
    is_rumor: bool


class IntervalResult(NamedTuple):
    is_covered: bool
    width: float
    absolute_error: float


class SimulatedModerator:
    """Reviews stories over HTTP, with their known labels."""

    def __init__(self, send_request: RequestSender, stories_by_key: dict[str, Story]) -> None:
        self._send_request = send_request
        self._stories_by_key = stories_by_key

    def get_stats(self) -> Any:
        return self._fetch_json("/v1/stats")

    def list_queue(self, view: str) -> list[str]:
        """Return the keys of the unreviewed stories of `view`, in the queue's order."""
        story_keys = []
        page_request: dict[str, object] = {"view": view}
        while True:
            page = self._fetch_json("/v1/queue", page_request)["hand"]
            for row in page["rows"]:
                story_keys += [
                    row["verdict"]["story"],
                    *(other["story"] for other in row.get("rewordings", [])),
                ]
            if page.get("next") is None:
                return story_keys
            page_request |= {"snapshot": page["snapshot"], "offset": page["next"]}

    def review_stories(self, story_keys: Iterable[str]) -> None:
        keys_by_label = defaultdict(list)
        for story_key in story_keys:
            keys_by_label["rumor" if self._stories_by_key[story_key].is_rumor else "non-rumor"].append(
                story_key
            )
        for label, keys in keys_by_label.items():
            for batch in batched(keys, MAX_STORIES_PER_REQUEST, strict=False):
                self._fetch_json("/v1/reviews", {"request_id": uuid4().hex, "stories": batch, "label": label})

    def _fetch_json(self, path: str, body: object = None) -> Any:
        """Return the response's body, retrying while the server is rebuilding its state."""

        def try_request() -> Any:
            status, response = self._send_request(path, body)
            if status not in (200, 503):
                raise RuntimeError(f"{path} returned status {status}: {response}")
            return response if status == 200 else None

        return wait_until(try_request, f"a response from {path}")


def _read_story_pools(data_directory: Path) -> dict[str, list[Story]]:
    """Return the stories of each file in `STORY_COUNTS_BY_FILE`. An unlabelled post is a non-rumor."""
    pools = {}
    for file_name in STORY_COUNTS_BY_FILE:
        content = (data_directory / file_name).read_bytes()
        rows = msgspec.json.Decoder().decode_lines(
            gzip.decompress(content) if ".gz" in file_name else content
        )
        pools[file_name] = [Story(row["text"], row.get("label") == "rumor") for row in rows]
    return pools


def _generate_feed(pools: dict[str, list[Story]], seed: int) -> tuple[dict[str, Story], list[bytes]]:
    """Return a random selection of stories by key, and their posts in random order."""
    rng = np.random.default_rng(seed)
    stories_by_key = {
        compute_story_key(pool[index].text): pool[index]
        for file_name, pool in pools.items()
        for index in rng.choice(len(pool), STORY_COUNTS_BY_FILE[file_name], replace=False)
    }
    texts = [story.text for story in stories_by_key.values()]
    post_counts = np.minimum(rng.zipf(ZIPF_EXPONENT, len(texts)), MAX_POSTS_PER_STORY)
    text_indices = rng.permutation(np.repeat(np.arange(len(texts)), post_counts))
    return stories_by_key, [
        msgspec.json.encode({"id": f"{seed}-{post_number}", "text": texts[text_index]})
        for post_number, text_index in enumerate(text_indices)
    ]


def _compute_true_values(topic_client: TopicClient, stories_by_key: dict[str, Story]) -> dict[str, float]:
    labels_by_decision = defaultdict(list)
    for verdict in topic_client.read_verdicts():
        labels_by_decision[verdict.decision].append(stories_by_key[verdict.story].is_rumor)
    found_count, missed_count = sum(labels_by_decision["flagged"]), sum(labels_by_decision["passed"])
    return {
        "precision": found_count / len(labels_by_decision["flagged"]),
        "recall": found_count / (found_count + missed_count),
    }


def _review_in_stages(moderator: SimulatedModerator) -> Iterator[str]:
    """Review more of the queue before yielding each stage's description."""
    flagged_keys = moderator.list_queue("flagged")
    moderator.review_stories(flagged_keys[: round(TOP_FRACTION * len(flagged_keys))])
    moderator.review_stories(moderator.list_queue("audit")[:AUDIT_REVIEW_COUNT])
    yield f"The top {TOP_FRACTION:.0%} of the flags, and {AUDIT_REVIEW_COUNT} audit stories"
    for _ in range(SPOT_CHECK_ROUND_COUNT):
        moderator.review_stories(moderator.get_stats()["flags"]["spot_checks"])
    yield f"Also {SPOT_CHECK_ROUND_COUNT * SPOT_CHECK_COUNT} spot checks"
    moderator.review_stories(moderator.list_queue("flagged") + moderator.list_queue("audit"))
    yield "Every flag and the whole sample"


def _measure_run(
    services: Services, stories_by_key: dict[str, Story], posts: list[bytes]
) -> Iterator[tuple[tuple[str, str], IntervalResult]]:
    """Yield the result of each stage and each figure."""
    settings = services.create_settings(audit_sample_rate=AUDIT_SAMPLE_RATE, spreading_stories=0)
    topic_client = TopicClient(settings)
    topic_client.write_records(posts)
    with run_stream_in_process(settings):
        topic_client.wait_until_committed()
    true_values = _compute_true_values(topic_client, stories_by_key)
    with run_api_in_process(settings) as send_request:
        moderator = SimulatedModerator(send_request, stories_by_key)
        for stage in _review_in_stages(moderator):
            stats = moderator.get_stats()
            for figure, interval in {
                "precision": stats["flags"]["precision"],
                "recall": stats["recall"],
            }.items():
                true_value, low, high = true_values[figure], interval["low"], interval["high"]
                error = abs(interval["estimate"] - true_value)
                yield (stage, figure), IntervalResult(low <= true_value <= high, high - low, error)


def main(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="The data sets' directory.")],
    run_count: Annotated[int, typer.Option("--runs", help="Seeded runs.")] = 20,
) -> None:
    """Print the coverage, mean width and mean error of each interval as a Markdown table."""
    pools = _read_story_pools(data_directory)
    configure_logging(load_settings(), logging.WARNING)
    results_by_row = defaultdict(list)
    with run_services() as services, ThreadPoolExecutor(CONCURRENT_RUN_COUNT) as executor:
        for run_results in executor.map(
            lambda seed: list(_measure_run(services, *_generate_feed(pools, seed))), range(run_count)
        ):
            for row_key, result in run_results:
                results_by_row[row_key].append(result)
    rows = [
        [
            *row_key,
            f"{sum(result.is_covered for result in results)} of {len(results)}",
            f"{mean(result.width for result in results):.3f}",
            f"{mean(result.absolute_error for result in results):.3f}",
        ]
        for row_key, results in results_by_row.items()
    ]
    header = ("Reviewed", "Figure", "Runs covered", "Mean width", "Mean absolute error")
    print(format_markdown_table("Coverage of the 95% intervals", header, rows))


if __name__ == "__main__":
    typer.run(main)
