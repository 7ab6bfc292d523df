"""The checks of `lexgan models promote`, which `--force` skips."""

import sys
from pathlib import Path

from lexgan.errors import LexganError
from lexgan.model.artifact import Model
from lexgan.text.story_key import compute_story_key
from lexgan_workers.kafka.clients import BrokerError, wrap_kafka_errors
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.settings import Settings
from lexgan_workers.storage.object_store import ObjectStore
from lexgan_workers.storage.retraining_reports import find_candidate_report
from lexgan_workers.stream.flag_rate import measure_flag_rate
from lexgan_workers.stream.recent_posts import read_recent_posts

ORDINARY_POSTS_PATH = Path(__file__).with_name("ordinary_posts.txt")
TRAFFIC_RECORD_COUNT = 10_000
MIN_TRAFFIC_STORY_COUNT = 200
# A promotion doesn't need Kafka, so it waits less than other commands for a connection.
BOOTSTRAP_TIMEOUT_MS = 3000


class PromotionRefusedError(LexganError):
    def __init__(self, version: str, reason: str) -> None:
        super().__init__(f"refused to promote model {version}: {reason}. --force promotes it anyway")


def require_no_refusal(object_store: ObjectStore, version: str) -> None:
    """Raise PromotionRefusedError if the latest retraining run that created `version` refused it."""
    report = find_candidate_report(object_store, version)
    if report and report.outcome == "refused":
        failed_checks = ", ".join(repr(check.name) for check in report.checks if not check.passed)
        raise PromotionRefusedError(
            version, f"retraining refused it on {report.written_at:%Y-%m-%d}, as it failed {failed_checks}"
        )


def require_acceptable_flag_rate(settings: Settings, model: Model, use_traffic: bool) -> None:
    """Print the flag rate of `model`, or raise PromotionRefusedError if it exceeds `max_flag_rate`.

    The sample is recent traffic if `use_traffic` is true and there is enough, and else the bundled posts.
    """
    if texts := use_traffic and _read_traffic_texts(settings):
        sample_name = f"recent stories on '{settings.input_topic}'"
    else:
        texts = ORDINARY_POSTS_PATH.read_text(encoding="utf-8").splitlines()
        sample_name = "bundled ordinary posts"
    flag_rate = measure_flag_rate(model, texts)
    finding = f"flags {flag_rate:.1%} of {len(texts):,} {sample_name}"
    if flag_rate > settings.max_flag_rate:
        limit = f"max_flag_rate is {settings.max_flag_rate:g} ({settings.max_flag_rate * 100:g}%)"
        raise PromotionRefusedError(model.version, f"it {finding}, and {limit}")
    print(f"lexgan: model {model.version} {finding}", file=sys.stderr)


def _read_traffic_texts(settings: Settings) -> list[str]:
    """Return one text for each recent story, or none if Kafka is unavailable or there are too few.

    Reposts count once, so that one viral story doesn't determine the rate.
    """
    kafka_options = {"bootstrap_timeout_ms": BOOTSTRAP_TIMEOUT_MS} | settings.kafka_options
    reader_settings = settings.model_copy(update={"kafka_options": kafka_options})
    try:
        with (
            wrap_kafka_errors(f"read '{settings.input_topic}'"),
            open_topic_reader(reader_settings, replace_corrupt_batches=True) as reader,
        ):
            texts_by_story = {
                compute_story_key(post.text): post.text
                for posts in read_recent_posts(settings, reader, TRAFFIC_RECORD_COUNT)
                for post in posts
            }
    except BrokerError as error:
        print(f"lexgan: recent traffic is unavailable: {error}", file=sys.stderr)
        return []
    return list(texts_by_story.values()) if len(texts_by_story) >= MIN_TRAFFIC_STORY_COUNT else []
