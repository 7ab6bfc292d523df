"""Prometheus metrics of the stream replicas and the moderation service."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from lexgan_workers.actions.enforcer import EnforcementStats
from lexgan_workers.api.service import ServiceStats
from lexgan_workers.stats.estimation import Estimate
from lexgan_workers.stats.report import StatsReport
from lexgan_workers.storage.retraining_reports import RetrainingReport
from lexgan_workers.stream.counters import DECISION_COUNTER_NAMES, METRIC_COUNTER_DESCRIPTIONS
from lexgan_workers.stream.drift import DecisionRate
from lexgan_workers.stream.latency import BUCKET_BOUNDS_SECONDS, Histogram
from lexgan_workers.stream.status import StreamStatus

METRIC_NAME_PREFIX = "lexgan_"

# (label values, sample value) pairs. None is exported as NaN.
Samples = Iterable[tuple[list[str], float | None]]


@dataclass(frozen=True)
class _StaticCollector:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def render_metrics(statuses: list[StreamStatus], service_stats: ServiceStats) -> bytes:
    """Return all metrics in Prometheus's text exposition format."""
    metrics = [
        *_collect_health_metrics(statuses),
        *_collect_latency_metrics(statuses),
        *_collect_counter_metrics(statuses),
        *_collect_drift_metrics(statuses),
        *_collect_service_metrics(service_stats),
        *_collect_retraining_metrics(service_stats.latest_retraining_report),
        *_collect_enforcement_metrics(service_stats.enforcement),
    ]
    if report := service_stats.report:
        metrics += [*_collect_accuracy_metrics(report), *_collect_workload_metrics(report)]
    return generate_latest(_StaticCollector(metrics))


def _collect_health_metrics(statuses: list[StreamStatus]) -> Iterator[Metric]:
    yield _create_gauge("replicas", "Stream replicas that respond", [], [([], len(statuses))])
    health_samples = [([status.name], status.healthy) for status in statuses]
    yield _create_gauge("healthy", "1 if the replica is making progress", ["replica"], health_samples)
    model_samples = [([status.name, status.model], 1) for status in statuses]
    yield _create_gauge("model_info", "The model version in use", ["replica", "model"], model_samples)


def _collect_latency_metrics(statuses: list[StreamStatus]) -> Iterator[Metric]:
    lag_counts = [([status.name], status.lag.record_count) for status in statuses]
    yield _create_gauge("lag_records", "Unprocessed input records", ["replica"], lag_counts)
    lag_ages = [([status.name], status.lag.age_seconds) for status in statuses]
    yield _create_gauge("lag_seconds", "Age of the oldest unprocessed record", ["replica"], lag_ages)
    batch_durations = {status.name: status.latency.batch_durations for status in statuses}
    yield _create_histogram("batch_seconds", "Time from poll to commit", batch_durations)
    commit_delays = {status.name: status.latency.commit_delays for status in statuses}
    yield _create_histogram("delay_seconds", "Time from a record's timestamp to its commit", commit_delays)


def _collect_counter_metrics(statuses: list[StreamStatus]) -> Iterator[Metric]:
    post_counts = [
        ([status.name, decision], status.counts[decision])
        for status in statuses
        for decision in DECISION_COUNTER_NAMES
    ]
    yield _create_counter("posts", "Posts whose verdict is committed", ["replica", "decision"], post_counts)
    for counter_name, description in METRIC_COUNTER_DESCRIPTIONS.items():
        samples = [([status.name], status.counts[counter_name]) for status in statuses]
        yield _create_counter(counter_name, description, ["replica"], samples)


def _collect_drift_metrics(statuses: list[StreamStatus]) -> Iterator[Metric]:
    def create_rate_gauge(name: str, description: str, get_value: Callable[[DecisionRate], float]) -> Metric:
        samples = [
            ([status.name, decision], get_value(rate))
            for status in statuses
            for decision, rate in status.decision_rates.items()
        ]
        return _create_gauge(name, description, ["replica", "decision"], samples)

    yield create_rate_gauge(
        "share", "Fraction of recent posts with the decision", lambda rate: rate.recent_rate
    )
    yield create_rate_gauge("share_lowest", "Minimum expected fraction", lambda rate: rate.min_expected_rate)
    yield create_rate_gauge("share_highest", "Maximum expected fraction", lambda rate: rate.max_expected_rate)
    yield create_rate_gauge("share_limit", "The max_flag_rate setting", lambda rate: rate.rate_limit)
    yield create_rate_gauge("drifting", "1 if outside the expected range", lambda rate: rate.is_drifting)


def _collect_service_metrics(stats: ServiceStats) -> Iterator[Metric]:
    story_counts = [([view], story_count) for view, story_count in stats.pending_story_counts.items()]
    yield _create_gauge("queue_stories", "Stories that await review", ["view"], story_counts)
    eviction_counts: Samples = [([], stats.evicted_story_count)]
    yield _create_counter("queue_let_go", "Stories evicted from the queue unreviewed", [], eviction_counts)
    failure_counts = [
        ([task_name], failure_count) for task_name, failure_count in stats.failure_counts.items()
    ]
    yield _create_counter(
        "chore_failures", "Failures of the HTTP replica's threads", ["chore"], failure_counts
    )
    yield _create_gauge("feedback_entries", "Active reviews", [], [([], stats.active_review_count)])


