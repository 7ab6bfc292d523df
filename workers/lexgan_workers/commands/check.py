"""`lexgan check`: runs the preflight checks and previews the records that the stream would read."""

import sys
from collections.abc import Sequence

from lexgan.feeds.post import Deletion, Source
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import load_and_validate_model, resolve_model_directory
from lexgan_workers.stream.decoded_batch import DecodedBatch
from lexgan_workers.stream.preflight import run_preflight_checks

MAX_PREVIEW_TEXT_LENGTH = 100


def run_check(settings: Settings) -> int:
    """Print a sample of the input and a summary. Return the exit status: 1 if any record was rejected."""
    sample = run_preflight_checks(settings)
    with resolve_model_directory(settings) as model_directory:
        moderator = load_and_validate_model(model_directory, settings.device, settings.reranker_model)
    _print_sample(sample)
    _print_missing_paths(sample, settings.copy_fields)
    print(f"Kafka: ok, {settings.delivery}, at {', '.join(settings.kafka_servers)}")
    print(f"Redis: {'ok' if settings.redis_url else 'not used'}")
    print(f"Model: ok, version {moderator.version}")
    print(
        f"Input: {len(sample.records)} records on '{settings.input_topic}' give {len(sample.posts)} posts, "
        f"{len(sample.deletions)} deletions, {sample.textless_count} skipped, "
        f"{len(sample.rejections)} rejected"
    )
    return 1 if sample.rejections else 0


def _print_sample(sample: DecodedBatch) -> None:
    """Print one line for each post and deletion, and one on standard error for each rejection."""
    for post in sample.posts:
        print(f"{_format_source(post.source)}: post {post.id!r} {post.text[:MAX_PREVIEW_TEXT_LENGTH]!r}")
    for source, deletion in sample.deletions.items():
        print(f"{_format_source(source)}: {_describe_deletion(deletion)}")
    for source, reason in sample.rejections.items():
        print(f"{_format_source(source)}: rejected: {reason}", file=sys.stderr)


def _print_missing_paths(sample: DecodedBatch, copy_fields: Sequence[str]) -> None:
    """Name on standard error each of `copy_fields` that has a value in none of the posts in `sample`."""
    if not sample.posts:
        return
    found_paths = {path for post in sample.posts for path in post.fields or ()}
    for path in copy_fields:
        if path not in found_paths:
            print(
                f"copy_fields: none of the {len(sample.posts)} previewed posts has a value at {path!r}",
                file=sys.stderr,
            )


def _describe_deletion(deletion: Deletion) -> str:
    subject = "account " if deletion.scope == "account" else ""
    platform_suffix = f" on {deletion.platform!r}" if deletion.platform else ""
    return f"deletion of {subject}{deletion.id!r}{platform_suffix}"


def _format_source(source: Source | None) -> str:
    return f"partition {source.partition} offset {source.offset}" if source else "unknown"
