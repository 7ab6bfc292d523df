"""A fold's metrics on all its test posts, and on the holdout half that was not used for model selection."""

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.harness.experiments import MetricTable
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_auroc, compute_macro_f1
from lexgan.text.story_key import compute_story_key


def is_in_holdout_half(text: str) -> bool:
    """Return whether the story key of `text` is odd, so that a post and its reposts are in the same half."""
    return int(compute_story_key(text), 16) % 2 == 1


def compute_fold_metrics(
    test_data: TrainingData, predicted_labels: ArrayLike, scores: ArrayLike
) -> MetricTable:
    """Return the metrics of `predicted_labels` and `scores`, both `[post_count]`, in three rows.

    "whole" covers all of `test_data`, and "untouched" covers its holdout half. "confusion" has the counts of
    true negatives, false positives, false negatives and true positives, as "a" to "d".
    """
    true_labels = np.array(test_data.labels)
    predictions = np.asarray(predicted_labels, np.int64)
    holdout_mask = np.array([is_in_holdout_half(example.text) for example in test_data.labelled])
    confusion_counts = np.bincount(2 * true_labels + predictions, minlength=4)
    return {
        "whole": {
            "examples": len(true_labels),
            "macro_f1": compute_macro_f1(true_labels, predictions),
            "auroc": compute_auroc(true_labels, scores),
        },
        "untouched": {"macro_f1": compute_macro_f1(true_labels[holdout_mask], predictions[holdout_mask])},
        "confusion": dict(zip("abcd", confusion_counts.tolist(), strict=True)),
    }
