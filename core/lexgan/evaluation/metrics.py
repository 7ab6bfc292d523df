"""Classification metrics."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score, roc_curve

RATE_TOLERANCE = 1e-12  # absorbs floating-point error when a rate equals its limit


def compute_macro_f1(
    true_labels: ArrayLike, predicted_labels: ArrayLike, sample_weights: ArrayLike | None = None
) -> float:
    """Return the mean F1 score of the classes that occur in `true_labels`."""
    present_labels = np.unique(true_labels)
    macro_f1 = f1_score(
        true_labels, predicted_labels, labels=present_labels, average="macro", sample_weight=sample_weights
    )
    return float(macro_f1)


def compute_accuracy(
    true_labels: ArrayLike, predicted_labels: ArrayLike, sample_weights: ArrayLike | None = None
) -> float:
    return float(accuracy_score(true_labels, predicted_labels, sample_weight=sample_weights))


def compute_precision_recall_at_review_share(
    true_labels: ArrayLike, scores: ArrayLike, review_share: float, prevalence: float
) -> tuple[float, float]:
    """Return the precision and recall when the highest-scoring `review_share` of a feed is reviewed.

    The examples are reweighted so that the fraction `prevalence` of the feed is rumors. A post with a score
    of zero, which is the score of an anomalous post, is never reviewed.
    """
    false_positive_rates, recalls, thresholds = roc_curve(true_labels, scores, drop_intermediate=False)
    review_rates = prevalence * recalls + (1 - prevalence) * false_positive_rates
    is_within_budget = (review_rates <= review_share + RATE_TOLERANCE) & (thresholds > 0)
    threshold_index = np.flatnonzero(is_within_budget)[-1]
    recall = recalls[threshold_index]
    precision = prevalence * recall / (review_rates[threshold_index] or 1)
    return float(precision), float(recall)


def compute_auroc(true_labels: ArrayLike, scores: ArrayLike) -> float:
    """Return the area under the ROC curve, or NaN if `true_labels` contains only one class.

    `scores` is `[example_count]` for two classes, or `[example_count, class_count]` for the mean one-vs-rest
    area of the classes that occur.
    """
    true_labels = np.asarray(true_labels, np.int64)
    scores = np.asarray(scores)
    present_labels = np.unique(true_labels)
    if len(present_labels) < 2:
        return float("nan")
    if scores.ndim == 1:
        return float(roc_auc_score(true_labels, scores))
    return float(np.mean([roc_auc_score(true_labels == label, scores[:, label]) for label in present_labels]))
