"""`lexgan stats`: rebuilds the statistics from Kafka, as the HTTP replica does, and prints them."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lexgan_workers.api.stats_service import StatsService
from lexgan_workers.background_thread import stop_threads
from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import BrokerError
from lexgan_workers.logging_config import configure_logging
from lexgan_workers.reviews.history_reader import read_history
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_consumer import ReviewQueueConsumer
from lexgan_workers.settings import Settings
from lexgan_workers.stats.estimation import Estimate
from lexgan_workers.stats.report import StatsReport
from lexgan_workers.storage.model_loader import load_initial_moderator
from lexgan_workers.storage.model_registry import open_model_registry

POLL_INTERVAL_SECONDS = 0.05
MAX_FAILURE_COUNT = 3
MAX_PRINTED_TEXT_LENGTH = 100
NO_VALUE = "-"


def read_stats(settings: Settings) -> StatsReport:
    """Return the statistics. No replica needs to be running, and nothing is published or committed."""
    configure_logging(settings, logging.WARNING)
    verdict_topics = [
        settings.flagged_topic,
        settings.anomalous_topic,
        settings.audit_topic,
        settings.edited_topic,
    ]
    verify_topic_access(settings, [*verdict_topics, settings.deleted_topic, settings.spread_topic])
    moderator = load_initial_moderator(settings.model_copy(update={"device": "cpu"}))
    moderator.set_trusted_authors(settings.trusted_authors)
    with closing(read_history(settings)) as history:
        history.caught_up.set()
        queue = ReviewQueue(history, settings.queue_stories, settings.queue_hours)
        if registry := open_model_registry(settings):
            queue.exclude_models(frozenset(registry.read_pointer().rolled_back_versions))
        service = StatsService(settings, queue, history, moderator.moderate)
        threads = [
            # No figure depends on the groups of rewordings, which would take most of the rebuild's time.
            ReviewQueueConsumer(
                settings, queue, history, service.ledger.add_verdicts, group_on_rebuild=False
            ),
            service.spread_consumer,
        ]
        for thread in threads:
            thread.start()
        try:
            while not service.is_ready:
                if any(thread.failure_count >= MAX_FAILURE_COUNT for thread in threads):
                    raise BrokerError(
                        f"can't read the statistics' topics: {MAX_FAILURE_COUNT} attempts failed"
                    )
                time.sleep(POLL_INTERVAL_SECONDS)
            return service.create_report(read_posts=True)
        finally:
            stop_threads(threads)


def print_stats(report: StatsReport) -> None:
    console = Console(highlight=False)
    console.print(f"Posts from {report.since:%Y-%m-%d %H:%M} to {report.at:%Y-%m-%d %H:%M} UTC")
    named_flags = {
        **({"All": report.flags} if report.flags else {}),
        **{f"Reason {reason}": flags for reason, flags in report.by_reason.items()},
        **{f"Model {model}": flags for model, flags in report.by_model.items()},
    }
    precision_rows = [
        (
            name,
            _format_estimate(flags.precision),
            flags.posts,
            flags.confirmed,
            flags.dismissed,
            flags.unreviewed,
        )
        for name, flags in named_flags.items()
    ]
    count_headers = ("Posts", "Confirmed", "Dismissed", "Unreviewed")
    _print_table(console, ("Flags", "Precision (95%)", *count_headers), precision_rows)
    audit = report.audit
    audit_counts = (audit.posts, audit.confirmed, audit.dismissed, audit.unreviewed)
    recall_rows = [("Passed posts", _format_estimate(report.recall), *audit_counts)] if report.recall else []
    _print_table(console, ("Audit sample", "Recall (95%)", *count_headers), recall_rows)
    backlog_rows = [
        (view, backlog.stories, _format_duration(backlog.oldest_seconds))
        for view, backlog in report.backlog.items()
    ]
    _print_table(console, ("Backlog", "Stories", "Oldest"), backlog_rows)
    times = report.time_to_review
    time_row = (
        "Flags",
        times.reviews,
        _format_duration(times.median_seconds),
        _format_duration(times.p90_seconds),
    )
    _print_table(console, ("Time to review", "Reviews", "Median", "90th percentile"), [time_row])
    story_rows = [
        (story.text, story.story, round(story.posts_per_minute), story.review or story.decision)
        for story in report.spreading
    ]
    _print_table(console, ("Spreading fastest", "Story", "Posts/min", "State"), story_rows)
    claim_rows = [
        (claim.text, claim.id, claim.posts, claim.confirmed, claim.dismissed) for claim in report.claims
    ]
    _print_table(console, ("Most matched claims", "Id", "Posts", "Confirmed", "Dismissed"), claim_rows)


def _print_table(
    console: Console, headers: Sequence[str], rows: Sequence[Sequence[str | int | None]]
) -> None:
    console.print()
    if not rows:
        console.print(f"{headers[0]}: none")
        return
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        is_numeric = isinstance(rows[0][index], int)
        table.add_column(header, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    console.print(table)


def _format_cell(value: str | int | None) -> Text:
    """Return `value` as `Text`, which Rich doesn't parse as markup."""
    if isinstance(value, int):
        return Text(f"{value:,}")
    return Text(sanitize_terminal_text((value or NO_VALUE)[:MAX_PRINTED_TEXT_LENGTH]))


def _format_estimate(value: Estimate) -> str:
    estimate = NO_VALUE if value.estimate is None else f"{value.estimate:.1%}"
    return f"{estimate} ({100 * value.low:.1f}-{value.high:.1%})"


def _format_duration(seconds: float | None) -> str:
    return NO_VALUE if seconds is None else str(timedelta(seconds=round(seconds)))
