"""Histograms of batch durations, and of the delay from a record's timestamp to its commit."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from kafka.consumer.fetcher import ConsumerRecord
from numpy.typing import ArrayLike

BUCKET_BOUNDS_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, np.inf)


class Histogram(NamedTuple):
    """An immutable Prometheus-style histogram.

    Attributes:
        cumulative_counts: For each of `BUCKET_BOUNDS_SECONDS`, the number of observations <= that bound.
        total_seconds: The sum of all observations.
    """

    cumulative_counts: tuple[int, ...] = (0,) * len(BUCKET_BOUNDS_SECONDS)
    total_seconds: float = 0.0

    def add_observations(self, durations_seconds: ArrayLike) -> Histogram:
        """Return a new histogram that also counts `durations_seconds`, of shape [observation_count]."""
        sorted_durations = np.sort(durations_seconds)
        counts = sorted_durations.searchsorted(BUCKET_BOUNDS_SECONDS, "right") + self.cumulative_counts
        return Histogram(tuple(counts.tolist()), self.total_seconds + float(sorted_durations.sum()))


class LatencyStats(NamedTuple):
    """A stream's immutable cumulative timings.

    Attributes:
        processing_seconds: The time spent decoding, scoring and routing. It excludes waiting for Kafka.
        batch_durations: For each batch, the time from its poll to its commit.
        commit_delays: For each record that has a timestamp, the time from that timestamp to its commit.
    """

    processing_seconds: float = 0.0
    batch_durations: Histogram = Histogram()
    commit_delays: Histogram = Histogram()

    def add_batch(
        self, records: Sequence[ConsumerRecord], processing_seconds: float, batch_seconds: float
    ) -> LatencyStats:
        """Return new statistics that include the batch of `records`, which has just been committed."""
        timestamps_seconds = np.array([record.timestamp for record in records]) / 1000
        delays_seconds = np.maximum(time.time() - timestamps_seconds[timestamps_seconds > 0], 0)
        return LatencyStats(
            self.processing_seconds + processing_seconds,
            self.batch_durations.add_observations([batch_seconds]),
            self.commit_delays.add_observations(delays_seconds),
        )
