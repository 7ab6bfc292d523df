"""Calibration of a trained model's logits and thresholds, on its validation split alone."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from lexgan.inference.window_aggregation import average_windows, find_max_windows
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.container import Networks
from lexgan.networks.discriminators import RUMOR_LABEL
from lexgan.networks.span_classifier import SpanClassifier
from lexgan.training.batching import Corpora, Corpus

ANOMALY_THRESHOLD = 0.5  # the anomaly score of a text whose logit equals the gate's `limit`
MULTICLASS_RUMOR_THRESHOLD = 0.5  # a placeholder: models with more than two classes predict by argmax
THRESHOLD_DECIMALS = 4
SOFT_COUNT_TEMPERATURE = 0.5  # in logits
MAX_EVERYDAY_FLAGGED_RATE = 0.0075
VALIDATION_ANOMALOUS_RATE = 0.004  # the budget is 1%, and new text is more often anomalous than this split
MIN_LOGIT_SCALE = 0.1


def calibrate_anomaly_gate(networks: Networks, validation: Corpora) -> None:
    """Set `networks.gate.limit` so that `VALIDATION_ANOMALOUS_RATE` of the normal text exceeds it.

    The limit is a buffer of the gate, so call this before the networks are exported.
    """
    windows, post_indices = validation.concatenate_non_anomalous().sequences.split_windows(
        networks.config.max_length
    )
    window_logits = predict_in_batches(networks.gate.compute_anomaly_logit, windows)
    post_logits = torch.from_numpy(average_windows(window_logits.numpy(), post_indices))
    networks.gate.limit.copy_(post_logits.quantile(1 - VALIDATION_ANOMALOUS_RATE))


def apply_temperature_scaling(networks: Networks, corpus: Corpus) -> None:
    """Scale down an overconfident D_classify's head in place, or it would outweigh the story memory."""
    classifier = networks.d_classify
    assert isinstance(classifier, SpanClassifier)
    logits = compute_rumor_logits(networks, corpus)
    slope = LogisticRegression().fit(logits.unsqueeze(1), corpus.labels).coef_.item()
    for parameter in (classifier.scorer.weight, classifier.log_priors):
        parameter.data *= np.clip(slope, MIN_LOGIT_SCALE, 1)


def select_rumor_threshold(networks: Networks, corpus: Corpus, target_recall: float | None = None) -> float:
    """Return the threshold with the best macro-F1 on `corpus`, lowered if needed to reach `target_recall`."""
    if len(networks.config.classes) != 2:
        return MULTICLASS_RUMOR_THRESHOLD
    logits = compute_rumor_logits(networks, corpus)
    threshold = find_best_f1_threshold(logits, corpus.labels)
    if not target_recall:
        return threshold
    recall_logit = logits[corpus.labels == RUMOR_LABEL].quantile(1 - target_recall)
    return min(threshold, _convert_to_threshold(recall_logit))


def limit_false_positive_rate(model: Model, everyday: Corpus) -> Model:
    """Return `model` with a rumor threshold that flags at most `MAX_EVERYDAY_FLAGGED_RATE` of `everyday`.

    The threshold is never lowered, and is unchanged if `everyday` is too small to estimate that quantile.
    """
    if len(everyday) * MAX_EVERYDAY_FLAGGED_RATE < 1:
        return model
    logits = compute_rumor_logits(model.networks, everyday)
    if model.memory:
        word_hashes = model.tokenizer.hash_words(everyday.sequences)
        logits += torch.from_numpy(model.memory.compute_logit_shifts(word_hashes))
    min_threshold = _convert_to_threshold(logits.quantile(1 - MAX_EVERYDAY_FLAGGED_RATE))
    rumor_threshold = max(model.thresholds.rumor, min_threshold)
    return replace(model, thresholds=Thresholds(rumor_threshold, model.thresholds.anomaly))


def compute_rumor_logits(networks: Networks, corpus: Corpus) -> Tensor:
    """Return D_classify's logits `[rows]`. As in scoring, a long post has the maximum over its windows."""
    windows, post_indices = corpus.sequences.split_windows(networks.config.max_length)
    window_logits = predict_in_batches(networks.d_classify.compute_rumor_logit, windows)
    return window_logits[find_max_windows(window_logits.numpy(), post_indices)]


def find_best_f1_threshold(logits: Tensor, labels: np.ndarray) -> float:
    """Return the probability threshold that maximises macro-F1.

    Predictions are counted softly, so that a few posts near a candidate threshold don't determine the result.
    """
    candidate_logits = torch.linspace(-4, 4, 161)
    soft_predictions = ((logits - candidate_logits.unsqueeze(1)) / SOFT_COUNT_TEMPERATURE).sigmoid()
    is_rumor = torch.as_tensor(labels == RUMOR_LABEL).float()
    rumor_f1 = _compute_soft_f1(soft_predictions, is_rumor)
    non_rumor_f1 = _compute_soft_f1(1 - soft_predictions, 1 - is_rumor)
    return _convert_to_threshold(candidate_logits[(rumor_f1 + non_rumor_f1).argmax()])


def _compute_soft_f1(soft_predictions: Tensor, true_labels: Tensor) -> Tensor:
    """Return F1 `[candidates]` from `soft_predictions` `[candidates, rows]` and `true_labels` `[rows]`."""
    true_positives = (soft_predictions * true_labels).sum(1)
    return 2 * true_positives / (soft_predictions.sum(1) + true_labels.sum())


def _convert_to_threshold(logit: Tensor) -> float:
    return round(logit.sigmoid().item(), THRESHOLD_DECIMALS)
