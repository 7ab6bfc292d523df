"""Cross-validation of a recipe, which trains a new model for each fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_macro_f1
from lexgan.evaluation.predictions import Predictions, evaluate_model
from lexgan.evaluation.splits import FOLD_COUNT, SplitProtocol, create_folds
from lexgan.text.story_key import compute_story_key
from lexgan.training.embeddings import WordVectors
from lexgan.training.job import prepare_job
from lexgan.training.recipes import Recipe


class FoldData(NamedTuple):
    """The data of one fold. `everyday` is the held-out everyday text, labelled as non-rumors."""

    name: str
    training: TrainingData
    test: TrainingData
    everyday: TrainingData


class FoldResult(NamedTuple):
    """The predictions for a fold's test posts, and for its held-out everyday text if it has any."""

    name: str
    test: Predictions
    everyday: Predictions | None

    def compute_metrics(self) -> dict[str, Any]:
        metrics = {"fold": self.name, **self.test.compute_metrics()}
        if self.everyday:
            everyday_metrics = self.everyday.compute_metrics()
            metrics["everyday_flagged_share"] = everyday_metrics["flagged_share"]
            metrics["everyday_anomalous_share"] = everyday_metrics["anomalous_share"]
        return metrics


def generate_fold_data(training_data: TrainingData, protocol: SplitProtocol, seed: int) -> Iterator[FoldData]:
    """Yield the data of each fold.

    A fold's event and the reposts of its test posts are removed from its unlabelled training text. One
    everyday post in `FOLD_COUNT` is held out of every fold.
    """
    everyday_test_examples = training_data.everyday[seed % FOLD_COUNT :: FOLD_COUNT]
    everyday_test_texts = {example.text for example in everyday_test_examples}
    everyday_train_examples = [
        example for example in training_data.everyday if example.text not in everyday_test_texts
    ]
    everyday_test_labels = [0] * len(everyday_test_examples)
    everyday_test_data = TrainingData(training_data.classes, everyday_test_examples, everyday_test_labels)
    for fold in create_folds(protocol, training_data.labelled, training_data.labels, seed):
        test_data = training_data.select_rows(fold.test_indices)
        test_story_keys = {compute_story_key(example.text) for example in test_data.labelled}
        unlabelled_examples = [
            example
            for example in training_data.unlabelled
            if example.event != fold.name and compute_story_key(example.text) not in test_story_keys
        ]
        fold_training_data = replace(
            training_data.select_rows(fold.train_indices),
            everyday=everyday_train_examples,
            unlabelled=unlabelled_examples,
        )
        yield FoldData(fold.name, fold_training_data, test_data, everyday_test_data)


def cross_validate(
    recipe: Recipe,
    training_data: TrainingData,
    word_vectors: WordVectors,
    protocol: SplitProtocol,
    seed: int,
    add_teacher: Callable[[TrainingData], TrainingData] = lambda data: data,
) -> Iterator[FoldResult]:
    """Train and evaluate each fold in this process, and yield its result as soon as it finishes.

    `add_teacher` is applied to each fold's training data, so that no teacher is fine-tuned on a test post.
    """
    for fold in generate_fold_data(training_data, protocol, seed):
        model = prepare_job(recipe, add_teacher(fold.training), word_vectors, seed).train_in_process()
        test_predictions = evaluate_model(model, fold.test)
        everyday_predictions = evaluate_model(model, fold.everyday) if fold.everyday.labelled else None
        yield FoldResult(fold.name, test_predictions, everyday_predictions)


def summarize_folds(fold_results: Sequence[FoldResult]) -> dict[str, Any]:
    """Return the metrics averaged over the folds, the pooled macro-F1, and each fold's metrics."""
    fold_metrics = [result.compute_metrics() for result in fold_results]
    true_labels = np.concatenate([result.test.true_labels for result in fold_results])
    predicted_labels = np.concatenate([result.test.predicted_labels for result in fold_results])
    return {
        **_average_metrics(fold_metrics),
        "pooled_macro_f1": compute_macro_f1(true_labels, predicted_labels),
        "folds": fold_metrics,
    }


def _average_metrics(fold_metrics: Sequence[dict[str, Any]]) -> dict[str, float]:
    """Average each float metric over the folds that have it, weighted by fold size, as in the paper."""
    averages = {}
    for metric_name in dict.fromkeys(name for metrics in fold_metrics for name in metrics):
        valid_folds = [metrics for metrics in fold_metrics if isinstance(metrics.get(metric_name), float)]
        if valid_folds:
            values = [metrics[metric_name] for metrics in valid_folds]
            fold_sizes = [metrics["examples"] for metrics in valid_folds]
            averages[metric_name] = float(np.average(values, weights=fold_sizes))
    return averages
