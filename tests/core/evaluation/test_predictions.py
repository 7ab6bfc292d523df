from dataclasses import replace

from lexgan.evaluation.predictions import evaluate_model
from lexgan.model.thresholds import Thresholds


def test_anomalous_post_counts_as_not_flagged(trained_model, training_data):
    model = replace(trained_model, thresholds=Thresholds(rumor=0, anomaly=0))
    metrics = evaluate_model(model, training_data).compute_metrics()
    assert metrics["flagged_share"] == 0
    assert metrics["rumors_diverted_share"] == 1
