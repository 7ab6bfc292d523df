"""Autoscaling on consumer lag. Serve's default policy counts requests, and the stream receives none."""

import time
from math import ceil, inf
from typing import Any

from ray.serve.config import AutoscalingConfig, AutoscalingContext, AutoscalingPolicy

from lexgan_workers.settings import Settings
from lexgan_workers.stream.status import StreamStatus

LOOK_BACK_SECONDS = 15
# A replica is overloaded when it needs longer than this to process its lag.
MAX_BACKLOG_SECONDS = 5
SCALE_UP_FACTOR = 1.5
# The limit on the fraction of time spent processing, after a scale-down. A saturated replica
# reaches about 0.8, and waits for Kafka for the rest.
MAX_UTILIZATION_AFTER_SCALE_DOWN = 0.4
# The limit on throughput after a scale-down, as a fraction of the peak throughput under overload.
# It applies when Kafka is the bottleneck, which utilization does not show.
MAX_THROUGHPUT_FRACTION_AFTER_SCALE_DOWN = 0.5


class AutoscalingStats:
    """Measures one replica's load over the interval between calls to `sample_load`."""

    def __init__(self) -> None:
        self._previous_time = time.monotonic()
        self._previous_record_count = 0
        self._previous_processing_seconds = 0.0
        self._peak_throughput = 0.0

    def sample_load(self, status: StreamStatus) -> dict[str, float]:
        """Return the metrics that `scale_on_lag` reads, and start a new interval.

        Throughputs are in records per second. `backlog_seconds` is the time needed to process the
        lag. It is 0 for a stalled replica, because more replicas would not help.
        """
        now = time.monotonic()
        elapsed_seconds = now - self._previous_time
        record_count = status.counts["records"] - self._previous_record_count
        processing_seconds = status.latency.processing_seconds - self._previous_processing_seconds
        self._previous_time = now
        self._previous_record_count = status.counts["records"]
        self._previous_processing_seconds = status.latency.processing_seconds

        throughput = record_count / elapsed_seconds
        backlog_seconds = status.lag.record_count * elapsed_seconds / record_count if record_count else 0
        if backlog_seconds > MAX_BACKLOG_SECONDS:
            self._peak_throughput = max(self._peak_throughput, throughput)
        return {
            "backlog_seconds": backlog_seconds,
            "utilization": processing_seconds / elapsed_seconds,
            "partition_count": status.lag.partition_count,
            "throughput": throughput,
            "peak_throughput": self._peak_throughput,
        }


def scale_on_lag(context: AutoscalingContext) -> tuple[int, dict[str, Any]]:
    """Return the target replica count, at most one per partition, and an empty policy state.

    Scale up while any replica is overloaded, and down only if one replica fewer would be lightly
    loaded. Between the two the count does not change, so a steady load cannot cause flapping.
    """
    metrics = {
        metric_name: list(values_by_replica.values())
        for metric_name, values_by_replica in (context.aggregated_metrics or {}).items()
    }
    replica_count = context.target_num_replicas
    partition_count = ceil(max(metrics.get("partition_count") or [0]))
    if not partition_count:
        return replica_count, {}
    if max(metrics["backlog_seconds"]) > MAX_BACKLOG_SECONDS:
        have_all_replicas_reported = len(metrics["backlog_seconds"]) >= replica_count
        if have_all_replicas_reported:
            replica_count = ceil(replica_count * SCALE_UP_FACTOR)
    elif _estimate_required_replicas(metrics) < replica_count - 1:
        replica_count -= 1
    return min(replica_count, partition_count), {}


def build_autoscaling_config(settings: Settings, min_replicas: int, max_replicas: int) -> AutoscalingConfig:
    return AutoscalingConfig(
        min_replicas=min_replicas,
        max_replicas=max_replicas,
        look_back_period_s=LOOK_BACK_SECONDS,
        upscale_delay_s=settings.scale_up_seconds,
        downscale_delay_s=settings.scale_down_seconds,
        policy=AutoscalingPolicy(policy_function=scale_on_lag),  # type: ignore[no-untyped-call]
    )


def _estimate_required_replicas(metrics: dict[str, list[float]]) -> float:
    """Return the fractional replica count at which the load meets both scale-down limits."""
    required_for_utilization = sum(metrics["utilization"]) / MAX_UTILIZATION_AFTER_SCALE_DOWN
    # The peak is unknown until a replica has been overloaded. Until then throughput sets no limit.
    peak_throughput = max(metrics["peak_throughput"]) or inf
    required_capacity = sum(metrics["throughput"]) / MAX_THROUGHPUT_FRACTION_AFTER_SCALE_DOWN
    return max(required_for_utilization, required_capacity / peak_throughput)
