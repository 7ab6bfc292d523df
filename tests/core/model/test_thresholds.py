import numpy as np
import pytest

from lexgan.model.thresholds import Thresholds


@pytest.mark.parametrize(
    ("rumor_score", "anomaly_score", "expected"),
    [
        (0.1, 0.1, "passed"),
        (0.7, 0.5, "passed"),
        (0.8, 0.5, "flagged"),
        (0.1, 0.6, "anomalous"),
        (0.8, 0.6, "anomalous"),
    ],
)
def test_scalar_and_batch_decisions_follow_the_same_rule(rumor_score, anomaly_score, expected):
    thresholds = Thresholds(rumor=0.7, anomaly=0.5)
    masks = thresholds.decide_batch(np.array([rumor_score]), np.array([anomaly_score]))
    assert thresholds.decide(rumor_score, anomaly_score) == expected
    assert masks.flagged.tolist() == [expected == "flagged"]
    assert masks.anomalous.tolist() == [expected == "anomalous"]
