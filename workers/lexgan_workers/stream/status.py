"""A stream's counters and health, for health checks, metrics and the log."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from uuid import uuid4

import structlog
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import to_builtins

from lexgan.model.artifact import Model
from lexgan_workers.kafka.group_consumer import ConsumerLag
from lexgan_workers.stream.counters import COUNTER_NAMES
from lexgan_workers.stream.drift import DecisionRate, DriftMonitor, count_model_decisions
from lexgan_workers.stream.latency import LatencyStats
from lexgan_workers.stream.pipeline import ProcessedBatch

PROGRESS_LOG_INTERVAL_SECONDS = 10
MAX_LOGGED_DEAD_LETTERS_PER_BATCH = 10

log = structlog.get_logger()


@dataclass(frozen=True)
class StreamStatus:
    """A snapshot of one replica's stream.

    Attributes:
        healthy: Whether, within `stall_seconds`, it committed or the broker confirmed that it has no backlog.
        name: A random identifier of the replica.
        model: The version of the model in use.
        counts: The value of each of `COUNTER_NAMES`.
        failure_message: The error that stopped the stream permanently, if any.
    """

    healthy: bool
    name: str
    pid: int
    model: str
    counts: dict[str, int]
    decision_rates: dict[str, DecisionRate]
    lag: ConsumerLag
    latency: LatencyStats
    failure_message: str | None

    def get_public_summary(self) -> dict[str, object]:
        """Return the unauthenticated fields, omitting `failure_message`, which may quote a record."""
        return {
            "healthy": self.healthy,
            "name": self.name,
            "pid": self.pid,
            "model": self.model,
            "counts": self.counts,
        }


def are_all_healthy(statuses: list[StreamStatus]) -> bool:
    """Return whether `statuses` is not empty and all of them are healthy."""
    return bool(statuses) and all(status.healthy for status in statuses)


class StreamStats:
    """Records and logs a stream's events. Only the stream's thread writes; any thread may read.

    The counters are replaced, never mutated, so a reader doesn't see part of a batch.
    """

    def __init__(
        self, stall_seconds: float, get_model_version: Callable[[], str], max_flag_rate: float
    ) -> None:
        self._stall_seconds = stall_seconds
        self._get_model_version = get_model_version
        self._replica_name = uuid4().hex[:8]
        self._drift_monitor = DriftMonitor(max_flag_rate)
        self._lag = ConsumerLag()
        self._latency = LatencyStats()
        self._counts: Counter[str] = Counter()
        self._is_committing = False
        self._failure_message: str | None = None
        self._healthy_until = 0.0
        self._next_log_time = 0.0
        self._logged_counts: Counter[str] = Counter()
        self._last_activity_time = time.monotonic()

    def record_commit_attempt(self) -> None:
        """Mark a commit as started: an interruption before `record_commit` counts as an aborted batch."""
        self._is_committing = True

    def record_commit(self, batch: ProcessedBatch, model: Model, expired_offset_count: int) -> None:
        """Add `batch` to the counters and the drift monitor, and log its dead letters."""
        self._is_committing = False
        decision_counts = count_model_decisions(batch.lookup.scores, model.thresholds)
        self._drift_monitor.record_batch(model.version, model.thresholds, decision_counts)
        input_counts = Counter(expired=expired_offset_count, cache_hits=batch.lookup.hit_count)
        self._counts = self._counts + batch.routed.counts + input_counts
        for source, reason in islice(
            batch.routed.dead_letter_reasons.items(), MAX_LOGGED_DEAD_LETTERS_PER_BATCH
        ):
            log.warning("dead_letter", reason=reason, source=to_builtins(source))
        self.record_progress()

    def record_progress(self) -> None:
        """Mark the stream healthy for `stall_seconds`, and periodically log the counters if they changed."""
        now = time.monotonic()
        self._last_activity_time = now
        self._healthy_until = now + self._stall_seconds
        if now >= self._next_log_time and self._counts != self._logged_counts:
            self._next_log_time = now + PROGRESS_LOG_INTERVAL_SECONDS
            self._logged_counts = self._counts
            log.info("progress", pid=os.getpid(), **self.get_status().counts)

    def record_latency(
        self, records: Sequence[ConsumerRecord], processing_seconds: float, batch_seconds: float
    ) -> None:
        self._latency = self._latency.add_batch(records, processing_seconds, batch_seconds)

    def record_lag(self, lag: ConsumerLag) -> None:
        self._lag = lag

    def record_interruption(self, error: Exception) -> None:
        """Count and log `error`, after which the stream reconnects."""
        self._last_activity_time = time.monotonic()
        self._counts = self._counts + Counter(interruptions=1, aborted=int(self._is_committing))
        self._is_committing = False
        log.warning("stream_interrupted", exc_info=error)

    def record_fatal_error(self, error: Exception) -> None:
        """Log `error`, and mark the stream permanently unhealthy."""
        self._failure_message = str(error)
        log.error("stream_failed", exc_info=error)

    def get_stalled_seconds(self) -> float:
        """Return the time since the last progress or interruption, or 0 after a fatal error.

        A stream that keeps retrying an unreachable broker is unhealthy, but is not stalled.
        """
        return 0 if self._failure_message else time.monotonic() - self._last_activity_time

    def get_status(self) -> StreamStatus:
        counts = self._counts  # Read once, because the stream's thread may replace it.
        return StreamStatus(
            healthy=not self._failure_message and time.monotonic() < self._healthy_until,
            name=self._replica_name,
            pid=os.getpid(),
            model=self._get_model_version(),
            counts={name: counts[name] for name in COUNTER_NAMES},
            decision_rates=self._drift_monitor.decision_rates,
            lag=self._lag,
            latency=self._latency,
            failure_message=self._failure_message,
        )
