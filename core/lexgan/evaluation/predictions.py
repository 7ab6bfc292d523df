"""A model's predictions on labelled examples, and the metrics computed from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from lexgan.array_types import BoolArray, Float64Array, Int64Array
from lexgan.datasets.training_data import TrainingData
from lexgan.errors import LexganError
from lexgan.evaluation.metrics import (
    compute_accuracy,
    compute_auroc,
    compute_macro_f1,
    compute_precision_recall_at_review_share,
)
from lexgan.inference.gene_classifier import predict_class_probabilities
from lexgan.inference.moderator import Moderator
from lexgan.model.artifact import Model
from lexgan.networks.anomaly_gate import AnomalyGate
from lexgan.networks.batching import predict_in_batches
from lexgan.networks.discriminators import RUMOR_LABEL


@dataclass(frozen=True)
class Predictions:
    """The true and predicted labels of a set of examples.

    `probabilities` is `[example_count, class_count]` and the other arrays are `[example_count]`.
    `anomalous_mask` is None for a model without a gate, and `reconstruction_errors` for one without an
    autoencoder.
    """

    classes: tuple[str, ...]
    true_labels: Int64Array
    predicted_labels: Int64Array
    probabilities: Float64Array
    anomalous_mask: BoolArray | None = None
    reconstruction_errors: Float64Array | None = None

    def compute_confusion_matrix(self) -> Int64Array:
        """Return example counts, with a row per true class and a column per predicted class."""
        labels = range(len(self.classes))
        return np.asarray(confusion_matrix(self.true_labels, self.predicted_labels, labels=labels))

    def compute_metrics(self) -> dict[str, Any]:
        """Return JSON-serialisable metrics. The keys are public: `lexgan evaluate --json` prints them."""
        auroc = compute_auroc(self.true_labels, self.probabilities)
        metrics = {
            "examples": len(self.true_labels),
            "macro_f1": compute_macro_f1(self.true_labels, self.predicted_labels),
            "accuracy": compute_accuracy(self.true_labels, self.predicted_labels),
            "auroc": None if np.isnan(auroc) else auroc,
            "classes": self.classes,
            "confusion": self.compute_confusion_matrix().tolist(),
        }
        if self.anomalous_mask is not None:
            metrics["flagged_share"] = float(self.predicted_labels.mean())
            metrics["anomalous_share"] = float(self.anomalous_mask.mean())
            rumor_mask = self.true_labels == RUMOR_LABEL
            if rumor_mask.any():
                metrics["rumors_diverted_share"] = float(self.anomalous_mask[rumor_mask].mean())
        return metrics

    def compute_review_share_metrics(self, review_share: float, prevalence: float | None) -> dict[str, float]:
        """Return the precision and recall when the highest-scoring `review_share` of a feed is reviewed.

        `prevalence` is the fraction of rumors in the feed. If None, it is their fraction of the examples.

        Raises:
            LexganError: The examples are not posts, or they lack rumors or non-rumors.
        """
        if self.anomalous_mask is None or len(set(self.true_labels)) < 2:
            raise LexganError("metrics at a review share need posts labelled as rumors and as non-rumors")
        if prevalence is None:
            prevalence = float(self.true_labels.mean())
        precision, recall = compute_precision_recall_at_review_share(
            self.true_labels, self.probabilities[:, RUMOR_LABEL], review_share, prevalence
        )
        return {
            "review_share": review_share,
            "prevalence": prevalence,
            "precision": precision,
            "recall": recall,
        }


def evaluate_model(model: Model, test_data: TrainingData) -> Predictions:
    """Predict the labelled examples of `test_data` through the same inference path that users run.

    An anomalous post counts as not flagged, with a rumor score of zero.
    """
    true_labels = np.array(test_data.labels, np.int64)
    texts = [example.text for example in test_data.labelled]
    if model.config.positional:
        probabilities = predict_class_probabilities(model, texts)
        return Predictions(model.config.classes, true_labels, probabilities.argmax(1), probabilities)
    verdicts = Moderator(model).moderate(texts)
    rumor_scores = np.array([verdict.rumor_score or 0.0 for verdict in verdicts])
    decisions = np.array([verdict.decision for verdict in verdicts])
    reconstruction_errors = None
    if isinstance(gate := model.networks.gate, AnomalyGate):
        sequences = model.tokenizer.encode(texts).truncate(model.config.max_length)
        reconstruction_errors = (
            predict_in_batches(gate.compute_reconstruction_error, sequences).double().numpy()
        )
    return Predictions(
        model.config.classes,
        true_labels,
        predicted_labels=(decisions == "flagged").astype(np.int64),
        probabilities=np.c_[1 - rumor_scores, rumor_scores],
        anomalous_mask=decisions == "anomalous",
        reconstruction_errors=reconstruction_errors,
    )
