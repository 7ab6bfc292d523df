"""Times the commands and routes for claims, reviews and statistics, on a small and on a large state.

python -m benchmarks.stream.operations DATA [--flags 100000]
"""

import gc
import resource
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.json import Encoder, encode
from msgspec.structs import replace

from benchmarks.harness.checkouts import DataArgument
from benchmarks.harness.experiments import format_markdown_table
from benchmarks.harness.in_process import RequestSender, run_api_in_process
from benchmarks.harness.input_data import read_breaking_news
from benchmarks.harness.services import LEXGAN_COMMAND, Services, build_environment, run_services, wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Moderator
from lexgan.inference.verdict import Verdict
from lexgan.text.story_key import compute_story_key
from lexgan_workers.feedback.producer import FeedbackProducer
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.reviews.events import create_review_event
from lexgan_workers.settings import Settings

SMALL_FLAG_COUNT = 100
FLAGS_PER_REVIEW = 10
REBUILD_TIMEOUT_SECONDS = 600

type Timing = tuple[str, str]  # An operation's name and its formatted duration.


def create_flags(templates: Sequence[Verdict], flag_count: int) -> list[Verdict]:
    """Return copies of `templates`, each with its own id and story."""
    texts = [f"{verdict.text} x{index}" for index, verdict in zip(range(flag_count), cycle(templates))]
    return [
        replace(verdict, id=f"f{index}", text=text, story=compute_story_key(text))
        for index, (text, verdict) in enumerate(zip(texts, cycle(templates)))
    ]


def publish_flags_and_reviews(settings: Settings, flags: Sequence[Verdict]) -> None:
    topic_client = TopicClient(settings)
    topic_client.write_records(map(encode, flags), topic=settings.flagged_topic)
    reviewed_flags = flags[::FLAGS_PER_REVIEW]
    reviews = [
        FeedbackRecord(
            id=flag.id, label="non-rumor", reviewer="ann", created_at=datetime.now(UTC), text=flag.text
        )
        for flag in reviewed_flags
    ]
    events = [
        create_review_event(review, flag.story, None, None)
        for review, flag in zip(reviews, reviewed_flags, strict=True)
    ]
    topic_client.write_records(map(encode, events), topic=settings.actions_topic)
    with closing(FeedbackProducer(settings)) as producer:
        producer.publish_records(reviews)


def time_commands(settings: Settings, flags: Sequence[Verdict], directory: Path) -> Iterator[Timing]:
    """Time each command, with one claim for each of `flags`."""
    claims_path = directory / "claims.jsonl"
    claims_path.write_bytes(Encoder().encode_lines([{"id": flag.id, "claim": flag.text} for flag in flags]))
    posts_path = directory / "posts.txt"
    posts_path.write_text("Good morning\n")
    arguments_by_name: dict[str, Sequence[str | Path]] = {
        "claims import": ["claims", "import", claims_path],
        "claims import, unchanged": ["claims", "import", claims_path],
        "claims list": ["claims", "list"],
        "claims remove": ["claims", "remove", flags[0].id],
        "scan --claims, one post": ["scan", "--claims", claims_path, posts_path],
        "reviews export": ["reviews", "export"],
        "stats": ["stats"],
    }
    for name, arguments in arguments_by_name.items():
        start_time, start_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
        environment = build_environment(settings)
        subprocess.run([*LEXGAN_COMMAND, *arguments], stdout=subprocess.DEVNULL, env=environment, check=True)
        cpu_seconds = _get_child_cpu_seconds() - start_cpu_seconds
        yield name, f"{time.perf_counter() - start_time:.1f} s ({cpu_seconds:.1f})"


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_routes(send_request: RequestSender) -> list[Timing]:
    """Time the first request to each route, after the HTTP replica has read its topics."""
    timings = []

    def time_request(path: str, body: object = None, variant: str = "") -> Any:
        start_time, start_cpu_seconds = time.perf_counter(), time.process_time()
        status, response = send_request(path, body)
        if status != 200:
            raise RuntimeError(f"{path} returned status {status}: {response}")
        cpu_ms = (time.process_time() - start_cpu_seconds) * 1000
        name = f"{'GET' if body is None else 'POST'} {variant or path}"
        timings.append((name, f"{(time.perf_counter() - start_time) * 1000:.0f} ms ({cpu_ms:.0f})"))
        return response

    page = time_request("/v1/queue", {})["hand"]
    story_keys = [row["verdict"]["story"] for row in page["rows"]]
    time_request("/v1/queue", {"search": "police"}, "/v1/queue, searching")
    time_request("/v1/queue/sync", {"snapshot": page["snapshot"], "stories": story_keys})
    time_request(f"/v1/stories/{story_keys[0]}", variant="/v1/stories/KEY")
    time_request("/v1/reach", {"stories": story_keys[:1]})
    review_request = {"request_id": "benchmark", "stories": story_keys, "label": "rumor"}
    event_ids = [review["event_id"] for review in time_request("/v1/reviews", review_request)["reviews"]]
    time_request(f"/v1/posts?review={event_ids[0]}", variant="/v1/posts")
    time_request("/v1/reviews/undo", {"reviews": event_ids})
    for path in ("/v1/reviews", "/v1/reviews?search=police", "/v1/stats", "/metrics"):
        time_request(path)
    return timings


def time_operations(services: Services, flags: Sequence[Verdict]) -> dict[str, str]:
    settings = services.create_settings()
    publish_flags_and_reviews(settings, flags)
    start_time = time.perf_counter()
    with run_api_in_process(settings) as send_request:
        wait_until(lambda: send_request("/v1/stats")[0] == 200, "the rebuild", REBUILD_TIMEOUT_SECONDS)
        wait_until(lambda: send_request("/v1/queue", {"view": "audit"})[0] == 200, "the queue")
        timings = [("Starting the HTTP replica", f"{time.perf_counter() - start_time:.1f} s")]
        gc.freeze()  # As the Serve deployment does.
        timings += time_routes(send_request)
    return dict([*timings, *time_commands(settings, flags, services.directory)])


def main(
    data_directory: DataArgument,
    flag_count: Annotated[
        int, typer.Option("--flags", help="Flags, and claims, of the large state.")
    ] = 100_000,
) -> None:
    """Print each operation's wall-clock time, and in parentheses its CPU time."""
    verdicts = Moderator.load().moderate(read_breaking_news(data_directory))
    templates = [verdict for verdict in verdicts if verdict.decision == "flagged"]
    flag_counts = (SMALL_FLAG_COUNT, flag_count)
    with run_services() as services:
        columns = [time_operations(services, create_flags(templates, count)) for count in flag_counts]
    header = ("Operation", *(f"{count:,} flags and claims" for count in flag_counts))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print(format_markdown_table("Operations", header, rows))


if __name__ == "__main__":
    typer.run(main)
