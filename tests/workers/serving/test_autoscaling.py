from types import SimpleNamespace

import pytest

from lexgan_workers.serving.autoscaling import scale_on_lag

SATURATED_UTILIZATION = 0.8


def get_target_count(replica_count, reporting_count=None, **metric_overrides):
    """Return the policy's replica count for 4 partitions, with the same metrics on every replica."""
    idle_metrics = {"backlog_seconds": 0, "utilization": 0, "throughput": 0, "peak_throughput": 0}
    metrics = {"partition_count": 4, **idle_metrics, **metric_overrides}
    replica_ids = range(replica_count if reporting_count is None else reporting_count)
    aggregated_metrics = {name: dict.fromkeys(replica_ids, value) for name, value in metrics.items()}
    context = SimpleNamespace(aggregated_metrics=aggregated_metrics, target_num_replicas=replica_count)
    target_count, _ = scale_on_lag(context)
    return target_count


def test_a_backlog_adds_replicas_up_to_the_partition_count():
    target_counts = [
        get_target_count(replica_count, backlog_seconds=60, utilization=SATURATED_UTILIZATION)
        for replica_count in (1, 2, 3, 4)
    ]

    assert target_counts == [2, 3, 4, 4]


def test_no_replica_is_added_until_every_replica_reports():
    assert get_target_count(2, reporting_count=1, backlog_seconds=60, utilization=SATURATED_UTILIZATION) == 2
    assert get_target_count(1, reporting_count=0) == 1


def test_replicas_beyond_the_partition_count_are_removed():
    assert get_target_count(6, utilization=SATURATED_UTILIZATION) == 4


def test_an_idle_deployment_scales_down_even_if_a_replica_never_starts():
    assert get_target_count(4, reporting_count=2) == 3


def test_a_replica_is_kept_while_a_slow_broker_limits_throughput():
    assert get_target_count(2, utilization=0.18, throughput=600, peak_throughput=1000) == 2
    assert get_target_count(2, utilization=0.18, throughput=200, peak_throughput=1000) == 1


@pytest.mark.parametrize("total_load", [0, 0.3, 0.5, 0.8, 0.9, 1.3, 2, 3.1])
@pytest.mark.parametrize("initial_count", [1, 4])
def test_a_steady_load_converges_monotonically_to_a_sufficient_replica_count(total_load, initial_count):
    replica_counts = [initial_count]
    for _ in range(8):
        replica_load = total_load / replica_counts[-1]
        target_count = get_target_count(
            replica_counts[-1],
            backlog_seconds=60 if replica_load > SATURATED_UTILIZATION else 0,
            utilization=min(replica_load, SATURATED_UTILIZATION),
        )
        replica_counts.append(target_count)

    assert replica_counts == sorted(replica_counts, reverse=initial_count > 1)
    assert replica_counts[-2] == replica_counts[-1] >= total_load / SATURATED_UTILIZATION
