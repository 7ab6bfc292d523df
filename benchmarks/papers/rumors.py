"""Formats the LEX-GAN paper's table 1, and the edit detection tables, from the experiments on PHEME."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.harness.experiments import (
    SEEDS,
    ExperimentKey,
    ExperimentRunner,
    MetricTable,
    format_markdown_table,
    format_mean_and_deviation,
    format_metric_over_seeds,
)
from benchmarks.papers.baselines import RUMOR_LAYER_SIZES
from benchmarks.papers.edit_detection import DETECTION_COLUMNS, EDITOR_NAMES
from benchmarks.papers.rumor_experiment import (
    AUGMENTED_MODEL_SUFFIX,
    CONFUSION_CELLS,
    NO_EDITS_MODEL,
    RANDOM_SWAPS_MODEL,
    UNWEIGHTED_MODEL,
    run_rumor_experiment,
)
from lexgan.evaluation.metrics import compute_macro_f1

EVENT_COUNTS = (5, 9)
PROTOCOL_TITLES = {"random": "random tenth", "grouped": "near-duplicates grouped", "event": "unseen event"}
MODEL_NAMES = (
    *("LEX-GAN", UNWEIGHTED_MODEL, "LEX-LSTM", RANDOM_SWAPS_MODEL, NO_EDITS_MODEL, "TF-IDF"),
    *(name + suffix for name in RUMOR_LAYER_SIZES for suffix in ("", AUGMENTED_MODEL_SUFFIX)),
)
HEADER = (
    *("Model", "Clean: paper", "natural", "balanced", "accuracy"),
    *("With generated: paper", "natural", "balanced", "accuracy"),
)
# The paper's macro-F1, in pairs: on clean text, then with generated text. `PUBLISHED_OFFSETS` indexes them.
PUBLISHED_MACRO_F1 = {
    "LEX-GAN": (0.8475, 0.6524, 0.8084, 0.7620, 0.6745, 0.6126, 0.6207, 0.6016),
    "LEX-LSTM": (0.8242, 0.6259, 0.8066, 0.6884, 0.6666, 0.5703, 0.5972, 0.5922),
    "LSTM": (0.6425, 0.4344, 0.6261, 0.4999, 0.5693, 0.5260, 0.5217, 0.5055),
    "LSTM, trained on both": (0.5413, 0.6421, 0.4938, 0.5937, 0.3854, 0.4980, 0.4120, 0.5050),
    "CNN": (0.6608, 0.4792, 0.6549, 0.5028, 0.5994, 0.5324, 0.5477, 0.5051),
    "CNN, trained on both": (0.4936, 0.5757, 0.5025, 0.5880, 0.4265, 0.5256, 0.3679, 0.4562),
    "VAE-LSTM": (0.4677, 0.2582, 0.4454, 0.4231, 0.3655, 0.3620, 0.4256, 0.4284),
    "VAE-LSTM, trained on both": (0.4587, 0.5001, 0.3349, 0.2148, 0.3919, 0.3876, 0.4225, 0.4270),
    "VAE-CNN": (0.5605, 0.4655, 0.3859, 0.2513, 0.4807, 0.4816, 0.4316, 0.4314),
    "VAE-CNN, trained on both": (0.5395, 0.4838, 0.5164, 0.4573, 0.4594, 0.4662, 0.4686, 0.4786),
}
PUBLISHED_OFFSETS = {("random", 5): 0, ("random", 9): 2, ("event", 5): 4, ("event", 9): 6}

FoldMetrics = Sequence[dict[str, float]]  # one model's metrics on each fold of one seed


def generate_tables(runner: ExperimentRunner) -> Iterator[str]:
    """Yield a classification table for each protocol and event count, then the edit detection tables."""
    keys = [
        key
        for seed in SEEDS
        for protocol in PROTOCOL_TITLES
        for event_count in EVENT_COUNTS
        for key in _list_fold_keys(event_count, protocol, seed)
    ]
    results = runner.run_experiments(run_rumor_experiment, keys)
    for protocol in PROTOCOL_TITLES:
        for event_count in EVENT_COUNTS:
            yield _format_classification_table(results, event_count, protocol)
    for event_count in EVENT_COUNTS:
        yield _format_edit_detection_table(results, event_count)


def _list_fold_keys(event_count: int, protocol: str, seed: int) -> list[ExperimentKey]:
    fold_count = event_count if protocol == "event" else 1
    return [("pheme", event_count, protocol, seed, fold_index) for fold_index in range(fold_count)]


def _format_classification_table(
    results: dict[ExperimentKey, MetricTable], event_count: int, protocol: str
) -> str:
    tables_by_seed = [
        [results[key] for key in _list_fold_keys(event_count, protocol, seed)] for seed in SEEDS
    ]
    rows = []
    for model_name in MODEL_NAMES:
        metrics_by_seed = [
            [table[model_name] for table in fold_tables]
            for fold_tables in tables_by_seed
            if model_name in fold_tables[0]
        ]
        if metrics_by_seed:
            rows.append(_format_model_row(model_name, metrics_by_seed, event_count, protocol))
    header = (*HEADER, "Clean, pooled") if protocol == "event" else HEADER
    return format_markdown_table(f"PHEME-{event_count}, {PROTOCOL_TITLES[protocol]}", header, rows)


def _format_edit_detection_table(results: dict[ExperimentKey, MetricTable], event_count: int) -> str:
    tables = [results[key] for seed in SEEDS for key in _list_fold_keys(event_count, "random", seed)]
    rows = [
        [
            editor_name,
            *(format_metric_over_seeds(tables, editor_name, column) for column in DETECTION_COLUMNS),
        ]
        for editor_name in EDITOR_NAMES
    ]
    title = f"Edits against frozen discriminators, PHEME-{event_count}"
    return format_markdown_table(title, ("Editor", *DETECTION_COLUMNS), rows)


def _format_model_row(
    model_name: str, metrics_by_seed: Sequence[FoldMetrics], event_count: int, protocol: str
) -> list[str]:
    published_cells = _format_published_cells(model_name, event_count, protocol)
    cells = [model_name]
    for subset, published_cell in zip(("clean", "mixed"), published_cells, strict=True):
        cells.append(published_cell)
        for metric in ("natural F1", "balanced F1", "natural accuracy"):
            values = [_average_by_fold_size(folds, f"{subset} {metric}") for folds in metrics_by_seed]
            cells.append(format_mean_and_deviation(values))
    if protocol == "event":
        cells.append(
            format_mean_and_deviation([_compute_pooled_macro_f1(folds) for folds in metrics_by_seed])
        )
    return cells


def _format_published_cells(model_name: str, event_count: int, protocol: str) -> list[str]:
    """Return the paper's macro-F1 on clean text and with generated text, or empty cells if it has none."""
    offset = PUBLISHED_OFFSETS.get((protocol, event_count))
    if offset is None or model_name not in PUBLISHED_MACRO_F1:
        return ["", ""]
    return [f"{macro_f1:.4f}" for macro_f1 in PUBLISHED_MACRO_F1[model_name][offset : offset + 2]]


def _average_by_fold_size(folds: FoldMetrics, metric: str) -> float:
    return float(np.average([fold[metric] for fold in folds], weights=[fold["size"] for fold in folds]))


def _compute_pooled_macro_f1(folds: FoldMetrics) -> float:
    """Return the macro-F1 of the sum of the confusion matrices of `folds`."""
    cell_counts = [sum(fold[cell] for fold in folds) for cell in CONFUSION_CELLS]
    return compute_macro_f1(
        true_labels=[0, 0, 1, 1], predicted_labels=[0, 1, 0, 1], sample_weights=cell_counts
    )
