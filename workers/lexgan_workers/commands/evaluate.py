"""`lexgan evaluate` and `lexgan crossvalidate`: print the metrics of a model or of a recipe."""

import json
import sys
from pathlib import Path
from typing import Any

from lexgan.datasets.training_data import TrainingData, select_test_examples
from lexgan.errors import LexganError
from lexgan.evaluation.predictions import evaluate_model
from lexgan.evaluation.splits import SplitProtocol
from lexgan.model.artifact import Model
from lexgan.networks.config import NetworkConfig
from lexgan.training.cross_validation import cross_validate, summarize_folds
from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import resolve_model_directory
from lexgan_workers.training.data_loading import TrainingOptions

METRIC_NAME_WIDTH = 26


def run_evaluation(
    settings: Settings,
    options: TrainingOptions,
    model_directory: Path | None,
    as_json: bool,
    report_path: Path | None,
    review_share: float | None,
    prevalence: float | None,
) -> None:
    """Print a model's metrics on the test examples in `options.data_paths`, and plot them to `report_path`.

    With `prevalence`, `review_share` defaults to the one that the model was calibrated for.
    """
    with resolve_model_directory(settings, model_directory) as resolved_directory:
        model = Model.load(resolved_directory)
    if prevalence:
        review_share = review_share or model.thresholds.review_share
        if not review_share:
            raise LexganError(f"--prevalence needs --review-share: model {model.version} is not calibrated")

    predictions = evaluate_model(model, _load_test_data(options, model.config))
    metrics = {"model": model.version, **predictions.compute_metrics()}
    if review_share:
        metrics |= predictions.compute_review_share_metrics(review_share, prevalence)
    if report_path:
        from lexgan.evaluation.plots import plot_report  # matplotlib is slow to import

        plot_report(predictions, report_path)
    _print_metrics(metrics, as_json)


def run_cross_validation(
    options: TrainingOptions, protocol: SplitProtocol, event_count: int | None, seed: int, as_json: bool
) -> None:
    """Print each fold's macro-F1 on standard error as it finishes, and then the metrics over all folds."""
    recipe, training_data, word_vectors = options.load_inputs()
    training_data = training_data.select_largest_events(event_count)
    fold_results = []
    for fold_result in cross_validate(
        recipe, training_data, word_vectors, protocol, seed, options.add_teacher
    ):
        macro_f1 = fold_result.test.compute_metrics()["macro_f1"]
        print(f"{sanitize_terminal_text(fold_result.name)}: macro-F1 {macro_f1:.4f}", file=sys.stderr)
        fold_results.append(fold_result)
    _print_metrics(summarize_folds(fold_results), as_json)


def _load_test_data(options: TrainingOptions, config: NetworkConfig) -> TrainingData:
    examples = select_test_examples(options.load_examples(*options.data_paths))
    if config.positional:
        sequences = options.filter_gene_sequences(examples, config.max_length)
        return TrainingData.from_class_examples(sequences, config.classes)
    return TrainingData.from_rumor_examples(examples, options.rumor_labels)


def _print_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    """Print `metrics` as one JSON object, or as a table without the per-fold results."""
    if as_json:
        print(json.dumps(metrics))
        return
    for name, value in metrics.items():
        if name != "folds":
            formatted_value = f"{value:.4f}" if isinstance(value, float) else str(value)
            print(sanitize_terminal_text(f"{name:<{METRIC_NAME_WIDTH}}{formatted_value}"))
