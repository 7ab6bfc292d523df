from collections import Counter

from lexgan.inference.verdict import Score
from lexgan.model.thresholds import Thresholds
from lexgan_workers.stream.drift import DriftMonitor, count_model_decisions

THRESHOLDS = Thresholds(0.5, 0.5, expected_flagged_rate=0.03, expected_anomalous_rate=0.01)


def record_batch(monitor, model_version="a", **counts):
    """Add a batch with `counts` to `monitor`, and return the decisions whose rate is then drifting."""
    monitor.record_batch(model_version, THRESHOLDS, Counter(counts))
    return {decision for decision, rate in monitor.decision_rates.items() if rate.is_drifting}


def test_rate_drifts_in_either_direction_and_recovers():
    monitor = DriftMonitor(max_flag_rate=0.1)

    assert record_batch(monitor, posts=100, flagged=100, anomalous=0) == set()
    assert record_batch(monitor, posts=10_000, flagged=300, anomalous=100) == set()
    assert record_batch(monitor, posts=100_000, flagged=0, anomalous=20_000) == {"flagged", "anomalous"}
    assert record_batch(monitor, posts=200_000, flagged=6000, anomalous=2000) == set()


def test_decisions_are_counted_from_the_scores_alone():
    scores = [Score(0.9, 0.1, ""), Score(0.9, 0.9, ""), Score(0.1, 0.1, ""), Score(0.1, 0.1, "")]

    assert count_model_decisions(scores, THRESHOLDS) == {"posts": 4, "flagged": 1, "anomalous": 1}
    assert count_model_decisions([], THRESHOLDS).total() == 0


def test_new_model_version_resets_the_rates():
    monitor = DriftMonitor(max_flag_rate=0.1)

    assert record_batch(monitor, posts=10_000, flagged=5000, anomalous=100) == {"flagged"}
    assert record_batch(monitor, model_version="b", posts=2000, flagged=60, anomalous=20) == set()


def test_calibration_cannot_raise_the_expected_range_above_max_flag_rate():
    monitor = DriftMonitor(max_flag_rate=0.1)
    thresholds = Thresholds(0.01, 0.5, expected_flagged_rate=0.9, expected_anomalous_rate=0.01)

    monitor.record_batch("a", thresholds, Counter(posts=200, flagged=170, anomalous=0))

    assert list(monitor.decision_rates) == ["flagged"]
    assert monitor.decision_rates["flagged"].is_drifting
    assert monitor.decision_rates["flagged"].max_expected_rate == 0.1
