from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from lexgan.evaluation.predictions import evaluate_model
from lexgan.training.thresholds import (
    apply_temperature_scaling,
    calibrate_anomaly_gate,
    find_best_f1_threshold,
    limit_false_positive_rate,
    select_rumor_threshold,
)


def test_best_f1_threshold_lies_midway_between_the_classes():
    threshold = find_best_f1_threshold(torch.tensor([0.0, 0.2, 2.0, 2.2]), np.array([0, 0, 1, 1]))
    assert torch.tensor(threshold).logit() == pytest.approx(1.1, abs=0.1)


def test_target_recall_lowers_the_rumor_threshold(training_job, trained_model):
    noisy_labels = training_job.validation.labelled.labels.copy()
    noisy_labels[::3] = 1
    corpus = replace(training_job.validation.labelled, labels=noisy_labels)
    networks = trained_model.networks
    assert select_rumor_threshold(networks, corpus, target_recall=0.95) < select_rumor_threshold(
        networks, corpus
    )


def test_textgan_gate_limit_is_exceeded_by_little_validation_text(training_job, format_1_networks):
    networks = deepcopy(format_1_networks)
    networks.gate.limit.fill_(-100)
    calibrate_anomaly_gate(networks, training_job.untruncated_validation)
    assert (networks.gate(training_job.validation.labelled.to_batch().ids) > 0.5).sum() == 1


def test_rumor_threshold_rises_until_little_everyday_text_is_flagged(
    training_job, trained_model, training_data
):
    everyday_corpus = training_job.training.labelled + training_job.untruncated_validation.labelled
    limited_model = limit_false_positive_rate(trained_model, everyday_corpus)
    original_rate = evaluate_model(trained_model, training_data).compute_metrics()["flagged_share"]
    limited_rate = evaluate_model(limited_model, training_data).compute_metrics()["flagged_share"]
    assert limited_rate <= 0.01 < original_rate


def test_temperature_scaling_shrinks_confident_logits_that_do_not_predict_the_labels(
    training_job, trained_model
):
    corpus = training_job.untruncated_validation.labelled
    scaled_networks = deepcopy(trained_model.networks)
    apply_temperature_scaling(scaled_networks, replace(corpus, labels=np.arange(len(corpus)) % 2))
    ids = corpus.to_batch().ids
    original_std = trained_model.networks.d_classify.compute_rumor_logit(ids).std()
    assert scaled_networks.d_classify.compute_rumor_logit(ids).std() < original_std / 3