def _collect_retraining_metrics(report: RetrainingReport | None) -> Iterator[Metric]:
    """Yield the metrics of the latest retraining run. Both are 0 before the first run."""
    timestamp = report.written_at.timestamp() if report else 0
    yield _create_gauge("retraining_timestamp_seconds", "End time of the latest run", [], [([], timestamp)])
    has_failed = report is not None and report.outcome == "failed"
    yield _create_gauge("retraining_failed", "1 if the latest run failed", [], [([], has_failed)])


def _collect_enforcement_metrics(stats: EnforcementStats) -> Iterator[Metric]:
    event_counts = [([action], event_count) for action, event_count in stats.published_counts.items()]
    yield _create_counter("actions", "Events published for a story's posts", ["action"], event_counts)
    outcome_counts = [([outcome], stats.webhook_counts[outcome]) for outcome in ("delivered", "set_aside")]
    yield _create_counter("webhook_events", "Events that the webhook finished", ["outcome"], outcome_counts)
    failure_counts: Samples = [([], stats.webhook_counts["failed"])]
    yield _create_counter("webhook_failures", "Failed attempts to deliver an event", [], failure_counts)
    delays: Samples = [([], stats.webhook_delay_seconds)]
    yield _create_gauge("webhook_delay_seconds", "Age of the oldest event that awaits delivery", [], delays)
    undelivered_counts: Samples = [([], stats.undelivered_event_count)]
    yield _create_gauge("webhook_undelivered_events", "Events that remain set aside", [], undelivered_counts)


def _collect_accuracy_metrics(report: StatsReport) -> Iterator[Metric]:
    """Yield precision and recall. An empty `reason` or `model` label means all of them."""
    label_names = ["reason", "model"]
    groups = [
        (["", ""], report.flags),
        *(([reason, ""], flags) for reason, flags in report.by_reason.items()),
        *((["classifier", model], flags) for model, flags in report.by_model.items()),
    ]
    post_precisions = [(labels, flags.precision if flags else None) for labels, flags in groups]
    yield from _create_estimate_gauges(
        "precision", "Rumor fraction of flagged posts", label_names, post_precisions
    )
    story_precisions = [(labels, flags.story_precision if flags else None) for labels, flags in groups]
    yield from _create_estimate_gauges(
        "story_precision", "Rumor fraction of flagged stories", label_names, story_precisions
    )
    yield from _create_estimate_gauges("recall", "Flagged fraction of rumor posts", [], [([], report.recall)])
    story_counts = [
        ([*labels, state], getattr(counts, state))
        for labels, counts in [*groups, (["audit", ""], report.audit)]
        if counts
        for state in ("confirmed", "dismissed", "unreviewed")
    ]
    yield _create_gauge(
        "recent_stories", "Stories behind the estimates", [*label_names, "state"], story_counts
    )


def _collect_workload_metrics(report: StatsReport) -> Iterator[Metric]:
    ages = [([view], backlog.oldest_seconds or 0) for view, backlog in report.backlog.items()]
    yield _create_gauge("queue_oldest_seconds", "Age of the oldest unreviewed story", ["view"], ages)
    times = report.time_to_review
    durations = [(["0.5"], times.median_seconds), (["0.9"], times.p90_seconds)]
    yield _create_gauge(
        "time_to_review_seconds", "Time from a story's flag to its review", ["quantile"], durations
    )
    claim_counts = [([claim.id], claim.posts) for claim in report.claims]
    yield _create_gauge("claim_posts", "Recent posts that match each top claim", ["claim"], claim_counts)
    rates = [([story.story], story.posts_per_minute) for story in report.spreading]
    yield _create_gauge("spreading_posts_per_minute", "Rate of each top story", ["story"], rates)


def _create_estimate_gauges(
    name: str, description: str, label_names: list[str], estimates: list[tuple[list[str], Estimate | None]]
) -> Iterator[Metric]:
    """Yield the gauges `name`, `name_low` and `name_high`. A missing estimate spans 0 to 1."""
    values = [(labels, estimate or Estimate(None, 0, 1)) for labels, estimate in estimates]
    for field_name, suffix in ("estimate", ""), ("low", "_low"), ("high", "_high"):
        samples = [(labels, getattr(value, field_name)) for labels, value in values]
        bound_description = f"{description}: {field_name} end of the 95% interval"
        yield _create_gauge(name + suffix, bound_description if suffix else description, label_names, samples)


def _create_gauge(name: str, description: str, label_names: list[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(METRIC_NAME_PREFIX + name, description, labels=label_names)
    _add_samples(family, samples)
    return family


def _create_counter(name: str, description: str, label_names: list[str], samples: Samples) -> Metric:
    family = CounterMetricFamily(METRIC_NAME_PREFIX + name, description, labels=label_names)
    _add_samples(family, samples)
    return family


def _create_histogram(name: str, description: str, histograms_by_replica: dict[str, Histogram]) -> Metric:
    family = HistogramMetricFamily(METRIC_NAME_PREFIX + name, description, labels=["replica"])
    bucket_labels = list(map(floatToGoString, BUCKET_BOUNDS_SECONDS))
    for replica_name, histogram in histograms_by_replica.items():
        buckets = list(zip(bucket_labels, histogram.cumulative_counts, strict=True))
        family.add_metric([replica_name], buckets, histogram.total_seconds)
    return family


def _add_samples(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> None:
    for label_values, value in samples:
        family.add_metric(label_values, math.nan if value is None else float(value))
